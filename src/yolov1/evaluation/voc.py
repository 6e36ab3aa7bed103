"""Precision, recall, VOC's two average precisions, and the threshold with the best F1."""

from typing import NamedTuple

import numpy as np

from yolov1.evaluation.matching import Matches


class Curve(NamedTuple):
    """One class's recall and precision after each of its detections."""

    recall: np.ndarray
    precision: np.ndarray

    def at(self, recalls: np.ndarray) -> np.ndarray:
        """The best precision at each recall or beyond; 0 where it is never reached."""
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0)
        return envelope[np.searchsorted(self.recall, recalls - 1e-12)]

    @property
    def eleven_point(self) -> float:
        """VOC2007's AP."""
        return float(self.at(np.arange(11) / 10).mean())

    @property
    def all_point(self) -> float:
        """The AP of VOC2010 and later: the area under the envelope."""
        return float(np.diff(self.recall, prepend=0) @ self.at(self.recall))


def curves(matches: Matches) -> dict[str, Curve]:
    """A curve for each class that has objects to find."""
    labels, hit = matches.labels[matches.counted], matches.hit[matches.counted]
    order = np.argsort(labels, kind="stable")
    by_class = np.split(hit[order], np.searchsorted(labels[order], np.arange(1, len(matches.names))))
    return {
        name: Curve(hits.cumsum() / objects, hits.cumsum() / np.arange(1, len(hits) + 1))
        for name, hits, objects in zip(matches.names, by_class, matches.objects_per_class, strict=True)
        if objects
    }


THRESHOLDS = np.arange(1, 100) / 100


def by_threshold(matches: Matches) -> dict[str, np.ndarray]:
    """Precision, recall and F1 at each of THRESHOLDS: means over the classes, so that rare classes count too."""

    def reaching(which: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(matches.names), len(THRESHOLDS) + 1))
        np.add.at(counts, (matches.labels[which], np.searchsorted(THRESHOLDS, matches.scores[which], "right")), 1)
        return counts[present, ::-1].cumsum(1)[:, -2::-1]

    present = np.flatnonzero(matches.objects_per_class)
    kept, hits, objects = reaching(matches.counted), reaching(matches.hit), matches.objects_per_class[present, None]
    return {
        "precision": (hits / np.maximum(kept, 1)).sum(0) / np.maximum((kept > 0).sum(0), 1),
        "recall": (hits / objects).sum(0) / max(1, len(present)),
        "f1": (2 * hits / (kept + objects)).sum(0) / max(1, len(present)),
    }


def best_threshold(matches: Matches) -> dict[str, float]:
    """The middle of the run of thresholds within 0.5% of the best F1, which is steadier than the peak itself."""
    table = by_threshold(matches)
    near = np.flatnonzero(table["f1"] >= 0.995 * table["f1"].max())
    best = near[(len(near) - 1) // 2] if table["f1"].any() else 24
    return {"threshold": float(THRESHOLDS[best])} | {name: float(values[best]) for name, values in table.items()}
