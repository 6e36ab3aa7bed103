"""From a grid's scored boxes to detections: thresholds, non-maximum suppression and box voting."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from yolov1.core.boxes import area, iou
from yolov1.core.selection import DEFAULT, Selection

_FEW = 64  # up to this many candidates, one table of all their IoUs is quicker than a row for each winner


class Scored(NamedTuple):
    """Boxes (n, 4), each with one score and one class."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def take(self, index: np.ndarray) -> Scored:
        return Scored(self.boxes[index], self.scores[index], self.labels[index])


class Step(NamedTuple):
    """One round of suppression. All indices are into the candidates."""

    winner: int
    score: float
    box: np.ndarray
    rivals: np.ndarray
    """The candidates whose score the winner lowered."""
    overlaps: np.ndarray
    remaining: np.ndarray
    """Each rival's score afterwards; 0 if it is out."""


def candidates(
    boxes: np.ndarray, scores: np.ndarray, confidence: np.ndarray, how: Selection
) -> tuple[Scored, np.ndarray]:
    """The (box, class) pairs that pass the thresholds, grouped by class, and each one's box number."""
    index, labels = np.divmod(np.flatnonzero(scores >= max(how.threshold, 1e-9)), scores.shape[1])
    passes = area(boxes[index]) > 0
    if how.rule == "best":
        passes &= (confidence[index] >= how.confidence) & (scores[index].argmax(1) == labels)
    order = np.flatnonzero(passes)[np.argsort(labels[passes], kind="stable")]
    index, labels = index[order], labels[order]
    return Scored(boxes[index], scores[index, labels], labels), index


def steps(found: Scored, how: Selection, groups: np.ndarray | None = None) -> Iterator[Step]:
    """Suppress candidates that are grouped by class, best first. Of equal scores the earlier wins.

    Candidates with the same number in `groups` never suppress each other.
    """
    boxes, labels, live = found.boxes, found.labels, found.scores.copy()
    across_classes = how.nms != "none" and (how.agnostic_nms or how.cross_class_iou < 1)
    compared = np.zeros_like(labels) if across_classes else labels
    starts, ends = (np.searchsorted(compared, compared, side) for side in ("left", "right"))
    table = iou(boxes[:, None], boxes) if len(boxes) <= _FEW else None
    least_overlap = {"gaussian": 0, "none": 2}.get(how.nms, how.iou)
    while live.size and live[winner := int(live.argmax())] > 0:
        score, box = float(live[winner]), boxes[winner]
        live[winner] = 0
        near = slice(starts[winner], ends[winner])
        overlaps = iou(box, boxes[near]) if table is None else table[winner, near]
        hit = overlaps > least_overlap
        other_class = labels[near] != labels[winner] if across_classes and not how.agnostic_nms else None
        if other_class is not None:
            hit = np.where(other_class, overlaps > how.cross_class_iou, hit)
        if groups is not None:
            hit &= groups[near] != groups[winner]
        hit &= live[near] > 0
        rivals, overlaps = hit.nonzero()[0] + near.start, overlaps[hit]
        if how.nms in ("linear", "gaussian"):
            decay = 1 - overlaps if how.nms == "linear" else np.exp(-(overlaps**2) / max(how.iou, 1e-6))
            remaining = live[rivals] * (decay if other_class is None else decay * ~other_class[hit])
            remaining[remaining < how.threshold] = 0
        else:
            remaining = np.zeros_like(overlaps)
        if how.nms == "fusion":
            box = (score * box + live[rivals] @ boxes[rivals]) / (score + live[rivals].sum())
        live[rivals] = remaining
        yield Step(winner, score, box, rivals, overlaps, remaining)


def suppress(
    found: Scored, how: Selection, wanted: np.ndarray | None = None, groups: np.ndarray | None = None
) -> Scored:
    """The survivors among candidates that are grouped by class, best first. Only the `wanted` (C,) classes count."""
    shown = (step for step in steps(found, how, groups) if wanted is None or wanted[found.labels[step.winner]])
    kept = [(step.box, step.score, step.winner) for step in islice(shown, how.limit)]
    if not kept:
        return found.take(np.arange(0))
    boxes, scores, winners = map(np.array, zip(*kept, strict=True))
    return Scored(boxes, scores.astype(np.float32), found.labels[winners])


def vote(kept: Scored, boxes: np.ndarray, scores: np.ndarray, how: Selection) -> Scored:
    """Move each detection to the mean of the grid's boxes that overlap it, weighted by their squared scores."""
    if how.vote >= 1 or how.nms == "none" or not len(kept.boxes):
        return kept
    weights = scores[:, kept.labels].T
    detections, voters = np.nonzero(weights >= 0.2 * kept.scores[:, None])  # weaker ones would weigh under 4%
    votes = weights[detections, voters] ** 2 * (iou(kept.boxes[detections], boxes[voters]) > how.vote)
    total = np.bincount(detections, votes, len(weights))[:, None]
    sums = np.stack([np.bincount(detections, votes * corner, len(weights)) for corner in boxes[voters].T], 1)
    return kept._replace(boxes=np.divide(sums, total, out=kept.boxes.astype(float), where=total > 0).astype(np.float32))


def select(
    boxes: np.ndarray, scores: np.ndarray, confidence: np.ndarray, how: Selection, wanted: np.ndarray | None = None
) -> Scored:
    """One image's boxes (K, 4), scores (K, C) and confidences (K,) to its detections of the `wanted` (C,) classes."""
    found, _ = candidates(boxes, scores, confidence, how)
    # Where an object has one label, the other classes must take part, or asking for cows would turn horses into cows.
    if wanted is not None and (how.agnostic_nms or how.cross_class_iou == 1):
        found = found.take(wanted[found.labels])
    return vote(suppress(found, how, wanted), boxes, scores, how)


def default_selection(ground_truth: Iterable[tuple[np.ndarray, np.ndarray]] = ()) -> Selection:
    """The selection for a newly trained model, given the boxes (n, 4) and labels (n,) of its training images.

    Where labelled objects overlap much, as in a crowd or as a mask does with its face, the IoU limits rise until they
    would remove no more than 2% of any class.
    """
    classes, overlaps = [np.zeros(0, int)], [np.zeros((0, 2))]
    for boxes, labels in ground_truth:
        boxes, labels = boxes[:1000], labels[:1000]  # the table of IoUs grows with the square of this
        table, same = iou(boxes[:, None], boxes), labels[:, None] == labels
        twice = same & (table > 0.95)  # the object itself, or a second label of it
        overlaps.append(np.stack([(table * pairs).max(1, initial=0) for pairs in (same & ~twice, ~same)], 1))
        classes.append(labels)
    labels, closest = np.concatenate(classes), np.concatenate(overlaps)
    numbers, counts = np.unique(labels, return_counts=True)
    needed = [np.quantile(closest[labels == number], 0.98, 0, method="lower") for number in numbers[counts >= 10]]
    within, across = np.vstack([(DEFAULT.iou, DEFAULT.cross_class_iou - 0.1), *needed]).max(0).tolist()
    # Predicted boxes overlap more than labelled ones at times, hence the margin across classes.
    return replace(DEFAULT, iou=round(min(within, 0.7), 2), cross_class_iou=round(min(across + 0.1, 1), 2))
