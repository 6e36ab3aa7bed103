"""Distillation from a teacher: its features and, where the grids agree, its predictions."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, linear, normalize

from yolov1.core.files import replacing
from yolov1.core.recipe import Recipe
from yolov1.core.spec import ModelSpec
from yolov1.nn.backbones import expected_input, size_step, timm_backbone
from yolov1.nn.boxes import overlap
from yolov1.nn.devices import has_bfloat16, to_device
from yolov1.nn.grid import Prediction
from yolov1.nn.model import Normalise
from yolov1.nn.modelfile import load_model, read_weights
from yolov1.training.distributed import ProcessGroup
from yolov1.training.image_cache import ImageCache, build_once, read_rows


class FeatureMatch(nn.Module):
    """The cosine distance from a 1×1 projection of a student's map, pixel-shuffled, to a teacher's map."""

    def __init__(self, student: Tensor, teacher: Tensor) -> None:
        super().__init__()
        self.factor = min(4, math.ceil(teacher.shape[-1] / student.shape[-1]))
        self.project = nn.Conv2d(student.shape[1], teacher.shape[1] * self.factor**2, 1)

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        # This is pixel_shuffle and cosine_similarity with the channels kept last, which is quicker.
        weight, bias = (p.unflatten(0, (-1, self.factor**2)).transpose(0, 1) for p in self.project.parameters())
        guess = linear(student.permute(0, 2, 3, 1), weight.reshape(-1, student.shape[1]), bias.flatten())
        guess = guess.unflatten(3, (self.factor, self.factor, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2).float()
        wanted = normalize(resized(teacher.float(), guess.shape[1]).permute(0, 2, 3, 1), dim=-1)
        return 1 - ((guess * wanted).sum(-1) * ((guess * guess).sum(-1) + 1e-12).rsqrt()).mean()


def resized(maps: Tensor, side: int) -> Tensor:
    return maps if maps.shape[-1] == side else interpolate(maps, (side, side), mode="bilinear")


class Teacher(ABC):
    """A fixed network. It is no Module, so that it stays out of the optimiser and the checkpoint."""

    size: int
    device: torch.device
    digest: str
    """Of its weights."""

    @abstractmethod
    def features(self, pixels: Tensor) -> Tensor:
        """(N, 3, H, W) RGB in 0..255 to its last map, (N, C, s, s)."""

    def stored_maps(
        self, images: ImageCache, group: ProcessGroup, say: Callable[[str], object]
    ) -> Callable[[np.ndarray], Tensor]:
        """Compute each image's features once, and return a function that reads them as (n, s, s, C) int8.

        Only a feature vector's direction matters to the loss, so each is scaled to fill eight bits.
        """
        file = images.file.with_suffix(f".{self.digest}-{self.size}.npy")

        def build() -> None:
            say(f"Running the teacher on {len(images.usable):,} images, to store its features.")
            with replacing(file) as temporary, torch.autocast(self.device.type, enabled=has_bfloat16(self.device)):
                stored = None
                for indices in map(np.array, batched(images.usable, 8)):
                    maps = self.features(images[indices].to(self.device).permute(0, 3, 1, 2).float())
                    maps = maps.permute(0, 2, 3, 1)
                    if stored is None:
                        stored = np.lib.format.open_memmap(temporary, "w+", np.int8, (images.shape[0], *maps.shape[1:]))
                    stored[indices] = (127 * normalize(maps.float(), math.inf, -1)).round().cpu().numpy()
                del stored  # Windows cannot rename a mapped file

        build_once(file, group, build)
        return lambda indices: read_rows(np.lib.format.open_memmap(file, "r"), indices)


def _digest(tensors: Mapping[str, Tensor]) -> str:
    return hashlib.sha256(b"".join(tensors[name].numpy().data for name in sorted(tensors))).hexdigest()[:32]


class TimmTeacher(Teacher):
    """A timm model, which teaches the paper's trunk."""

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        self.size, self.device = size_step(name) * math.ceil(size / size_step(name)), device
        model = nn.Sequential(Normalise(expected_input(name)), timm_backbone(name, self.size, pretrained=True))
        self.digest = _digest({name: tensor.contiguous() for name, tensor in model.state_dict().items()})
        self._model = to_device(model.eval(), device)

    @torch.no_grad()
    def features(self, pixels: Tensor) -> Tensor:
        return self._model(resized(pixels, self.size))[0]


class DetectorTeacher(Teacher):
    """One of this package's models, which teaches a detector."""

    def __init__(self, recipe: Recipe, student: ModelSpec, device: torch.device) -> None:
        model = load_model(recipe.teacher or "", recipe.teacher_size)
        self.digest = _digest(read_weights(recipe.teacher or "")[1])  # as stored, whatever its size here
        self._model, self.device = to_device(model, device).requires_grad_(False), device
        spec, self.size, self._classes = model.spec, model.spec.size, None
        same_grid = spec.grid == student.grid and spec.boxes == student.boxes and not recipe.cache_teacher
        # With other classes, it would teach objects that the student must ignore.
        if same_grid and spec.logits and student.logits and set(spec.names) == set(student.names):
            self._classes = torch.tensor([spec.names.index(name) for name in student.names], device=device)

    @property
    def teaches_grid(self) -> bool:
        return self._classes is not None

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> tuple[Tensor, Prediction]:
        features, _, grid = self._model.network.maps(self._model.normalise(resized(pixels, self.size)))
        return features, self._model.split(grid)

    def features(self, pixels: Tensor) -> Tensor:
        return self(pixels)[0]

    def grid_terms(self, student: Prediction, teacher: Prediction) -> dict[str, Tensor]:
        """The teacher's grid as a soft target, each cell weighted by its confidence."""
        if self._classes is None:
            return {}
        return grid_terms(student, teacher, self._classes)


def grid_terms(student: Prediction, teacher: Prediction, classes: Tensor | slice = slice(None)) -> dict[str, Tensor]:
    """The teacher's grid as a soft target, each cell weighted by its confidence. `classes` reorders the teacher's."""
    weights = teacher.confidence
    total = weights.sum().clamp(min=1)
    soft = (teacher.class_logits[..., classes] / 2).softmax(-1)
    class_entropy = -(soft * (student.class_logits / 2).log_softmax(-1)).sum(-1, keepdim=True)
    confidence_entropy = binary_cross_entropy_with_logits(student.confidence_logits, weights, reduction="sum")
    return {
        "teacher_confidence": confidence_entropy / total,
        "teacher_box": 3 * (weights * (1 - overlap(student.boxes, teacher.boxes)[1])).sum() / total,
        "teacher_class": 2 * (weights * class_entropy).sum() / total,
    }
