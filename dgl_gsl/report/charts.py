"""The geometry of the pages' charts. The templates draw them as inline SVG, so text stays text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a7b00", "#666666")
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 408, 10, 200


@dataclass(frozen=True)
class Series:
    """`style` is "line", "dots" (a line with markers), "guide" or "bars"; `spread` adds a band."""

    name: str
    x: Sequence[float] | np.ndarray
    y: Sequence[float] | np.ndarray
    style: str = "line"
    spread: Sequence[float] = field(default_factory=list)


def chart(
    title: str, x_label: str, y_label: str, series: Sequence[Series], most: float = math.inf
) -> dict[str, Any]:
    bands = [np.asarray(s.spread if len(s.spread) else 0.0) for s in series]
    ys = np.concatenate(
        [
            np.asarray(s.y) + sign * band
            for s, band in zip(series, bands, strict=True)
            for sign in (-1, 1)
        ]
    )
    has_bars = any(s.style == "bars" for s in series)
    x_ticks = _ticks(np.concatenate([s.x for s in series]))
    y_ticks = _ticks(np.append(ys, 0) if has_bars else ys.clip(max=most))

    def across(x: Any) -> np.ndarray:
        return np.interp(x, x_ticks[[0, -1]], [_LEFT, _RIGHT]).round(1)

    def up(y: Any) -> np.ndarray:
        return np.interp(y, y_ticks[[0, -1]], [_BOTTOM, _TOP]).round(1)

    drawn, colours = [], iter(COLOURS * len(series))
    for s, band in zip(series, bands, strict=True):
        x, y = across(s.x), np.asarray(s.y)
        outline = [
            *zip(x, up(y + band), strict=True),
            *zip(x[::-1], up(y - band)[::-1], strict=True),
        ]
        drawn.append(
            {
                "name": s.name,
                "style": s.style,
                "colour": "#999" if s.style == "guide" else next(colours),
                "points": list(zip(x, up(y), strict=True)),
                "band": outline if len(s.spread) else [],
                "bar_width": 0.9 * (x[1] - x[0]) if s.style == "bars" else 0,
            }
        )
    return {
        "title": title,
        "x_label": x_label,
        "y_label": y_label,
        "series": drawn,
        "x_ticks": [
            (at, f"{value:,.6g}") for at, value in zip(across(x_ticks), x_ticks, strict=True)
        ],
        "y_ticks": [(at, _short(value)) for at, value in zip(up(y_ticks), y_ticks, strict=True)],
    }


def _short(value: float) -> str:
    """So that it stays clear of the axis's title."""
    unit, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{value / unit:.6g}{suffix}"


def _ticks(values: np.ndarray) -> np.ndarray:
    """About five round values that enclose `values`."""
    low, high = float(values.min()), float(values.max())
    rough = (high - low or abs(high) or 1) / 5
    unit = 10 ** math.floor(math.log10(rough))
    step = next(size * unit for size in (1, 2, 5, 10) if size * unit >= rough * 0.999)
    first = math.floor(low / step + 1e-9)
    return (np.arange(first, max(math.ceil(high / step - 1e-9), first + 1) + 1) * step).round(
        12
    ) + 0.0
