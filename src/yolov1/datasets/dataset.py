"""A dataset in memory, whatever its layout on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from yolov1.core.errors import FileError

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One labelled picture. Boxes are (n, 4) corners in pixels of the upright picture; the other arrays are (n,)."""

    path: Path
    width: int
    height: int
    boxes: np.ndarray
    labels: np.ndarray
    difficult: np.ndarray
    """VOC's `difficult` objects and COCO's crowds: neither trained on nor counted for or against a model."""
    crowd: np.ndarray
    areas: np.ndarray
    """COCO's own areas, which are those of the masks; elsewhere the boxes'."""
    id: int | str | None = None

    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        """The boxes to train on, as fractions of the picture, and their classes."""
        return self.boxes[~self.difficult] / ([self.width, self.height] * 2), self.labels[~self.difficult]


@dataclass
class Dataset:
    names: tuple[str, ...]
    splits: dict[str, list[Sample]]
    layout: str = ""
    problems: list[FileError] = field(default_factory=list)
    category_ids: dict[str, dict[str, int | str]] = field(default_factory=dict)
    """For each split of a COCO dataset, each class's id in that split's file."""

    def renamed(self, names: Sequence[str]) -> "Dataset":
        """The same dataset with its classes numbered as in `names`, which must hold them all."""
        position = {name: number for number, name in enumerate(names)}
        numbers = np.array([position[name] for name in self.names], int)
        splits = {
            split: [replace(s, labels=numbers[s.labels]) for s in samples] for split, samples in self.splits.items()
        }
        return replace(self, names=tuple(names), splits=splits)


def combine(datasets: Sequence[Dataset]) -> Dataset:
    """Several datasets as one. Classes match by name."""
    if len(datasets) == 1:
        return datasets[0]
    names = tuple(dict.fromkeys(name for dataset in datasets for name in dataset.names))
    whole = Dataset(names, {}, " + ".join(dataset.layout for dataset in datasets))
    for dataset in datasets:
        whole.problems += dataset.problems
        for split, samples in dataset.renamed(names).splits.items():
            whole.splits.setdefault(split, []).extend(samples)
    return whole
