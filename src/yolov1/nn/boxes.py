"""Differentiable box arithmetic. Boxes are (..., 4) corners x1, y1, x2, y2, and arguments broadcast."""

import torch
from torch import Tensor

TINY = 1e-12


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0)


def area(boxes: Tensor) -> Tensor:
    width, height = sizes(boxes).unbind(-1)
    return width * height


def overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and generalised IoU: IoU less the share of the enclosing box that neither box covers."""
    low, high = torch.minimum(a, b), torch.maximum(a, b)
    shared = area(torch.cat([high[..., :2], low[..., 2:]], -1))
    enclosing = area(torch.cat([low[..., :2], high[..., 2:]], -1))
    union = area(a) + area(b) - shared
    iou = shared / union.clamp(min=TINY)
    return iou, iou - (enclosing - union) / enclosing.clamp(min=TINY)


def box_distance(boxes: Tensor, truth: Tensor, cell: float) -> Tensor:
    """The L1 distance between log sizes, plus that between centres in units of the true size or of one `cell`.

    GIoU is almost flat for a box that is far larger than its object and encloses it. This distance is not.
    """
    least = cell / 16  # bounds the logarithm's gradient for a box with no area
    scale = ((sizes(boxes) + least) / (sizes(truth) + least)).log()
    shift = (centres(boxes) - centres(truth)) / sizes(truth).clamp(min=cell)
    return (scale.abs() + shift.abs()).sum(-1)


def cell_corners(side: int, like: Tensor) -> Tensor:
    """(S, S, 2): each cell's column and row."""
    steps = torch.arange(side, device=like.device, dtype=like.dtype)
    return torch.stack([steps.expand(side, side), steps[:, None].expand(side, side)], -1)
