"""Checks on the arguments that all models share."""

from functools import partial
from inspect import ismethod, signature
from numbers import Integral
from typing import TypeVar

from torch import Tensor, nn

from dgl_gsl._runtime.memo import once_per
from dgl_gsl.errors import DataError, SettingError, require_setting

Weights = TypeVar("Weights")


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        is_count = isinstance(count, Integral) and count >= 1
        require_setting(is_count, name, count, "a whole number, 1 or more")


def dropout_rates(dropout: float, input_dropout: float | None) -> tuple[float, float]:
    """The rates for hidden states and for the input, which by default follows the first."""
    rates = dropout, dropout if input_dropout is None else input_dropout
    for name, rate in zip(("dropout", "input_dropout"), rates, strict=True):
        require_setting(0 <= rate < 1, name, rate, "0 or more, and below 1")
    return rates


def layer_widths(in_feats: int, hidden_feats: int, out_feats: int, num_layers: int) -> list[int]:
    check_counts(
        in_feats=in_feats, hidden_feats=hidden_feats, out_feats=out_feats, num_layers=num_layers
    )
    return [in_feats, *[hidden_feats] * (num_layers - 1), out_feats]


def edge_weight_of(edge_weight: Weights | None, eweight: Weights | None) -> Weights | None:
    """`eweight` is the name under which DGL's explainers pass `edge_weight`."""
    if edge_weight is not None and eweight is not None:
        raise DataError("edge_weight and eweight are two names for one argument. Give only one.")
    return edge_weight if eweight is None else eweight


def edge_weight_argument(model: nn.Module) -> str | None:
    """The name under which the module takes edge weights, if it is one of DGL's two."""
    arguments = _arguments_of(model)
    return next((name for name in ("edge_weight", "eweight") if name in arguments), None)


def check_takes_edge_weight(network: nn.Module) -> None:
    try:
        if edge_weight_argument(network) is None:
            signature(network.forward).bind_partial("graph", "feat", "edge_weight")
    except TypeError:
        raise SettingError(
            f"{type(network).__name__}.forward must take (graph, feat, edge_weight), since a "
            "sampled graph reaches the network as its edges' weights."
        ) from None


def with_edge_weight(call: partial[Tensor], model: nn.Module, weight: Tensor) -> partial[Tensor]:
    """`call` is the `model` with its graph and features. The weights come third, unless the model
    names them elsewhere: the third argument of DGL's GraphConv is a weight matrix.
    """
    name = edge_weight_argument(model)
    is_third = name is None or _arguments_of(model)[2:3] == [name]
    return partial(call, weight) if is_third else partial(call, **{str(name): weight})


_arguments_of_method = once_per(lambda method: method, lambda x: list(signature(x).parameters)[1:])


def _arguments_of(model: nn.Module) -> list[str]:
    """Those of `forward`. A method's are inspected once, and not for each sample of each step."""
    if ismethod(model.forward):
        return _arguments_of_method(model.forward.__func__)
    return list(signature(model.forward).parameters)
