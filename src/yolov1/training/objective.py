"""What the loop minimises: a model, together with its loss and its teacher."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from yolov1.core.errors import require
from yolov1.core.recipe import Recipe
from yolov1.nn.assign import Targets
from yolov1.nn.backbones import has_fixed_size
from yolov1.nn.losses import Loss
from yolov1.nn.model import Model
from yolov1.nn.modern import input_step
from yolov1.nn.transfer import size_factor
from yolov1.training.augment import Augmentation, chosen_augmentation
from yolov1.training.distillation import DetectorTeacher, FeatureMatch, Teacher
from yolov1.training.optimisers import LrScales, stages


class Objective(nn.Module, ABC):
    """The module's own parameters are all that is trained, and all that a checkpoint holds of it."""

    model: nn.Module
    augmentation: Augmentation
    teacher: Teacher | None

    @abstractmethod
    def forward(self, pixels: Tensor, targets: Targets, teacher_maps: Tensor | None) -> dict[str, Tensor]:
        """The loss terms of augmented images."""

    @abstractmethod
    def size_at(self, progress: float) -> int:
        """The input's side at a point of the run, from 0 to 1."""

    def work_done(self, progress: float) -> float:
        """The share of a run's arithmetic that its first steps take. A step's cost follows its input's area."""
        edges = np.linspace(0, 1, 11)
        work = np.cumsum([0, *(self.size_at(middle) ** 2 for middle in edges[:-1] + 0.05)])
        return float(np.interp(progress, edges, work / work[-1]))

    def lr_scales(self) -> LrScales:
        return {}


class DetectionObjective(Objective):
    model: Model
    teacher: DetectorTeacher | None

    def __init__(self, model: Model, recipe: Recipe, loss: Loss, teacher: DetectorTeacher | None) -> None:
        super().__init__()
        self.model, self.recipe, self.loss, self.teacher = model, recipe, loss, teacher
        self.augmentation, spec = chosen_augmentation(recipe), model.spec
        one_size = spec.plain or has_fixed_size(spec.backbone)
        require(recipe.early_size == 1 or not one_size, "this network has one input size")
        if teacher:
            blank = torch.zeros(2, 3, spec.size, spec.size)
            with torch.no_grad():
                self.match = FeatureMatch(
                    model.eval().network.maps(blank)[1], teacher.features(blank.to(teacher.device))
                )
        self.train()
        self._freeze()

    def forward(self, pixels: Tensor, targets: Targets, teacher_maps: Tensor | None) -> dict[str, Tensor]:
        _, features, grid = self.model.network.maps(self.model.normalise(pixels))
        teacher_grid = None
        if self.teacher and teacher_maps is None:
            teacher_maps, teacher_grid = self.teacher(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            prediction = self.model.split(self._at_size(grid, pixels.shape[-1]))
            terms = self.loss(prediction, targets)
            if self.teacher and teacher_grid:
                terms = terms | self.teacher.grid_terms(prediction, teacher_grid)
        if teacher_maps is not None:
            terms["teacher_features"] = 3 * self.match(features, teacher_maps)
        return terms

    def size_at(self, progress: float) -> int:
        spec, early = self.model.spec, self.recipe.early_size or 1
        if early == 1 or progress >= 0.6:
            return spec.size
        share, step = early if progress < 0.4 else (1 + early) / 2, input_step(spec)
        return max(64, step * round(spec.size * share / step))

    def lr_scales(self) -> LrScales:
        """A backbone learns at half the rate. A transformer learns at a tenth or less: the earlier, the slower."""
        spec = self.model.spec
        if spec.plain:
            return {}
        numbers, transformer = stages(self._backbone), has_fixed_size(spec.backbone)
        last = max(numbers.values())
        scales: LrScales = {
            self._backbone.get_parameter(name): 0.1 * 0.8 ** (last - stage) if transformer else 0.5
            for name, stage in numbers.items()
        }
        # A short run's few steps would not carry the last layer's rows for new classes far from their start. The
        # rows for boxes keep the ordinary rate, as a higher one makes boxes grow to the whole image.
        if self.recipe.optimiser != "sgd" and (self.recipe.batch or 0) <= 16 and not spec.start_knew_all_classes:
            rows = torch.where(torch.arange(spec.depth) < 5 * spec.boxes, 1.0, 10.0)
            scales |= dict.fromkeys(self.model.network.out.parameters(), rows)
        return scales

    @property
    def _backbone(self) -> nn.Module:
        return self.model.network.get_submodule("layers" if self.model.spec.plain else "backbone")

    def _at_size(self, grid: Tensor, size: int) -> Tensor:
        """The grid of a smaller input, with w and h as fractions of that input."""
        spec = self.model.spec
        if (factor := size_factor(spec, size)) == 1:
            return grid
        place = torch.arange(spec.depth, device=grid.device)
        return torch.where((place < 5 * spec.boxes) & (place % 5 // 2 == 1), grid * factor, grid)

    def _freeze(self) -> None:
        """Fix the early stages' weights, and the statistics of their batch norms or of all batch norms."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and self.recipe.norms == "fixed":
                module.eval()
        for name, stage in stages(self._backbone).items():
            if self.recipe.freeze and stage <= self.recipe.freeze:
                self._backbone.get_parameter(name).requires_grad_(False)
                if isinstance(owner := self._backbone.get_submodule(name.rpartition(".")[0]), nn.BatchNorm2d):
                    owner.eval()
