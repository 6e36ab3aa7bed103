"""One model's errors at its best threshold, class by class, for the evaluation page."""

from collections import Counter
from typing import Any

import numpy as np

from yolov1.core.boxes import area
from yolov1.core.words import counted
from yolov1.evaluation.error_analysis import (
    BACKGROUND,
    BADLY_PLACED,
    CAUSES,
    LOCALISATION,
    LOW_SCORE,
    WRONG_CLASS,
    false_positives,
    find_misses,
    kinds,
)
from yolov1.evaluation.matching import Matches
from yolov1.evaluation.wording import CAUSE_NAMES
from yolov1.reports.samples import Figure, Outline, figure, outline

SIZES = {"under 1%": 0.01, "1 to 10%": 0.1, "over 10%": np.inf}
"""An object's area as a share of its image, with each range's upper end."""


class ClassErrors:
    def __init__(self, matches: Matches, threshold: float) -> None:
        self.matches = matches
        self.misses = find_misses(matches, threshold)
        self.wrong = false_positives(matches, threshold)
        self._wrong_kinds = dict(zip(self.wrong.tolist(), kinds(matches, self.wrong).tolist(), strict=True))
        pixels = np.array([sample.width * sample.height for sample in matches.samples])
        self._sizes = np.digitize(area(matches.object_boxes) / pixels[matches.object_images], list(SIZES.values()))

    def counts(self, label: int) -> dict[str, Any]:
        """A class's misses by cause and size, its false positives by kind, and the classes that it is taken for."""
        matches, misses = self.matches, self.misses
        own = matches.object_labels[misses.objects] == label
        table = np.zeros((len(CAUSES), len(SIZES)), int)
        np.add.at(table, (misses.causes[own], self._sizes[misses.objects[own]]), 1)
        objects = np.bincount(self._sizes[matches.object_counted & (matches.object_labels == label)], None, len(SIZES))
        taken_for = matches.labels[misses.detections[own & (misses.causes == WRONG_CLASS)]]
        wrong = self.wrong[matches.labels[self.wrong] == label]
        return {
            "objects": objects.tolist(),
            "found": (objects - table.sum(0)).tolist(),
            "misses": dict(zip(CAUSE_NAMES.values(), table.tolist(), strict=True)),
            "missed": int(own.sum()),
            "taken_for": Counter(matches.names[other] for other in taken_for).most_common(3),
            "false_positives": Counter(map(self._false_positive_kind, wrong.tolist())).most_common(),
        }

    def worst_images(self, label: int) -> list[int]:
        """The images with errors of a class. Each miss counts 1, and each false positive counts its score."""
        matches = self.matches
        missed = self.misses.objects[matches.object_labels[self.misses.objects] == label]
        wrong = self.wrong[matches.labels[self.wrong] == label]
        errors = np.bincount(matches.object_images[missed], minlength=len(matches.samples)).astype(float)
        np.add.at(errors, matches.images[wrong], matches.scores[wrong])
        return np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)].tolist()

    def class_figure(self, label: int, image: int) -> Figure:
        """An image with the objects and the errors of one class."""
        matches, misses, sample = self.matches, self.misses, self.matches.samples[image]
        objects = np.flatnonzero((matches.object_images == image) & (matches.object_labels == label))
        missed = np.flatnonzero(np.isin(misses.objects, objects))
        wrong = self.wrong[(matches.images[self.wrong] == image) & (matches.labels[self.wrong] == label)].tolist()
        evidence = misses.detections[missed][np.isin(misses.causes[missed], (BADLY_PLACED, WRONG_CLASS))].tolist()

        outlines = [
            outline(sample, matches.object_boxes[number], "truth" if matches.object_counted[number] else "ignored")
            for number in np.setdiff1d(objects, misses.objects[missed])
        ]
        outlines += [self._detection(index, "evidence") for index in sorted(set(evidence) - set(wrong))]
        outlines += [
            outline(sample, matches.object_boxes[misses.objects[miss]], "missed", self._reason(miss))
            for miss in missed.tolist()
        ]
        outlines += [self._detection(index, "wrong") for index in wrong]
        causes = Counter(CAUSE_NAMES[CAUSES[cause]] for cause in misses.causes[missed])
        parts = [f"{len(missed)} missed ({_tally(causes)})"] if len(missed) else []
        if wrong:
            wrong_kinds = Counter(map(self._false_positive_kind, wrong))
            parts.append(f"{counted(len(wrong), 'false positive')} ({_tally(wrong_kinds)})")
        return figure(sample, outlines, "; ".join(parts))

    def false_positive_figure(self, index: int) -> Figure:
        """An image with one false positive, and the object that it overlaps."""
        matches, kind = self.matches, self._wrong_kinds[index]
        sample, outlines = matches.samples[matches.images[index]], [self._detection(index, "wrong")]
        reason = self._false_positive_kind(index)
        if kind != BACKGROUND:
            near = (matches.objects if kind == LOCALISATION else matches.nearest)[index]
            name = matches.names[matches.object_labels[near]]
            outlines.insert(0, outline(sample, matches.object_boxes[near], "truth", name))
            reason += f", IoU {matches.overlaps[index]:.2f}" if kind == LOCALISATION else f", labelled {name}"
        return figure(sample, outlines, f"{outlines[-1].label}: {reason}")

    def _detection(self, index: int, style: str) -> Outline:
        matches = self.matches
        label = f"{matches.names[matches.labels[index]]} {matches.scores[index]:.2f}"
        return outline(matches.samples[matches.images[index]], matches.boxes[index], style, label)

    def _false_positive_kind(self, index: int) -> str:
        if self._wrong_kinds[index] == LOCALISATION:
            return "duplicate" if self.matches.overlaps[index] >= self.matches.iou_threshold else "badly placed"
        return "on the background" if self._wrong_kinds[index] == BACKGROUND else "on another class"

    def _reason(self, miss: int) -> str:
        cause, index = self.misses.causes[miss], self.misses.detections[miss]
        if cause == LOW_SCORE:
            return f"score only {self.matches.scores[index]:.2g}"
        if cause == WRONG_CLASS:
            return f"taken for {self.matches.names[self.matches.labels[index]]}"
        return CAUSE_NAMES[CAUSES[cause]]


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" if len(counts) > 1 else name for name, count in counts.most_common())
