"""What one picture's labels ask of a grid under the paper's rules, for the explanation page."""

from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np
import torch

from yolov1.core.spec import ModelSpec
from yolov1.nn.assign import Targets, assign_centres, home_cells
from yolov1.nn.grid import encode, split
from yolov1.nn.losses import PaperLoss, responsibility


def lesson(spec: ModelSpec, grid: np.ndarray, boxes: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """For a (1, S, S, D) grid and boxes as fractions: each object's fate and each cell's loss. Cells count by row."""
    targets, side = Targets.pad([boxes], [labels]), spec.grid
    prediction = split(torch.from_numpy(grid), spec.boxes, spec.output, spec.roots)
    target = encode(targets, side, spec.boxes, len(spec.names))
    responsible, iou = (values.flatten(0, 2) for values in responsibility(prediction, split(target, spec.boxes)))
    owners, objects = assign_centres(targets, side).objects.flatten(), []
    for number, (column, row) in enumerate(home_cells(targets, side)[0, : len(boxes)].long().tolist()):
        cell = row * side + column
        slot = int(responsible[cell].argmax())
        owner = {"slot": slot, "iou": float(iou[cell, slot]), "target": target[0, row, column, :5].tolist()}
        fate = owner if owners[cell] == number else {"lostTo": int(owners[cell])}
        objects.append({"label": int(labels[number]), "box": boxes[number].tolist(), "cell": cell} | fate)
    loss = msgspec.convert(spec.provenance.get("paper_loss", {}), PaperLoss)  # a run's own weights, or the paper's
    terms = loss.per_cell(prediction, targets)
    return {
        "objects": objects,
        "weights": asdict(loss),
        "terms": {name: cells.flatten().double().round(decimals=6).tolist() for name, cells in terms.items()},
        "totals": {name: float(cells.sum()) for name, cells in terms.items()},
    }
