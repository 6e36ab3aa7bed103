"""Training a detector."""

import runpy
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from yolov1.core.errors import FileError, Yolov1Error, require
from yolov1.core.files import AnyPath
from yolov1.core.locate import SHIPPED
from yolov1.core.recipe import Recipe
from yolov1.core.spec import ModelSpec
from yolov1.core.words import counted
from yolov1.datasets.dataset import Sample, combine
from yolov1.datasets.discovery import load_dataset
from yolov1.datasets.splits import training_splits
from yolov1.export.onnx import export_onnx
from yolov1.nn.assign import Targets
from yolov1.nn.backbones import has_fixed_size
from yolov1.nn.losses import Loss, PaperLoss, modern_loss
from yolov1.nn.model import Model
from yolov1.nn.modelfile import load_model
from yolov1.nn.modern import input_step
from yolov1.reports.html import Html
from yolov1.training.augment import chosen_augmentation
from yolov1.training.distil import FeatureMatch, Teacher
from yolov1.training.feed import Labels
from yolov1.training.keeper import Keeper
from yolov1.training.optimisers import stages
from yolov1.training.plan import knows_all_classes, plan_detection
from yolov1.training.progress import Reporter
from yolov1.training.session import Trained, conduct
from yolov1.training.start import drop_path, starting_model
from yolov1.training.task import Task
from yolov1.training.world import World


def train(
    *data: AnyPath,
    out: AnyPath | None = None,
    resume: bool = False,
    loss: str | Loss | None = None,
    quiet: bool = False,
    started: float | None = None,
    **options: Any,
) -> Trained:
    """Train a detector on one or more datasets. `options` are the fields of `Recipe`.

    `loss` is "modern", "paper", "file.py:name" or a callable. `minutes` count from `started`, a `time.monotonic()`
    that defaults to now.
    """
    own = loss if callable(loss) else None if loss in (None, "modern", "paper") else _loss_from_file(str(loss))
    name = f"<{getattr(loss, '__name__', type(loss).__name__)}>" if callable(loss) else loss
    for key in ("init", "teacher"):  # so that a run resumes from any folder
        if options.get(key) and options[key] not in SHIPPED:
            options[key] = str(Path(options[key]).expanduser().resolve())
    recipe = Recipe(loss=name, **options)
    return conduct("train", partial(DetectionTask, own), data, recipe, out, resume, quiet, started)


def _loss_from_file(reference: str) -> Loss:
    file, _, name = reference.rpartition(":")
    require(file.endswith(".py") and name, f"loss must be modern, paper or file.py:name, not {reference}")
    try:
        loss = runpy.run_path(file).get(name)
    except Exception as error:  # whatever the user's file raises
        raise FileError(file, error if isinstance(error, OSError) else f"{type(error).__name__}: {error}") from None
    if not callable(loss):
        raise FileError(file, f"defines no function called {name}")
    return loss


