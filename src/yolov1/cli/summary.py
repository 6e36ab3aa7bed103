"""`yolov1 summary`."""

import json as jsonlib
from dataclasses import asdict

from yolov1.core.layers import COLUMNS, totals


def command(model: str, /, *, json: bool = False) -> None:
    """List a network's layers, with their shapes, parameters and multiply-adds.

    Parameters
    ----------
    model
        A preset such as paper or fast, a shipped model, a run's folder or a model file.
    json
        Print a line of JSON for each layer.
    """
    from yolov1.explainer.layers import model_layers

    layers = model_layers(model)
    if json:
        print(*(jsonlib.dumps(asdict(layer)) for layer in layers), sep="\n")
        return
    # Each row stays on one line in a terminal of any width, so that the table can be searched and compared.
    rows = [list(COLUMNS), *(layer.cells() for layer in [*layers, totals(layers)])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body, total = (
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)]).rstrip()
        for first, *rest in rows
    )
    print(header, "-" * len(header), *body, "-" * len(header), total, sep="\n")
