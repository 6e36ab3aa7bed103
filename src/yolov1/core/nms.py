"""From a grid's scored boxes to detections: thresholds, non-maximum suppression and box voting."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from yolov1.core.boxes import area, iou
from yolov1.core.spec import Selection


class Scored(NamedTuple):
    """Boxes (n, 4), each with one score and one class."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def take(self, index: np.ndarray) -> "Scored":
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
    passes = scores >= max(how.threshold, 1e-9)
    if how.rule == "best":
        passes &= (confidence >= how.confidence)[:, None] & (scores.argmax(1)[:, None] == np.arange(scores.shape[1]))
    index, labels = np.divmod(np.flatnonzero(passes), scores.shape[1])
    order = np.argsort(labels, kind="stable")
    order = order[area(boxes[index[order]]) > 0]
    index, labels = index[order], labels[order]
    return Scored(boxes[index], scores[index, labels], labels), index


def steps(found: Scored, how: Selection) -> Iterator[Step]:
    """Suppress candidates that are grouped by class, best first. Of equal scores the earlier wins."""
    live = found.scores.copy()
    starts, ends = (np.searchsorted(found.labels, found.labels, side) for side in ("left", "right"))
    while live.size and live[winner := int(live.argmax())] > 0:
        score, box = float(live[winner]), found.boxes[winner]
        live[winner] = 0
        same = slice(starts[winner], ends[winner])
        overlaps = iou(box, found.boxes[same])
        hit = (overlaps > {"gaussian": 0, "none": 2}.get(how.nms, how.iou)) & (live[same] > 0)
        rivals, overlaps = hit.nonzero()[0] + same.start, overlaps[hit]
        if how.nms == "linear":
            remaining = live[rivals] * (1 - overlaps)
        elif how.nms == "gaussian":
            remaining = live[rivals] * np.exp(-(overlaps**2) / max(how.iou, 1e-6))
        else:
            remaining = np.zeros_like(overlaps)
        if how.nms == "fusion":
            box = (score * box + live[rivals] @ found.boxes[rivals]) / (score + live[rivals].sum())
        remaining[remaining < how.threshold] = 0
        live[rivals] = remaining
        yield Step(winner, score, box, rivals, overlaps, remaining)


def suppress(found: Scored, how: Selection) -> Scored:
    """The survivors among candidates that are grouped by class, best first."""
    kept = [(step.box, step.score, step.winner) for step in islice(steps(found, how), how.limit)]
    if not kept:
        return found
    boxes, scores, winners = map(np.array, zip(*kept, strict=True))
    return Scored(boxes, scores.astype(np.float32), found.labels[winners])


def vote(kept: Scored, boxes: np.ndarray, scores: np.ndarray, how: Selection) -> Scored:
    """Move each detection to the mean of the grid's boxes that overlap it, weighted by their squared scores."""
    if how.vote >= 1 or how.nms == "none" or not len(kept.boxes):
        return kept
    weights = scores[:, kept.labels].T
    detections, voters = np.nonzero(weights >= 0.2 * kept.scores[:, None])  # weaker ones would weigh under 4%
    ballots = weights[detections, voters] ** 2 * (iou(kept.boxes[detections], boxes[voters]) > how.vote)
    total = np.bincount(detections, ballots, len(weights))[:, None]
    sums = np.stack([np.bincount(detections, ballots * corner, len(weights)) for corner in boxes[voters].T], 1)
    return kept._replace(boxes=np.divide(sums, total, out=kept.boxes.astype(float), where=total > 0).astype(np.float32))


def select(
    boxes: np.ndarray, scores: np.ndarray, confidence: np.ndarray, how: Selection, wanted: np.ndarray | None = None
) -> Scored:
    """One picture's boxes (K, 4), scores (K, C) and confidences (K,) to its detections of the `wanted` (C,) classes."""
    found, _ = candidates(boxes, scores, confidence, how)
    if wanted is not None:
        found = found.take(wanted[found.labels])
    return vote(suppress(found, how), boxes, scores, how)
