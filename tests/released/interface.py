"""How an interface is described, for the snapshot and for today's code alike."""

import inspect
import pkgutil

import dgl
import torch

from dgl_gsl import nn
from dgl_gsl.data import Dataset
from dgl_gsl.pipeline import MODELS, ModelSettings, run
from dgl_gsl.training import SupervisedObjective


def plain(value):
    """As JSON keeps it. A class or a factory stands for itself by its name."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def parameters_of(function):
    described = []
    for parameter in inspect.signature(function).parameters.values():
        entry = {"name": parameter.name, "kind": parameter.kind.name}
        if parameter.default is not parameter.empty:
            entry["default"] = plain(parameter.default)
        if parameter.name != "self":
            described.append(entry)
    return described


def resolve(name):
    return pkgutil.resolve_name(f"dgl_gsl.{name}")


def defaults_of(model):
    return {name: plain(field.default) for name, field in MODELS[model].model_fields.items()}


def ring():
    nodes = torch.arange(40)
    graph = dgl.to_bidirected(dgl.graph((nodes, (nodes + 2) % 40)))
    feat = torch.randn(40, 5, generator=torch.Generator().manual_seed(0))
    return graph, feat, nodes % 2, nodes < 20


def modules():
    """How to build each variant whose saved weights must go on loading."""
    graph, feat, labels, train = ring()
    widths = 5, 8, 3

    def vgcn(**options):
        return lambda: nn.VGCN(graph, feat, 8, 3, **options)

    def difformer(**options):
        return lambda: nn.DIFFormer(*widths, **options)

    def molecular(body):
        return lambda: nn.GraphPredictor(body(8, 8, 8), 8, 2, (4, 3), (2, 2))

    listed = nn.EdgePrior(0.9, 1e-5, torch.tensor([[0, 1], [2, 5]]), torch.tensor([0.5, 0.2]))
    return {
        "VGCN": vgcn(),
        **{f"VGCN {name}": vgcn(network=name) for name in ("pagerank", "separate", "mlp")},
        "VGCN bias": vgcn(bias=True),
        "VGCN deep": vgcn(num_layers=3),
        "VGCN shared": vgcn(posterior="shared"),
        "VGCN smooth": vgcn(posterior="smooth"),
        "VGCN score": vgcn(gradient="score"),
        "VGCN weighted": vgcn(edge_weight=torch.ones(graph.num_edges())),
        "VGCN listed prior": vgcn(prior=listed),
        "VGCN fitted prior": lambda: vgcn(prior=nn.fit_prior(graph, feat, labels, train, ~train))(),
        "DIFFormer": difformer(),
        "DIFFormer heads": difformer(num_heads=2, num_layers=3),
        **{f"DIFFormer {name}": difformer(kernel=name) for name in ("advanced", "none")},
        **{f"DIFFormer {name}": difformer(graph_term=name) for name in ("sum", "joint")},
        "DIFFormer positions": difformer(with_positions=True),
        "DIFFormer profiles": difformer(profiles=nn.node_profiles(graph, feat)),
        "DIFFormerConv": lambda: nn.DIFFormerConv(8, 8),
        "DIFFormerConv heads": lambda: nn.DIFFormerConv(5, 8, num_heads=2),
        "GCN": lambda: nn.GCN(*widths),
        "GAT": lambda: nn.GAT(*widths),
        "GraphSAGE": lambda: nn.GraphSAGE(*widths),
        "MLP": lambda: nn.MLP(*widths),
        "GraphPredictor DIFFormer": molecular(nn.DIFFormer),
        "GraphPredictor GCN": molecular(nn.GCN),
    }


def shapes_of(module):
    return {name: list(tensor.shape) for name, tensor in module.state_dict().items()}


def returned_objects():
    """What the library hands to a user, so that it matters not where their classes live."""
    graph, feat, labels, train = ring()
    problems = []

    class Spy(ModelSettings):
        def build(self, problem):
            problems.append(problem)
            model = nn.GCN(**self.network_arguments(problem))
            return SupervisedObjective(model, problem.looped_graph(), problem)

    data = Dataset.from_arrays(labels=labels, features=feat, edges=torch.stack(graph.edges(), 1))
    MODELS["spy"] = Spy
    try:
        state = run(data, "spy", corrupt="add:0.5", settings={"epochs": 1}, progress=False)
    finally:
        del MODELS["spy"]
    prior = nn.fit_prior(graph, feat, labels, train, ~train)
    return {
        "state": state,
        "fit": state.fit,
        "dataset": state.dataset,
        "split": state.split,
        "changes": state.changes,
        "objective": state.objective,
        "problem": problems[-1],
        "prior": prior,
        "audit": prior.audit,
        "elbo": nn.VGCN(graph, feat, 8, 2).elbo(feat, labels, train),
    }
