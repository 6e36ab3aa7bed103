"""`evaluate`: models, or files of detections, against one split of a dataset."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from yolov1.core.catalogue import DEFAULT_MODEL
from yolov1.core.detections import Detections
from yolov1.core.errors import FileError, first_few, require
from yolov1.core.files import AnyPath
from yolov1.core.names import class_numbers
from yolov1.core.words import counted, listed
from yolov1.datasets.dataset import Sample
from yolov1.datasets.discovery import load_dataset
from yolov1.datasets.paths import split_named
from yolov1.datasets.splits import unseen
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

    The postprocessing is the one that suits mAP. A Detector keeps the options that were set on it, except for its
    threshold and its limit.
    """
    require(model is None or detections is None, "give a model or detections, not both")
    evaluator = Evaluator(data, split, iou, warnings.warn)
    if detections is not None:
        return evaluator.run([], [Path(detections)])[0].summary
    if isinstance(model, Detector):
        return evaluator.run([(model.spec.architecture, model)])[0].summary
    model = model or DEFAULT_MODEL
    return evaluator.run([(os.fspath(model), Detector(model))])[0].summary


def for_scoring(
    detector: Detector, samples: Sequence[Sample], threshold: float | None = None, limit: int | None = None
) -> Detector:
    """A copy with the postprocessing that suits mAP. It keeps 100 detections in an image, or more in crowds."""
    enough = max(100, *(3 * len(sample.boxes) for sample in samples))
    return detector.for_map(threshold=0.001, limit=enough).with_options(threshold=threshold, limit=limit)


def detect_samples(detector: Detector, samples: Sequence[Sample]) -> list[Result]:
    """Each sample's detections, for scoring."""
    return for_scoring(detector, samples)([sample.path for sample in samples])


class Evaluator:
    """Scores models and files of detections on the same images of one split."""

    def __init__(self, data: AnyPath, split: str | None, iou: float, warn: Callable[[str], object]) -> None:
        require(0 < iou <= 1, "iou must be above 0 and at most 1")
        self._dataset, self._iou, self._on_warning = load_dataset(data), iou, warn
        self._warnings: list[str] = []
        splits = self._dataset.splits
        if split == "trainval":
            splits["trainval"] = splits.get("train", []) + splits.get("val", [])
        labelled = [name for name, samples in splits.items() if _has_objects(samples)]
        self._split = labelled[-1] if split is None else split if split in labelled else split_named(split) or split
        require(self._split in labelled, f"{data} has no labelled {split} split; it has {listed(labelled)}")
        for problem in first_few(self._dataset.problems):
            self._warn(problem)
        if self._split == "train" and not split:
            self._warn("the dataset has no test or validation split, so its train split is scored")

    def run(
        self,
        models: Sequence[tuple[str, Detector]],
        files: Sequence[Path] = (),
        *,
        threshold: float | None = None,
        limit: int | None = None,
        progress: Callable[[Outcomes, int], Outcomes] = lambda outcomes, _: outcomes,
    ) -> list[Evaluation]:
        """An evaluation for each named detector, and then for each file.

        Only the images that no model was trained on are scored. If there are none, all are, as a training score.
        """
        for name, detector in models:
            self._check_classes(name, detector.spec.names)
        from_files = [({"model": str(path), "training_score": False}, self._read(path)) for path in files]
        whole = self._dataset.splits[self._split]
        unseen_by = [set(unseen(whole, detector.spec)) for _, detector in models]
        held_out = [sample for sample in whole if all(sample in new for new in unseen_by)]
        samples = held_out if _has_objects(held_out) else whole
        left_out = len(whole) - len(samples)

        from_models = []
        for (name, detector), new in zip(models, unseen_by, strict=True):
            scorer = for_scoring(detector, samples, threshold, limit)
            found = self._detect(scorer, samples, progress)
            samples = list(found)
            about = {"model": name, "training_score": not new.issuperset(samples)}
            from_models.append((about | {"postprocessing": asdict(scorer.selection)}, found))

        shared = {"split": self._split, "iou": self._iou, "left_out": left_out, "warnings": self._warnings}
        evaluations = []
        for about, found in from_models + from_files:
            matches = match(samples, self._dataset.names, [found[sample] for sample in samples], self._iou)
            evaluations.append(Evaluation(about | shared | summarise(matches), matches))
        return evaluations

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        self._on_warning(message)

    def _detect(
        self, detector: Detector, samples: Sequence[Sample], progress: Callable[[Outcomes, int], Outcomes]
    ) -> dict[Sample, Detections]:
        """The detections in each image that can be read."""
        found: dict[Sample, Detections] = {}
        outcomes = progress(detector.map(lambda result: result, [sample.path for sample in samples]), len(samples))
        for outcome, sample in zip(outcomes, samples, strict=True):
            if isinstance(outcome, FileError):
                self._warn(f"{outcome}; it is left out")
            else:
                found[sample] = outcome
        require(found, f"no image of the {self._split} split can be read")
        return found

    def _read(self, path: Path) -> dict[Sample, Detections]:
        found, outside = read_detections(path, self._dataset, self._split)
        if outside:
            self._warn(f"{path} has {counted(outside, 'image')} from outside the {self._split} split, left out")
        self._check_classes(str(path), found[0].classes)
        return dict(zip(self._dataset.splits[self._split], found, strict=True))

    def _check_classes(self, source: str, classes: Sequence[str]) -> None:
        names = self._dataset.names
        known = set(class_numbers(classes, names).tolist())
        if unknown := [name for number, name in enumerate(names) if number not in known]:
            has_none = classes and len(unknown) == len(names)
            require(not has_none, f"{source} has none of the dataset's classes: {listed(unknown)}")
            self._warn(f"{source} does not have {listed(unknown)}; their objects count as missed")


def _has_objects(samples: Iterable[Sample]) -> bool:
    return any(len(sample.boxes) for sample in samples)
