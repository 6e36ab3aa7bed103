"""The data loader: which images each step gets, and their labels."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from yolov1.core.parallel import ordered_map
from yolov1.nn.assign import Targets
from yolov1.training.distributed import ProcessGroup
from yolov1.training.image_cache import ImageCache


class Batch(NamedTuple):
    """One process's share of a step. Every tensor's first dimension counts the images."""

    images: Tensor
    """(N, size, size, 3) uint8."""
    teacher_maps: Tensor
    """(N, s, s, C): a teacher's stored features. It has no elements if there are none."""
    boxes: Tensor
    labels: Tensor
    mask: Tensor

    @property
    def targets(self) -> Targets:
        return Targets(self.boxes, self.labels, self.mask)


class Labels:
    """All images' objects in flat arrays: boxes as fractions, classes, and how many each image has."""

    def __init__(self, boxes: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> None:
        self.boxes = np.append(boxes, np.zeros((1, 4)), 0).astype(np.float32)  # the last row pads
        self.classes, self.counts = np.append(classes, 0).astype(np.int64), counts.astype(np.int64)
        self._starts = self.counts.cumsum() - self.counts

    def targets(self, indices: np.ndarray, fixed_shape: bool) -> Targets:
        """Padded to the fullest of these images or, for a `fixed_shape`, to the fullest of the dataset."""
        counts = self.counts[indices]
        slots = np.arange(max(1, (self.counts if fixed_shape else counts).max()))
        mask = slots < counts[:, None]
        rows = np.where(mask, self._starts[indices, None] + slots, -1)
        return Targets(*map(torch.from_numpy, (self.boxes[rows], self.classes[rows], mask)))


@dataclass(frozen=True)
class TrainingSet:
    paths: Sequence[Path]
    labels: Labels
    names: tuple[str, ...]
    sides: Sequence[int] | None = None
    """Each image's longer side, if it is known."""

    def fingerprint(self) -> str:
        """A digest of the class names, the images' names and lengths, and the labels."""
        digest = hashlib.sha256(repr(self.names).encode())
        for path in self.paths:
            digest.update(repr((path.name, path.stat().st_size)).encode())
        for array in (self.labels.boxes, self.labels.classes, self.labels.counts):
            digest.update(array.tobytes())
        return digest.hexdigest()[:32]


def batch_indices(
    usable: np.ndarray, batch: int, seed: int, first_step: int, group: ProcessGroup
) -> Iterator[np.ndarray]:
    """This process's images for each step. Each epoch has a fresh shuffle, which the seed alone decides."""

    @lru_cache(2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(usable)

    for step in count(first_step):
        positions = range(step * batch + group.rank, (step + 1) * batch, group.world_size)
        yield np.array([order(position // len(usable))[position % len(usable)] for position in positions])


def load_batches(
    order: Iterator[np.ndarray],
    images: ImageCache,
    labels: Labels,
    teacher_maps: Callable[[np.ndarray], Tensor] | None,
    fixed_shape: bool,
) -> Iterator[Batch]:
    """Batches, which one thread reads ahead unless the images are on the device already.

    That thread must compute with NumPy alone. MPS would not bear a second thread. On a CPU, torch would start a second
    team of OpenMP threads for it, and with more threads than cores they all sleep between operations.
    """

    def load(indices: np.ndarray) -> Batch:
        maps = teacher_maps(indices) if teacher_maps else torch.empty(len(indices), 0, 0, 0)
        return Batch(images[indices], maps, *labels.targets(indices, fixed_shape))

    return map(load, order) if images.on_device else ordered_map(load, order, workers=1)
