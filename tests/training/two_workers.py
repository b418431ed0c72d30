"""Each worker takes one step on its first batch, and saves its gradients."""

from dgl_gsl._runtime import workers
from dgl_gsl.pipeline.config import configure
from dgl_gsl.pipeline.problems import batches_of, problem_of
from dgl_gsl.training.trainer import step

# isort: split
import torch
from safetensors.torch import save_file

from tests import toy

MODELS = {
    "difformer": {"dropout": 0, "input_dropout": 0},
    "vgcn": {"dropout": 0.5, "input_dropout": 0.1, "posterior": "free", "consistency": 0},
}


def set_up(name):
    torch.manual_seed(0)
    data = toy.dataset()
    problem = problem_of(data, data.splits[0], "auto", torch.device("cpu"), batch_size=23)
    objective = configure(name, None, MODELS[name]).variants[0].build(problem)
    with torch.no_grad():
        for parameter in objective.model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    batches = batches_of(problem, 0)
    torch.manual_seed(1)
    return objective, batches


if __name__ == "__main__":
    workers.join()
    for name in MODELS:
        objective, batches = set_up(name)
        optimizer = torch.optim.SGD(objective.model.parameters(), lr=0)
        batch = next(batches.epoch())
        step(objective, optimizer, batch, "float32")
        gradients = {
            key: parameter.grad.contiguous()
            for key, parameter in objective.model.named_parameters()
        }
        torch.save(vars(batch), f"{name}-{workers.rank()}.pt")
        save_file(gradients, f"{name}-{workers.rank()}.safetensors")
