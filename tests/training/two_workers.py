"""Each worker saves its gradients from its first batch, and from its part of the nodes."""

from dgl_gsl._cpu import jit
from dgl_gsl._runtime import workers
from dgl_gsl._runtime.optimizers import Adam
from dgl_gsl.nn import DIFFormer, attention_across_workers
from dgl_gsl.pipeline.config import configure
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.pipeline.problems import batches_of, problem_of
from dgl_gsl.training.trainer import step

# isort: split
import torch
from safetensors.torch import save_file

from tests import dense, toy

MODELS = {
    "difformer": {"dropout": 0.5, "input_dropout": 0, "positions": 4, "kernel": "advanced"},
    "vgcn": {"dropout": 0.5, "input_dropout": 0.1, "posterior": "free", "consistency": 0},
}
OWN_LOOPS = "learned", "positions"


def set_up(name):
    torch.manual_seed(0)
    data = toy.dataset()
    problem = problem_of(data, data.splits[0], Inputs(), torch.device("cpu"), batch_size=23)
    settings = configure(name, None, MODELS[name]).variants[0]
    likeliest = next(iter(settings.alternatives(problem).values()))
    objective = settings.with_chosen(likeliest).build(problem)
    with torch.no_grad():
        for parameter in objective.model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    batches = batches_of(problem, 0)
    torch.manual_seed(1)
    return objective, batches


def own_loop(name):
    torch.manual_seed(0)
    model = DIFFormer(3, 4, 2, dropout=0, with_positions=name == "positions").double()
    feat, positions = torch.randn(2, 9, 3, dtype=torch.float64)
    return dense.randomised(model), feat, {"positions": positions} if model.with_positions else {}


def gradients(model):
    return {key: x.grad.contiguous() for key, x in model.named_parameters() if x.grad is not None}


if __name__ == "__main__":
    workers.join()
    for name in MODELS:
        objective, batches = set_up(name)
        optimizer = Adam(objective.model.parameters(), lr=0)
        batch = next(batches.epoch())
        step(objective, optimizer, [batch], "float32")
        torch.save(vars(batch), f"{name}-{workers.rank()}.pt")
        save_file(gradients(objective.model), f"{name}-{workers.rank()}.safetensors")
    jit._has_threads = lambda: True  # for float64, the other tests have compiled that form
    own = slice(0, 3) if workers.rank() == 0 else slice(3, None)
    for name in OWN_LOOPS:
        model, feat, inputs = own_loop(name)
        with attention_across_workers():
            logits = model(None, feat[own], **{key: x[own] for key, x in inputs.items()})
        logits.square().sum().backward()
        workers.average((found := gradients(model)).values())
        save_file(found, f"{name}-{workers.rank()}.safetensors")
