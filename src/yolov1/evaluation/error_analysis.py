"""Why detections are wrong (section 4.2 of the paper), why objects are missed, and the confusion matrix."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from yolov1.core.boxes import iou
from yolov1.evaluation.matching import Matches

KINDS = ("correct", "localisation", "similar", "other", "background", "missing")
"""The paper's five kinds of detection, and `missing` for a class that has fewer detections than objects."""
CORRECT, LOCALISATION, SIMILAR, OTHER, BACKGROUND, MISSING = range(len(KINDS))
PUBLISHED = {
    "YOLO (paper)": dict(zip(KINDS, (0.655, 0.19, 0.0675, 0.04, 0.0475, 0), strict=True)),
    "Fast R-CNN (paper)": dict(zip(KINDS, (0.716, 0.086, 0.043, 0.019, 0.136, 0), strict=True)),
}
CAUSES = ("low_score", "localisation", "wrong_class", "not_detected")
"""Why an object is missed."""
LOW_SCORE, BADLY_PLACED, WRONG_CLASS, NOT_DETECTED = range(len(CAUSES))

TOUCHING_IOU = 0.1
NOISE_SCORE = 0.05  # A wrong detection below this score explains nothing, because nearly every object has one.
_SIMILAR_CLASSES = (
    {"bird", "cat", "cow", "dog", "horse", "person", "sheep"},
    {"aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train"},
    {"chair", "diningtable", "sofa"},
)


def kinds(matches: Matches, which: np.ndarray) -> np.ndarray:
    """For each of the detections `which`, its index in KINDS. A duplicate is a localisation error."""
    tests = [matches.hit[which], matches.overlaps[which] > TOUCHING_IOU, matches.nearest_overlaps[which] > TOUCHING_IOU]
    found = np.select(tests, [CORRECT, LOCALISATION, OTHER], BACKGROUND)
    for position in np.flatnonzero(found == OTHER):
        index = which[position]
        sample, name = matches.samples[matches.images[index]], matches.names[matches.labels[index]]
        touched = sample.labels[iou(matches.boxes[index], sample.boxes) > TOUCHING_IOU]
        if any(name in group and matches.names[label] in group for group in _SIMILAR_CLASSES for label in touched):
            found[position] = SIMILAR
    return found


def errors_by_class(matches: Matches) -> dict[str, dict[str, float]]:
    """For each class with N objects, the share of each kind among its N best detections. The shares add up to 1."""
    counted, objects, shares = np.flatnonzero(matches.counted), matches.objects_per_class, {}
    labels = matches.labels[counted]
    for label in np.flatnonzero(objects):
        best = counted[labels == label][: objects[label]]
        counts = np.bincount(kinds(matches, best), minlength=len(KINDS))
        counts[MISSING] = objects[label] - len(best)
        shares[matches.names[label]] = dict(zip(KINDS, (counts / objects[label]).tolist(), strict=True))
    return shares


def mean_errors(classes: Iterable[dict[str, float]]) -> dict[str, float]:
    """The paper's error analysis: the mean of the classes' shares."""
    rows = list(classes)
    return {kind: sum(row[kind] for row in rows) / max(1, len(rows)) for kind in KINDS}


class Misses(NamedTuple):
    """The false negatives at one score threshold."""

    objects: np.ndarray
    causes: np.ndarray
    """Each one's index in CAUSES."""
    detections: np.ndarray
    """The detection that shows each one's cause, or -1."""


def find_misses(matches: Matches, threshold: float) -> Misses:
    """The objects that have no true positive at a score threshold, and why.

    A wrong detection that passes the threshold is the first choice of cause. Next comes a correct detection below the
    threshold, and then a wrong one below it.
    """
    missed = matches.object_counted.copy()
    missed[matches.objects[matches.hit & (matches.scores >= threshold)]] = False
    objects = np.flatnonzero(missed)
    weak_hit = np.full(len(missed), -1)
    weak_hit[matches.objects[matches.hit]] = np.flatnonzero(matches.hit)
    detections = weak_hit[objects]
    causes = np.where(detections >= 0, LOW_SCORE, NOT_DETECTED)

    wrong = np.flatnonzero(matches.counted & ~matches.hit & (matches.scores >= min(threshold, NOISE_SCORE)))
    wrong = wrong[np.argsort(matches.images[wrong], kind="stable")]  # by image, and then from the best score down
    edges = np.arange(len(matches.samples) + 1)
    wrong_starts = np.searchsorted(matches.images[wrong], edges)
    object_starts = np.searchsorted(matches.object_images[objects], edges)
    for image in np.flatnonzero((np.diff(wrong_starts) > 0) & (np.diff(object_starts) > 0)):
        rows = np.arange(object_starts[image], object_starts[image + 1])
        here, near = objects[rows, None], wrong[wrong_starts[image] : wrong_starts[image + 1]]
        overlaps = iou(matches.object_boxes[here], matches.boxes[near])
        same_class = matches.object_labels[here] == matches.labels[near]
        # A duplicate of a neighbour's detection says nothing about this object.
        misplaced = (overlaps > TOUCHING_IOU) & (matches.overlaps[near] < matches.iou_threshold)
        explains = np.where(same_class, misplaced, overlaps >= matches.iou_threshold)
        best = near[explains.argmax(1)]
        chosen = explains.any(1) & ((matches.scores[best] >= threshold) | (detections[rows] < 0))
        detections[rows[chosen]] = best[chosen]
        cause = np.where(matches.labels[best] == matches.object_labels[here[:, 0]], BADLY_PLACED, WRONG_CLASS)
        causes[rows[chosen]] = cause[chosen]
    return Misses(objects, causes, detections)


def false_positives(matches: Matches, threshold: float) -> np.ndarray:
    """The wrong detections at a score threshold, from the best score down."""
    return np.flatnonzero(matches.counted & ~matches.hit & (matches.scores >= threshold))


def confusion(matches: Matches, threshold: float) -> Counter[tuple[int, int]]:
    """Counts of (true class, detected class) at a threshold. -1 is the background: a false positive, or a miss."""
    found = matches.hit & (matches.scores >= threshold)
    counts = Counter((label, label) for label in matches.labels[found].tolist())
    missed = matches.object_counted.copy()
    missed[matches.objects[found]] = False
    for index in false_positives(matches, threshold):
        other, true = matches.nearest[index], -1
        if matches.nearest_overlaps[index] >= matches.iou_threshold and missed[other]:
            missed[other], true = False, int(matches.object_labels[other])
        counts[true, int(matches.labels[index])] += 1
    return counts + Counter((label, -1) for label in matches.object_labels[missed].tolist())