class DetectionTask(Task):
    recipe: Recipe
    model: Model
    held_out: list[Sample]

    def __init__(
        self,
        own_loss: Loss | None,
        data: list[Path],
        recipe: Recipe,
        resumed: ModelSpec | None,
        world: World,
        reporter: Reporter,
    ) -> None:
        super().__init__()
        dataset = combine([load_dataset(path) for path in data])
        samples, self.held_out = training_splits(dataset, recipe.seed, recipe.merge_val, reporter.say)
        reporter.warn_of(dataset.problems)
        self.paths = [sample.path for sample in samples]
        boxes, classes = zip(*(sample.objects() for sample in samples), strict=True)
        self.labels = Labels(np.concatenate(boxes), np.concatenate(classes), np.array([len(c) for c in classes]))

        if resumed:
            self.model = Model(replace(resumed, names=dataset.names), drop_path=drop_path(resumed))
        else:
            self.model = starting_model(recipe, dataset.names, reporter)
        self.spec = spec = self.model.spec
        self.teacher = Teacher(load_model(recipe.teacher), spec, world.device) if recipe.teacher else None
        if spec.output == "sigmoid-all" or (self.teacher and self.teacher.teaches_grid):
            recipe = replace(recipe, early_size=1)
        self.recipe = recipe = plan_detection(recipe, spec, len(samples), world)
        one_size = spec.plain or has_fixed_size(spec.backbone or "")
        require(recipe.early_size == 1 or not one_size, "this network has one input size")
        self.loss, self.graphable = _chosen_loss(recipe, own_loss), own_loss is None
        if own_loss:
            self._rehearse(own_loss, world.device)
        self.augmentation = chosen_augmentation(recipe)
        notes: dict[str, Any] = {"pictures": len(samples), "loss": Path(recipe.loss or "").name}
        if isinstance(self.loss, PaperLoss):
            notes["paper_loss"] = asdict(self.loss)
        noted = replace(spec, provenance=spec.provenance | notes)
        self.keeper = Keeper(noted, samples, self.held_out, world.device, reporter.say)
        millions = sum(weight.numel() for weight in self.model.parameters()) / 1e6
        a_picture = 0.002 if world.device.type == "cuda" else 0.015 * millions**0.5 * (spec.size / 448) ** 2
        self.finishing_seconds = 13 + 0.15 * millions + 3 * a_picture * len(self.held_out)  # export, validations
        if self.teacher:
            blank = torch.zeros(2, 3, spec.size, spec.size)
            with torch.no_grad():
                features, lesson = self.model.eval().network.maps(blank)[1], self.teacher(blank.to(world.device))[0]
            self.match = FeatureMatch(features, lesson)
        self.train()
        self._freeze()
        reporter.say(
            f"Training {spec.architecture} at {spec.size} px on {world.device.type} for {recipe.length}, "
            f"batch {recipe.batch}: {counted(len(samples), 'picture')}, {counted(len(self.labels.boxes) - 1, 'box')}, "
            f"{counted(len(spec.names), 'class')}; {counted(len(self.held_out), 'picture')} to validate."
        )

    def _rehearse(self, loss: Loss, device: torch.device) -> None:
        """Call a user's loss once, so that a slip in it shows before pictures are decoded and a folder is taken."""
        side, picks = self.spec.grid, np.resize(np.flatnonzero(self.labels.counts), 2)
        grid = torch.full((2, side, side, self.spec.depth), 0.1, device=device, requires_grad=True)
        targets = Targets(*(tensor.to(device) for tensor in self.labels.targets(picks, steady=False)))
        terms = loss(self.model.split(grid), targets)
        values = terms.values() if isinstance(terms, dict) else ()
        if not values or not all(isinstance(value, Tensor) and value.ndim == 0 for value in values):
            raise Yolov1Error(f"the loss {self.recipe.loss} must return a dict of names to scalar tensors")
        if not any(value.requires_grad for value in values):
            raise Yolov1Error(f"no term of the loss {self.recipe.loss} has a gradient, so nothing would be learnt")

    def forward(self, pixels: Tensor, targets: Targets) -> dict[str, Tensor]:
        _, features, grid = self.model.network.maps(self.model.normalise(pixels))
        lesson = self.teacher(pixels) if self.teacher else None
        with torch.autocast(pixels.device.type, enabled=False):
            prediction = self.model.split(self._in_own_units(grid, pixels.shape[-1]))
            terms = self.loss(prediction, targets)
            if self.teacher and lesson:
                terms = terms | self.teacher.grid_terms(prediction, lesson[1])
                terms["teacher_features"] = 3 * self.match(features.float(), lesson[0])
        return terms

    def _in_own_units(self, grid: Tensor, size: int) -> Tensor:
        """Widths are fractions of the picture, so on a smaller input the same pixels must give a larger one."""
        if size == self.spec.size:
            return grid
        place = torch.arange(self.spec.depth, device=grid.device)
        is_size = (place < 5 * self.spec.boxes) & (place % 5 // 2 == 1)
        return torch.where(is_size, grid * (self.spec.size / size) ** (0.5 if self.spec.roots else 1), grid)

    def _backbone(self) -> nn.Module:
        return self.model.network.layers if self.spec.plain else self.model.network.backbone  # type: ignore[return-value]

    def _freeze(self) -> None:
        """Fix the early stages' weights, and the statistics of their batch norms or of all."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and self.recipe.norms == "fixed":
                module.eval()
        backbone = self._backbone()
        for name, stage in stages(backbone).items():
            if self.recipe.freeze and stage <= self.recipe.freeze:
                backbone.get_parameter(name).requires_grad_(False)
                if isinstance(owner := backbone.get_submodule(name.rpartition(".")[0]), nn.BatchNorm2d):
                    owner.eval()

    def rate_scales(self) -> dict[nn.Parameter, float]:
        """A backbone learns at half the rate; a transformer at a tenth or less, the earlier the slower."""
        if self.spec.plain:
            return {}
        backbone = self._backbone()
        numbers, transformer = stages(backbone), has_fixed_size(self.spec.backbone or "")
        last = max(numbers.values())
        scales = {
            backbone.get_parameter(name): 0.1 * 0.8 ** (last - stage) if transformer else 0.5
            for name, stage in numbers.items()
        }
        # A short run's few steps would not carry new classes' rows of the last layer far from their start.
        short = self.recipe.optimiser != "sgd" and (self.recipe.batch or 0) <= 16
        last_layer = 10 if short and not knows_all_classes(self.spec) else 1
        return scales | dict.fromkeys(self.model.network.out.parameters(), last_layer)

    def size_at(self, progress: float) -> int:
        early = self.recipe.early_size or 1
        if early == 1 or progress >= 0.6:
            return self.spec.size
        step = input_step(self.spec)
        return max(64, step * round(self.spec.size * (early if progress < 0.4 else (1 + early) / 2) / step))

    def validate(self, model: Any, folder: Path, last: bool) -> dict[str, float]:
        return self.keeper.validate(model, folder / "model.safetensors", last)

    def predictions(self) -> Html | None:
        return self.keeper.predictions

    def finish(self, folder: Path) -> None:
        export_onnx(load_model(folder), folder / "model.onnx")


def _chosen_loss(recipe: Recipe, own: Loss | None) -> Loss:
    """A saved recipe may name a file, but code is run only on the user's word."""
    built_in = recipe.loss in ("modern", "paper")
    require(own or built_in, f"this run uses your own loss, {recipe.loss}; give it again to resume")
    paper = PaperLoss(*recipe.loss_weights, recipe.object_target)
    if recipe.loss == "paper":
        return paper
    advice = "in your own loss, give them to PaperLoss(...)" if own else "add --preset classic or --loss paper"
    require(paper == PaperLoss(), f"those options belong to the paper's loss; {advice}")
    return own or modern_loss
