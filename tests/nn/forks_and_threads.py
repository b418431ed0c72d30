"""Works in this process, and then in forked ones and in threads. A fault kills or hangs it."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import torch

from dgl_gsl import accelerate
from dgl_gsl.nn import VGCN, DIFFormer, fit_prior
from tests import toy

data = toy.dataset()
graph, feat = data.graph, data.features
vgcn, difformer = VGCN(graph, feat, 8, 3), DIFFormer(6, 8, 3)


def infer(_):
    with accelerate(False):
        on_dgl = difformer.inference(graph, feat)
    logits = difformer.inference(graph, feat, batch_size=20)
    probabilities = vgcn.predict(feat, 4, torch.Generator().manual_seed(0), batch_size=20)
    return [x.tolist() for x in (on_dgl, logits, probabilities)]


def work(_):
    large = torch.ones(1 << 20).exp().mean()  # large enough for torch to use its threads
    audit = fit_prior(graph, feat).audit
    return [*infer(_), audit.real_probability[audit.observed].tolist(), large.item()]


vgcn.loss(feat, data.labels, data.splits[0].train).backward()
expected = work(None)
with multiprocessing.get_context("fork").Pool(2) as pool:
    for found in pool.map_async(work, range(2)).get(timeout=180):
        torch.testing.assert_close(found, expected, atol=0.01, rtol=0)
with ThreadPoolExecutor(4) as threads:
    for found in threads.map(infer, range(40)):
        torch.testing.assert_close(found, expected[:3], atol=1e-4, rtol=0)
assert all(part.training for model in (vgcn, difformer) for part in model.modules())
print("all agree")
