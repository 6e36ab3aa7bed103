"""Assignment: which cell is responsible for which object."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from yolov1.core.boxes import centre_cells
from yolov1.nn.boxes import area, centres, sizes


class Targets(NamedTuple):
    """The labelled objects of N images, padded to the same number M, which is at least 1."""

    boxes: Tensor
    """(N, M, 4): x1, y1, x2, y2 as fractions of the image."""
    labels: Tensor
    """(N, M) class numbers."""
    mask: Tensor
    """(N, M): true for objects, false for padding."""

    @staticmethod
    def pad(boxes: Sequence[ArrayLike], labels: Sequence[ArrayLike]) -> Targets:
        """Pad each image's boxes and class numbers to the longest."""
        rows = [torch.as_tensor(row, dtype=torch.float32).reshape(-1, 4) for row in boxes]
        shape = (len(rows), max(1, *map(len, rows)))
        padded = Targets(
            torch.zeros(*shape, 4), torch.zeros(shape, dtype=torch.long), torch.zeros(shape, dtype=torch.bool)
        )
        for image, (row, classes) in enumerate(zip(rows, labels, strict=True)):
            padded.boxes[image, : len(row)] = row
            padded.labels[image, : len(row)] = torch.as_tensor(classes, dtype=torch.long)
            padded.mask[image, : len(row)] = True
        return padded


class Cells(NamedTuple):
    """Each cell's object. Where `mask` is false the cell has none, and the other values mean nothing."""

    boxes: Tensor
    """(N, S, S, 4)."""
    labels: Tensor
    """(N, S, S)."""
    mask: Tensor
    """(N, S, S)."""
    objects: Tensor
    """(N, S, S): the object's position in the targets."""


def assign_centres(targets: Targets, side: int) -> Cells:
    """The paper's rule: the cell that holds an object's centre is responsible for it.

    A centre on the right or bottom edge belongs to the last cell. In a shared cell the smaller object wins, then
    the earlier.
    """
    return _cheapest(targets, _holds_centre(targets, side), area(targets.boxes)[:, None, None])


def assign_nearby(targets: Targets, side: int) -> Cells:
    """The modern rule: every cell within r cells of an object's centre, on both axes, is positive for it.

    r is half the object's extent, held between 1 and 2.5. An object whose centre is in the cell wins it, then the
    smaller, then the earlier.
    """
    middles = torch.arange(side, device=targets.boxes.device)[:, None, None] + 0.5
    reach = (sizes(targets.boxes) * side / 2).clamp(1, 2.5)
    near = (middles - centres(targets.boxes)[:, None] * side).abs() <= reach[:, None]
    cost = area(targets.boxes)[:, None, None] - 2 * _holds_centre(targets, side).float()
    return _cheapest(targets, _both_axes(near), cost)


def _holds_centre(targets: Targets, side: int) -> Tensor:
    home = centre_cells(targets.boxes, side)
    return _both_axes(torch.arange(side, device=home.device)[:, None, None] == home[:, None])


def _both_axes(holds: Tensor) -> Tensor:
    """From (N, S, M, 2), true by column and by row, to (N, S, S, M)."""
    return holds[:, None, :, :, 0] & holds[:, :, None, :, 1]


def _cheapest(targets: Targets, candidates: Tensor, cost: Tensor) -> Cells:
    lowest, objects = torch.where(candidates & targets.mask[:, None, None], cost, torch.inf).min(-1)
    images = torch.arange(len(objects), device=objects.device)[:, None, None]
    return Cells(targets.boxes[images, objects], targets.labels[images, objects], lowest.isfinite(), objects)
