"""Box arithmetic in NumPy. A box is x1, y1, x2, y2 on pixel edges: a whole 640×480 image is 0, 0, 640, 480."""

from typing import Any

import numpy as np


def area(boxes: np.ndarray) -> np.ndarray:
    """Areas of (..., 4) boxes."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Shared areas of (..., 4) boxes, broadcast against each other."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union, broadcast: `iou(a[:, None], b)` compares all pairs. Boxes with no area give 0."""
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def to_corner_size(boxes: np.ndarray) -> np.ndarray:
    """COCO's form: left, top, width, height."""
    return np.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], -1)


def to_centre_size(boxes: np.ndarray) -> np.ndarray:
    """YOLO's form: centre x, centre y, width, height."""
    return np.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], -1)


def centre_cells(boxes: Any, side: int) -> Any:
    """The column and row that hold each centre, for a NumPy or torch array of (..., 4) fractions of the image.

    A centre on the right or bottom edge belongs to the last cell.
    """
    return ((boxes[..., :2] + boxes[..., 2:]) / 2 * side // 1).clip(0, side - 1)
