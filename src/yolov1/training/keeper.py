"""Which weights a run's model file holds, and with what threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch

from yolov1.core.spec import ModelSpec
from yolov1.datasets.checks import drop_undecodable
from yolov1.datasets.dataset import Sample
from yolov1.datasets.splits import spread
from yolov1.evaluation.matching import Matches, match
from yolov1.evaluation.summary import mean_ap
from yolov1.evaluation.voc import best_threshold
from yolov1.inference.detector import Detector
from yolov1.inference.result import Result
from yolov1.media.drawing import draw
from yolov1.nn.engine import TorchEngine
from yolov1.nn.model import Model
from yolov1.nn.modelfile import read_weights, save_model
from yolov1.reports.html import Html, gallery
from yolov1.reports.samples import thumbnail
from yolov1.scoring import detect_samples
from yolov1.training.task import INTERIM_PICTURES

OBJECTS_TO_CHOOSE_WEIGHTS = 100  # fewer give a score too noisy to choose by
OBJECTS_TO_CHOOSE_THRESHOLD = 30
OVERFITTING = 0.005  # of mAP


class Trial(NamedTuple):
    found: list[Result]
    matches: Matches
    scores: dict[str, float]

    @property
    def score(self) -> float:
        return self.scores["val_map_voc12"]


@dataclass
class Keeper:
    """Validates a run's averaged model, and keeps the best weights so far in its model file."""

    spec: ModelSpec
    samples: list[Sample]
    held_out: list[Sample]
    device: torch.device
    say: Callable[[str], None]
    predictions: Html | None = None
    """A gallery of the kept weights' detections."""

    def validate(self, model: Model, file: Path, last: bool) -> dict[str, float]:
        interim = spread(self.held_out, INTERIM_PICTURES)
        earlier, weights, _ = read_weights(file) if file.exists() else (None, {}, None)
        if earlier and earlier.provenance.get("final"):  # the run was killed after it had chosen
            model.network.load_state_dict(weights)
            return self._keep(model, file, self._try(model, self.held_out), last)

        trial = self._try(model, interim)
        if earlier and sum(len(sample.boxes) for sample in interim) >= OBJECTS_TO_CHOOSE_WEIGHTS:
            best = earlier.provenance.get("val_map_voc12", 0)
            if not last and trial.score < best:
                return trial.scores
            # The mean has the earlier weights' recall and the later ones' tight boxes.
            for share, kept in ((0.5, "their mean with"), (1, "only")):
                if trial.score >= best - OVERFITTING:
                    break
                self.say(f"The last weights have overfitted; trying {kept} the best earlier ones.")
                for name, tensor in model.network.state_dict().items():
                    if tensor.is_floating_point():
                        tensor.lerp_(weights[name].to(tensor.device), share)
                trial = self._try(model, interim)
        if last and len(self.held_out) > len(interim):
            trial = self._try(model, self.held_out)
        return self._keep(model, file, trial, last)

    def _detect(self, model: Model, samples: list[Sample]) -> list[Result]:
        threads = None if self.device.type == "cuda" else 1  # on a CPU, torch has the cores
        return detect_samples(Detector(TorchEngine(model, self.device, exact=True), threads=threads), samples)

    def _try(self, model: Model, samples: list[Sample]) -> Trial:
        found = self._detect(model, samples)
        matches = match(samples, self.spec.names, found)
        return Trial(found, matches, {f"val_{name}": value for name, value in mean_ap(matches).items()})

    def _keep(self, model: Model, file: Path, trial: Trial, last: bool) -> dict[str, float]:
        """Save a model with its scores and its best threshold."""
        matches, samples = trial.matches, trial.matches.samples
        if last and matches.object_counted.sum() < OBJECTS_TO_CHOOSE_THRESHOLD:
            extra = drop_undecodable(spread(self.samples, 16), [])
            matches = match([*samples, *extra], self.spec.names, trial.found + self._detect(model, extra))
        threshold = best_threshold(matches)["threshold"]
        model.spec = replace(
            self.spec,
            selection=replace(self.spec.selection, threshold=threshold),
            provenance=self.spec.provenance | trial.scores | {"final": last},
        )
        save_model(model, file)
        shown = spread(list(zip(samples, trial.found, strict=True)), 8)
        self.predictions = gallery((draw(thumbnail(s), f[f.scores >= threshold]), s.path.name) for s, f in shown)
        return trial.scores | {"threshold": threshold}
