"""Learning from a teacher: its features and, where the grids agree, its predictions."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, interpolate, pixel_shuffle

from yolov1.core.spec import ModelSpec
from yolov1.nn.boxes import overlap
from yolov1.nn.grid import Prediction
from yolov1.nn.model import Model


class FeatureMatch(nn.Module):
    """The cosine distance from a 1×1 projection of a student's map, pixel-shuffled, to a teacher's map."""

    def __init__(self, student: Tensor, teacher: Tensor) -> None:
        super().__init__()
        self.factor = min(4, math.ceil(teacher.shape[-1] / student.shape[-1]))
        self.project = nn.Conv2d(student.shape[1], teacher.shape[1] * self.factor**2, 1)

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        guess = pixel_shuffle(self.project(student), self.factor).float()
        return 1 - cosine_similarity(guess, resized(teacher.float(), guess.shape[-1])).mean()


def resized(maps: Tensor, side: int) -> Tensor:
    return maps if maps.shape[-1] == side else interpolate(maps, (side, side), mode="bilinear")


class Teacher:
    """A fixed detector. It is no Module, so that it stays out of the optimiser and the saved state."""

    def __init__(self, model: Model, student: ModelSpec, device: torch.device) -> None:
        self._model = model.to(device, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
        spec, self._classes = model.spec, None
        same_grid = spec.grid == student.grid and spec.boxes == student.boxes
        # With other classes, it would teach objects that the student must ignore.
        if same_grid and spec.output == student.output == "modern" and set(spec.names) == set(student.names):
            self._classes = torch.tensor([spec.names.index(name) for name in student.names], device=device)

    @property
    def teaches_grid(self) -> bool:
        return self._classes is not None

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> tuple[Tensor, Prediction]:
        features, _, grid = self._model.network.maps(self._model.normalise(resized(pixels, self._model.spec.size)))
        return features, self._model.split(grid)

    def grid_terms(self, student: Prediction, teacher: Prediction) -> dict[str, Tensor]:
        """The teacher's grid as a soft target, each cell weighted by its confidence."""
        if self._classes is None:
            return {}
        weights = teacher.confidence
        total = weights.sum().clamp(min=1)
        soft = (teacher.class_logits[..., self._classes] / 2).softmax(-1)
        entropy = -(soft * (student.class_logits / 2).log_softmax(-1)).sum(-1, keepdim=True)
        surprise = binary_cross_entropy_with_logits(student.confidence_logits, weights, reduction="sum")
        return {
            "teacher_confidence": surprise / total,
            "teacher_box": 3 * (weights * (1 - overlap(student.boxes, teacher.boxes)[1])).sum() / total,
            "teacher_class": 2 * (weights * entropy).sum() / total,
        }
