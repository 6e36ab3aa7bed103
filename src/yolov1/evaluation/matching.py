"""Matching detections to ground-truth objects, by the rules of the VOC devkit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yolov1.core.boxes import area, intersection, iou
from yolov1.core.detections import Detections
from yolov1.core.names import class_numbers
from yolov1.datasets.dataset import Sample


@dataclass(frozen=True)
class Matches:
    """Every detection and every object of a split, as flat arrays. Detections run from best to worst."""

    samples: Sequence[Sample]
    names: tuple[str, ...]

    images: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    objects: np.ndarray
    """The object of its class that each detection overlaps most, or -1."""
    overlaps: np.ndarray
    nearest: np.ndarray
    """The object of any other class that each detection overlaps most, or -1."""
    nearest_overlaps: np.ndarray
    hit: np.ndarray
    """True for a true positive: the best-scoring detection whose IoU with its object reaches the threshold."""
    counted: np.ndarray
    """False for a detection of a difficult object, which counts neither way."""

    object_images: np.ndarray
    object_boxes: np.ndarray
    object_labels: np.ndarray
    object_counted: np.ndarray
    iou_threshold: float

    @property
    def objects_per_class(self) -> np.ndarray:
        return np.bincount(self.object_labels[self.object_counted], minlength=len(self.names))


def match(
    samples: Sequence[Sample], names: tuple[str, ...], found: Sequence[Detections], iou_threshold: float = 0.5
) -> Matches:
    """Match each image's detections to its objects.

    Classes match by name, and detections of other classes are left out. Equal scores keep their order. Boxes lie on
    pixel edges, so their plain IoU is the devkit's, whose widths include both end pixels.
    """
    lookup = {key: class_numbers(classes, names) for key, classes in {id(f.classes): f.classes for f in found}.items()}
    rows, first = [], 0
    for image, (sample, detections) in enumerate(zip(samples, found, strict=True)):
        labels = lookup[id(detections.classes)][detections.labels]
        known = labels >= 0
        boxes, scores, labels = detections.boxes[known].astype(float), detections.scores[known], labels[known]
        overlaps, same = iou(boxes[:, None], sample.boxes), labels[:, None] == sample.labels
        objects, best = _best(overlaps * (same & ~sample.crowd), first)
        in_crowd = np.zeros(len(boxes), bool)
        if sample.crowd.any():
            inside = intersection(boxes[:, None], sample.boxes) >= iou_threshold * area(boxes)[:, None]
            in_crowd = (inside & same & sample.crowd).any(1)
        other_class = _best(overlaps * ~same, first)
        rows.append((np.full(len(boxes), image), boxes, scores, labels, objects, best, *other_class, in_crowd))
        first += len(sample.boxes)

    columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
    order = np.argsort(-columns[2], kind="stable")
    columns = [column[order] for column in columns]
    images, boxes, scores, labels, objects, overlaps, nearest, nearest_overlaps, in_crowd = columns
    object_counted = ~np.concatenate([sample.difficult for sample in samples])
    close = np.flatnonzero((overlaps >= iou_threshold - 1e-9) & (objects >= 0))
    hit, counted = np.zeros(len(scores), bool), ~in_crowd
    hit[close[np.unique(objects[close], return_index=True)[1]]] = True
    counted[close] = object_counted[objects[close]]
    return Matches(
        samples, names, images, boxes, scores, labels,
        objects, overlaps, nearest, nearest_overlaps, hit & counted, counted,
        object_images=np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples]),
        object_boxes=np.concatenate([sample.boxes for sample in samples]),
        object_labels=np.concatenate([sample.labels for sample in samples]),
        object_counted=object_counted,
        iou_threshold=iou_threshold,
    )  # fmt: skip


def _best(overlaps: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    best = overlaps.max(1, initial=0)
    return np.where(best > 0, overlaps.argmax(1) + first if overlaps.size else -1, -1), best
