"""Small objects in large images: overlapping tiles at doubling sizes, up to the whole image."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yolov1.core.nms import Scored, suppress
from yolov1.core.selection import Selection

Window = tuple[int, int, int, int]
OVERLAP = 0.4
SAME_OBJECT = 0.4  # the IoU above which detections in two windows are one object
SEAM = 0.015  # of a tile's side: a box this near an edge that the image goes past is taken to be cut by it


def tile_windows(width: int, height: int, side: int) -> list[Window]:
    """Tiles of `side` pixels, of twice that and so on, then the whole. What one size cuts, a larger one sees whole."""
    windows = []
    while 1.25 * side < max(width, height):
        windows += [(x1, y1, x2, y2) for y1, y2 in _spans(height, side) for x1, x2 in _spans(width, side)]
        side *= 2
    return [*windows, (0, 0, width, height)]


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    if length <= 1.25 * side:
        return [(0, length)]
    count = math.ceil((length - side) / ((1 - OVERLAP) * side)) + 1
    return [(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int).tolist()]


def merge_tiles(found: Sequence[Scored], windows: Sequence[Window], size: tuple[int, int], how: Selection) -> Scored:
    """Each window's detections, as fractions of it, into one set as fractions of the image.

    NMS has already run inside each window, as `how` says. Here only the duplicates between windows are removed.
    """
    parts, whole = [], np.array(size * 2)
    for scored, window in zip(found, np.array(windows), strict=True):
        inner = window != (0, 0, *size)
        at_edge = np.abs(scored.boxes - (0, 0, 1, 1)) < SEAM
        boxes, scores, labels = scored.take(~(at_edge & inner).any(1))
        boxes = (boxes * np.tile(window[2:] - window[:2], 2) + np.tile(window[:2], 2)) / whole
        parts.append((boxes.astype(np.float32), scores, labels))
    merged = Scored(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(merged.labels, kind="stable")
    window_numbers = np.repeat(np.arange(len(parts)), [len(labels) for *_, labels in parts])
    between = how if how.nms == "none" else replace(how, nms="hard", iou=SAME_OBJECT)
    return suppress(merged.take(order), between, groups=window_numbers[order])
