"""What is wrong with a dataset beyond its single labels, and how well it suits each grid."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from yolov1.core.boxes import centre_cells
from yolov1.core.errors import FileError
from yolov1.core.files import AnyPath
from yolov1.core.parallel import ordered_map, usable_cores
from yolov1.core.presets import PRESETS
from yolov1.datasets.dataset import Dataset, Sample
from yolov1.datasets.discovery import load_dataset
from yolov1.media.images import read_image


def duplicates(splits: dict[str, list[Sample]]) -> list[list[tuple[str, Sample]]]:
    """Groups of byte-identical images that are in more than one split."""
    groups = [[(split, sample) for split, samples in splits.items() for sample in samples]]
    for key in (_size, _digest):  # only files of equal size are read
        finer = defaultdict(list)
        for split, sample in (member for group in groups for member in group):
            finer[key(sample)].append((split, sample))
        groups = [group for group in finer.values() if len({split for split, _ in group}) > 1]
    return groups


def _size(sample: Sample) -> object:
    return sample.path.stat().st_size, sample.width, sample.height


def _digest(sample: Sample) -> object:
    return hashlib.sha256(sample.path.read_bytes()).digest()


def drop_undecodable(samples: Sequence[Sample], problems: list[FileError]) -> list[Sample]:
    """The samples whose images decode to their end. The errors of the others are added to `problems`."""

    def errors(batch: Sequence[Sample]) -> list[FileError | None]:
        found: list[FileError | None] = []
        for sample in batch:
            try:
                read_image(sample.path, at_least=1)
                found.append(None)
            except FileError as error:
                found.append(error)
        return found

    outcomes = [error for batch in ordered_map(errors, batched(samples, 32), usable_cores()) for error in batch]
    problems += filter(None, outcomes)
    return [sample for sample, error in zip(samples, outcomes, strict=True) if error is None]


def centres_per_cell(samples: Iterable[Sample], side: int) -> np.ndarray:
    """For every cell of every image that holds an object's centre, how many it holds."""
    samples = list(samples)
    boxes = np.concatenate([sample.boxes / ([sample.width, sample.height] * 2) for sample in samples])
    images = np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples])
    column, row = centre_cells(boxes, side).astype(int).T
    return np.unique((images * side + row) * side + column, return_counts=True)[1]


def lost_share(centres: np.ndarray) -> float:
    """From `centres_per_cell`, the share of objects that lose their cell to another."""
    return float(1 - len(centres) / centres.sum()) if len(centres) else 0.0


def check(data: AnyPath | Dataset) -> dict[str, Any]:
    """What `yolov1 check --json` prints. A Dataset loses the images that do not decode."""
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    damaged: list[FileError] = []
    decoded = {split: drop_undecodable(samples, damaged) for split, samples in dataset.splits.items()}
    dataset.problems += damaged
    dataset.left_out |= {Path(problem.file): problem for problem in damaged}
    dataset.splits = {split: samples for split, samples in decoded.items() if samples}
    if not dataset.splits:
        raise dataset.problems[-1]
    for (first_split, first), *others in duplicates(dataset.splits):
        for split, sample in others:
            cause = f"this {split} image is the same as {first.path} in {first_split}"
            dataset.problems.append(FileError(sample.path, cause))
    everything = [sample for samples in dataset.splits.values() for sample in samples]
    sides = {spec.grid for spec in PRESETS.values()}
    lost = {side: lost_share(centres_per_cell(everything, side)) for side in sides}
    return {
        "layout": dataset.layout,
        "classes": list(dataset.names),
        "splits": {split: _counts(samples, dataset.names) for split, samples in dataset.splits.items()},
        "lost_to_grid": {name: {"grid": spec.grid, "share": lost[spec.grid]} for name, spec in PRESETS.items()},
        "problems": [
            {
                "file": problem.file,
                "line": problem.line,
                "message": f"line {problem.line}: " * bool(problem.line) + problem.cause,
            }
            for problem in dataset.problems
        ],
        "left_out": {str(file): str(problem) for file, problem in dataset.left_out.items()},
    }


def _counts(samples: list[Sample], names: tuple[str, ...]) -> dict[str, Any]:
    labels = np.concatenate([sample.labels for sample in samples])
    return {
        "pictures": len(samples),
        "boxes": len(labels),
        "difficult": sum(int(sample.difficult.sum()) for sample in samples),
        "backgrounds": sum(not len(sample.labels) for sample in samples),
        "classes": dict(zip(names, np.bincount(labels, minlength=len(names)).tolist(), strict=True)),
    }
