"""Charts as SVG and plain elements, coloured by the page's theme."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from yolov1.core.words import percent
from yolov1.reports.html import Html, join, table, tag

Series = Mapping[str, tuple[ArrayLike, ArrayLike]]


def colour(number: int) -> str:
    return f"var(--c{number % 8})"


def legend(names: Iterable[str], colours: Sequence[int] = range(100)) -> Html:
    dots = (
        tag("span", tag("i", class_="dot", style=f"background:{colour(n)}"), name)
        for n, name in zip(colours, names, strict=False)
    )
    return tag("div", *dots, class_="legend")


def plot(
    series: Series,
    x_title: str,
    *,
    x_max: float | None = None,
    y_max: float | None = None,
    small: bool = False,
    dots: bool = False,
) -> Html:
    """Lines, or dots, on axes that start at 0."""
    points = [np.column_stack([np.asarray(x, float), np.asarray(y, float)]) for x, y in series.values()]
    highest = np.concatenate([*points, [[1e-9, 1e-9]]]).max(0)
    (width, height), left, bottom = ((190, 150), 26, 18) if small else ((520, 280), 54, 42)
    x_ticks, y_ticks = (
        _ticks(limit or top, 2 if small else 5) for limit, top in zip((x_max, y_max), highest, strict=True)
    )
    scale = np.array([(width - left - 14) / x_ticks[-1], -(height - bottom - 10) / y_ticks[-1]])
    origin = np.array([left, height - bottom])

    parts = []
    for tick in y_ticks:
        y = round(origin[1] + tick * scale[1], 1)
        parts += [
            tag("line", x1=left, x2=width - 14, y1=y, y2=y),
            tag("text", f"{tick:g}", x=left - 5, y=y + 4, text_anchor="end"),
        ]
    parts += [
        tag("text", f"{tick:g}", x=round(left + tick * scale[0], 1), y=origin[1] + 16, text_anchor="middle")
        for tick in x_ticks
    ]
    if not small:
        parts.append(tag("text", x_title, x=(left + width) / 2, y=height - 5, text_anchor="middle"))
    for number, values in enumerate(points):
        placed = (origin + values.clip(0, (x_ticks[-1], y_ticks[-1])) * scale).round(1).tolist()
        if dots or len(placed) <= 12:
            parts += [
                tag("circle", cx=x, cy=y, r=2.5, fill=colour(number), opacity=0.45 if dots else 1) for x, y in placed
            ]
        if not dots:
            parts.append(tag("polyline", points=" ".join(f"{x},{y}" for x, y in placed), stroke=colour(number)))
    chart = tag(
        "svg",
        *parts,
        viewBox=f"0 0 {width} {height}",
        class_="chart",
        role="img",
        aria_label=f"{', '.join(series)} by {x_title}",
    )
    return chart if small or len(series) == 1 else join([chart, legend(series)])


def _ticks(top: float, about: int) -> list[float]:
    magnitude = 10 ** math.floor(math.log10(top / about))
    step = next(magnitude * factor for factor in (1, 2, 2.5, 5, 10) if magnitude * factor * about >= top * 0.999)
    return [float(f"{step * number:.6g}") for number in range(math.ceil(top / step - 1e-6) + 1)]


def bars(
    header: Sequence[str],
    rows: Sequence[tuple[str, Sequence[float | None], Sequence[object]]],
    top: float | None = None,
) -> Html:
    """A table whose rows are a name, a bar for each value, and more cells. `header` names the first and the last."""
    top = top or max([value or 0 for _, values, _ in rows for value in values] + [1e-9])

    def drawn(values: Sequence[float | None]) -> Html:
        return join(
            tag("i", class_="bar", style=f"width:{100 * (v or 0) / top:.1f}%;background:{colour(n)}")
            for n, v in enumerate(values)
        )

    return table(
        [header[0], "", *header[1:]], ([name, drawn(values), *cells] for name, values, cells in rows), "rows bars"
    )


def stacked(shares: Mapping[str, float], colours: Sequence[int]) -> Html:
    parts = (
        tag(
            "span",
            percent(share) if share > 0.06 else "",
            title=f"{name}: {percent(share)}%",
            style=f"width:{percent(share)}%;background:{colour(n)}",
        )
        for n, (name, share) in zip(colours, shares.items(), strict=True)
    )
    return tag("div", *parts, class_="stack")
