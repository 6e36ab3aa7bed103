"""A dataset in memory, whatever its layout on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from yolov1.core.errors import FileError
from yolov1.core.names import first_spellings

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One labelled image. Boxes are (n, 4) corners in pixels of the upright image; the other arrays are (n,)."""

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
        """The boxes to train on, as fractions of the image, and their classes."""
        return self.boxes[~self.difficult] / ([self.width, self.height] * 2), self.labels[~self.difficult]


@dataclass
class Dataset:
    names: tuple[str, ...]
    splits: dict[str, list[Sample]]
    layout: str = ""
    problems: list[FileError] = field(default_factory=list)
    category_ids: dict[str, dict[str, int | str]] = field(default_factory=dict)
    """For each split of a COCO dataset, each class's id in that split's file."""
    left_out: dict[Path, FileError] = field(default_factory=dict)
    """Each image, label file and list that is not used, with the one of the `problems` that says why."""

    def renamed(self, names: Sequence[str], spellings: Mapping[str, str] | None = None) -> Dataset:
        """The same dataset with its classes numbered as in `names`, which must hold them all, or their `spellings`."""
        position = {name: number for number, name in enumerate(names)}
        new = {name: spellings[name] if spellings else name for name in self.names}
        numbers = np.array([position[name] for name in new.values()], int)
        splits = self.splits
        if (numbers != np.arange(len(numbers))).any():
            splits = {split: [replace(s, labels=numbers[s.labels]) for s in splits[split]] for split in splits}
        ids = {split: {new[name]: own[name] for name in own} for split, own in self.category_ids.items()}
        return replace(self, names=tuple(names), splits=splits, category_ids=ids)


def combine(datasets: Sequence[Dataset]) -> Dataset:
    """Several datasets as one. Classes match by name, and keep the spelling of the first dataset that has them."""
    if len(datasets) == 1:
        return datasets[0]
    spellings = first_spellings([dataset.names for dataset in datasets])
    names = tuple(dict.fromkeys(spellings.values()))
    whole = Dataset(names, {}, " + ".join(dataset.layout for dataset in datasets))
    for dataset in datasets:
        whole.problems += dataset.problems
        whole.left_out |= dataset.left_out
        for split, samples in dataset.renamed(names, spellings).splits.items():
            whole.splits.setdefault(split, []).extend(samples)
    return whole
