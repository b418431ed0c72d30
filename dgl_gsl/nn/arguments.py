"""Checks on the arguments that all models share."""

from numbers import Integral
from typing import TypeVar

from dgl_gsl.errors import DataError, require_setting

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
