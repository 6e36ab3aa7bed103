"""The geometry of line and scatter charts. The `chart` macro of `templates/parts.html` draws them as SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Chart:
    """All positions are in the SVG's own units."""

    width: int
    height: int
    left: int
    baseline: int
    x_title: str
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    series: dict[str, list[list[float]]]


def plot(
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    x_title: str,
    *,
    x_max: float | None = None,
    y_max: float | None = None,
    small: bool = False,
) -> Chart:
    """Place named series of x and y values on axes that start at 0."""
    points = {name: np.column_stack([np.asarray(x, float), np.asarray(y, float)]) for name, (x, y) in series.items()}
    highest = np.concatenate([*points.values(), [[1e-9, 1e-9]]]).max(0)
    width, height, left = (300, 190, 34) if small else (520, 280, 60)
    x_ticks, y_ticks = (
        _ticks(limit or top, 2 if small else 5) for limit, top in zip((x_max, y_max), highest, strict=True)
    )
    origin, ends = np.array([left, height - 42]), (x_ticks[-1], y_ticks[-1])
    scale = np.array([width - left - 14, 10 - origin[1]]) / ends
    return Chart(
        width,
        height,
        left,
        int(origin[1]),
        x_title,
        {f"{tick:g}": round(origin[0] + tick * scale[0], 1) for tick in x_ticks},
        {f"{tick:g}": round(origin[1] + tick * scale[1], 1) for tick in y_ticks},
        {name: (origin + values.clip(0, ends) * scale).round(1).tolist() for name, values in points.items()},
    )


def _ticks(top: float, about: int) -> list[float]:
    magnitude = 10 ** math.floor(math.log10(top / about))
    step = next(magnitude * factor for factor in (1, 2, 2.5, 5, 10) if magnitude * factor * about >= top * 0.999)
    return [float(f"{step * number:.6g}") for number in range(math.ceil(top / step - 1e-6) + 1)]
