"""Why detections are wrong: the paper's error analysis (its section 4.2), and a confusion matrix."""

from collections import Counter

import numpy as np

from yolov1.core.boxes import iou
from yolov1.evaluation.matching import Matches

KINDS = ("correct", "localisation", "similar", "other", "background")
PUBLISHED = {
    "YOLO (paper)": dict(zip(KINDS, (0.655, 0.19, 0.0675, 0.04, 0.0475), strict=True)),
    "Fast R-CNN (paper)": dict(zip(KINDS, (0.716, 0.086, 0.043, 0.019, 0.136), strict=True)),
}
_SIMILAR = (
    {"bird", "cat", "cow", "dog", "horse", "person", "sheep"},
    {"aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train"},
    {"chair", "diningtable", "sofa"},
)


def kinds(matches: Matches, which: np.ndarray) -> np.ndarray:
    """For the detections `which`, the index into KINDS. A duplicate is a localisation error."""
    tests = [matches.hit[which], matches.overlaps[which] > 0.1, matches.nearest_overlaps[which] > 0.1]
    found = np.select(tests, [0, 1, 3], 4)
    for position in np.flatnonzero(found == 3):
        index = which[position]
        sample, name = matches.samples[matches.pictures[index]], matches.names[matches.labels[index]]
        touched = {matches.names[label] for label in sample.labels[iou(matches.boxes[index], sample.boxes) > 0.1]}
        if any(name in group and touched & group for group in _SIMILAR):
            found[position] = 2
    return found


def error_analysis(matches: Matches) -> dict[str, float]:
    """The share of each kind among a class's N best detections, N being its objects; averaged over classes."""
    counted, objects = np.flatnonzero(matches.counted), matches.objects_per_class
    tops = [counted[matches.labels[counted] == label][: objects[label]] for label in np.flatnonzero(objects)]
    shares = [np.bincount(kinds(matches, top), minlength=5) / len(top) for top in tops if len(top)]
    return dict(zip(KINDS, np.mean(shares or [np.zeros(5)], 0).tolist(), strict=True))


def confusion(matches: Matches, threshold: float) -> Counter[tuple[int, int]]:
    """Counts of (true class, detected class) at a threshold. -1 is background: a false alarm, or a miss."""
    shown = matches.counted & (matches.scores >= threshold)
    counts = Counter((label, label) for label in matches.labels[shown & matches.hit].tolist())
    missed = matches.object_counted.copy()
    missed[matches.objects[shown & matches.hit]] = False
    for index in np.flatnonzero(shown & ~matches.hit):
        other, true = matches.nearest[index], -1
        if matches.nearest_overlaps[index] >= 0.5 and missed[other]:
            missed[other], true = False, int(matches.object_labels[other])
        counts[true, int(matches.labels[index])] += 1
    return counts + Counter((label, -1) for label in matches.object_labels[missed].tolist())
