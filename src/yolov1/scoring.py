"""`evaluate`: a model, or a file of detections, against one split of a dataset."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from yolov1.core.detections import Detections
from yolov1.core.errors import FileError, first_few, require
from yolov1.core.files import AnyPath
from yolov1.core.names import class_numbers
from yolov1.core.spec import overridden
from yolov1.core.words import counted, listed
from yolov1.datasets.dataset import Sample
from yolov1.datasets.discovery import load_dataset
from yolov1.datasets.paths import split_named
from yolov1.evaluation.files import read_detections
from yolov1.evaluation.matching import match
from yolov1.evaluation.summary import Evaluation, summarise
from yolov1.inference.detector import Detector
from yolov1.inference.result import Result

Outcomes = Iterable[Result | FileError]


def evaluate(
    data: AnyPath,
    model: AnyPath | Detector | None = None,
    *,
    detections: AnyPath | None = None,
    split: str | None = None,
    iou: float = 0.5,
) -> dict[str, Any]:
    """The scores that `yolov1 eval --json` prints, for a model (by default `small`) or for a file of `detections`.

    A Detector keeps its options, but for its threshold and its limit, which become those that AP needs.
    """
    require(model is None or detections is None, "give a model or detections, not both")
    exam = Exam(data, split, iou, warnings.warn)
    if detections is not None:
        return exam.of_file(Path(detections)).summary
    if isinstance(model, Detector):
        return exam.of_model(model.spec.architecture, model).summary
    return exam.of_model(os.fspath(model or "small"), Detector(model or "small")).summary


def for_scoring(
    detector: Detector, samples: Sequence[Sample], threshold: float | None = None, limit: int | None = None
) -> Detector:
    """A copy that keeps the weak detections that AP needs: 100 a picture, or more where objects are many."""
    scorer, room = copy.copy(detector), max(100, *(3 * len(sample.boxes) for sample in samples))
    weak = replace(detector.selection, threshold=0.001, limit=room)
    scorer.selection = overridden(weak, threshold=threshold, limit=limit)
    return scorer


def detect_samples(detector: Detector, samples: Sequence[Sample]) -> list[Result]:
    """Each sample's detections, for scoring."""
    return for_scoring(detector, samples)([sample.path for sample in samples])


class Exam:
    """One split of a dataset, on which several contenders can be scored."""

    def __init__(self, data: AnyPath, split: str | None, iou: float, warn: Callable[[str], object]) -> None:
        require(0 < iou <= 1, "iou must be above 0 and at most 1")
        self._dataset, self._iou, self._warn = load_dataset(data), iou, warn
        splits = self._dataset.splits
        if split == "trainval":
            splits["trainval"] = splits.get("train", []) + splits.get("val", [])
        labelled = [name for name, samples in splits.items() if any(len(sample.boxes) for sample in samples)]
        self._split = labelled[-1] if split is None else split if split in labelled else split_named(split) or split
        require(self._split in labelled, f"{data} has no labelled {split} split; it has {listed(labelled)}")
        for problem in first_few(self._dataset.problems):
            warn(problem)
        if self._split == "train" and not split:
            warn("the dataset has no test or validation split, so all its pictures are scored")

    def of_model(
        self,
        name: str,
        detector: Detector,
        threshold: float | None = None,
        limit: int | None = None,
        watch: Callable[[Outcomes, int], Outcomes] = lambda outcomes, _: outcomes,
    ) -> Evaluation:
        """Run a detector. A picture that cannot be read leaves the split, for later contenders too."""
        self._check_classes(name, detector.spec.names)
        samples, found = self._dataset.splits[self._split], {}
        scorer = for_scoring(detector, samples, threshold, limit)
        outcomes = watch(scorer.map(lambda result: result, [sample.path for sample in samples]), len(samples))
        for outcome, sample in zip(outcomes, samples, strict=True):
            if isinstance(outcome, FileError):
                self._warn(f"{outcome}; it is left out")
            else:
                found[sample] = outcome
        require(found, f"no picture of the {self._split} split can be read")
        self._dataset.splits[self._split] = list(found)
        return self._scored(name, list(found.values()))

    def of_file(self, path: Path) -> Evaluation:
        found, strangers = read_detections(path, self._dataset, self._split)
        if strangers:
            self._warn(f"{path} has {counted(strangers, 'picture')} from outside the {self._split} split, left out")
        self._check_classes(str(path), found[0].classes)
        return self._scored(str(path), found)

    def _check_classes(self, contender: str, classes: Sequence[str]) -> None:
        names = self._dataset.names
        known = set(class_numbers(classes, names).tolist())
        if unknown := [name for number, name in enumerate(names) if number not in known]:
            none = classes and len(unknown) == len(names)
            require(not none, f"{contender} has none of the dataset's classes: {listed(unknown)}")
            self._warn(f"{contender} does not have {listed(unknown)}; their objects count as missed")

    def _scored(self, contender: str, found: Sequence[Detections]) -> Evaluation:
        matches = match(self._dataset.splits[self._split], self._dataset.names, found, self._iou)
        return Evaluation({"model": contender, "split": self._split, "iou": self._iou} | summarise(matches), matches)
