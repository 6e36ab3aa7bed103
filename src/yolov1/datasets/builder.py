"""Turns what the layouts' readers find into a Dataset. Every check on a picture or a box is made here, once."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolov1.core.boxes import area
from yolov1.core.errors import FileError
from yolov1.core.spec import MAX_CLASSES
from yolov1.datasets.dataset import SPLITS, Dataset, Sample
from yolov1.media.pictures import Header, read_header


class Row(NamedTuple):
    """A box as its file gives it. `place` is its line, or else the words that point to it."""

    name: str
    box: Sequence[float]
    place: int | str
    difficult: bool = False
    crowd: bool = False
    area: float | None = None


class Builder:
    def __init__(self, layout: str) -> None:
        self.dataset = Dataset((), {}, layout)
        self.losses: list[FileError] = []
        """The problems that cost a box or a picture, as opposed to those that were mended."""
        self._numbers: dict[str, int] = {}
        self._seen: dict[tuple[str, str], object] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._numbers)

    def declare(self, names: Iterable[str]) -> None:
        """Number the classes in this order. Classes that are never declared come out sorted."""
        for name in names:
            self._number(name)
        self.dataset.names = self.names

    def report(self, file: Path, cause: str, place: int | str | None = None, mended: bool = False) -> None:
        problem = FileError(file, f"{place}: {cause}") if isinstance(place, str) else FileError(file, cause, place)
        self.dataset.problems.append(problem)
        if not mended:
            self.losses.append(problem)

    def add(
        self,
        picture: Path,
        split: str,
        labels: Path | None,
        rows: Sequence[Row],
        *,
        fractions: bool = False,
        stated_size: tuple[float, float] | None = None,
        picture_id: int | str | None = None,
    ) -> None:
        """Add a picture, whose rows come from the file `labels`, in pixels unless in `fractions` of the picture."""
        if (key := (split, str(picture))) in self._seen:
            if rows and self._seen[key] != (labels, picture_id):
                self.report(labels or picture, f"labels {picture.name} a second time; these boxes are left out")
            return
        self._seen[key] = labels, picture_id
        try:
            header = read_header(picture)
        except FileError as error:
            self.report(picture, error.cause)
            return
        labels, size = labels or picture, [header.width, header.height] * 2
        written = np.array([row.box for row in rows], float).reshape(-1, 4) * (size if fractions else 1)
        if _drawn_on_stored_pixels(header, stated_size, written):
            cause = f"{picture.name} was labelled without its EXIF rotation; its boxes are turned upright"
            self.report(labels, cause, mended=True)
            written = _upright(written, header)
        boxes = written.clip(0, size)

        # VOC's pixels count from 1, but many tools write 0: one pixel is no fault there.
        kept, slack = [], 1e-3 * min(size) if fractions else 1
        for index, (row, given, box) in enumerate(zip(rows, written.tolist(), boxes.tolist(), strict=True)):
            if not math.isfinite(sum(given)):
                self.report(labels, "a coordinate is not a finite number; the box is left out", row.place)
            elif given[2] <= given[0] or given[3] <= given[1]:
                self.report(labels, "the box has no area, and is left out", row.place)
            elif box[2] <= box[0] or box[3] <= box[1]:
                self.report(labels, "the box lies outside the picture, and is left out", row.place)
            else:
                kept.append(index)
                if given != box and max(abs(a - b) for a, b in zip(given, box, strict=True)) > slack:
                    self.report(labels, "the box reaches past the picture, and is clipped to it", row.place, True)
        rows, boxes = [rows[index] for index in kept], boxes[kept]
        sample = Sample(
            picture,
            header.width,
            header.height,
            boxes,
            labels=np.array([self._number(row.name) for row in rows], int),
            difficult=np.array([row.difficult or row.crowd for row in rows], bool),
            crowd=np.array([row.crowd for row in rows], bool),
            areas=np.array([row.area or own for row, own in zip(rows, area(boxes).tolist(), strict=True)]),
            id=picture_id,
        )
        self.dataset.splits.setdefault(split, []).append(sample)

    def finish(self, source: Path) -> Dataset:
        dataset, declared = self.dataset, self.dataset.names
        splits = dataset.splits = {split: dataset.splits[split] for split in SPLITS if split in dataset.splits}
        problems = dataset.problems = list({str(problem): problem for problem in dataset.problems}.values())
        if not any(len(sample.boxes) for samples in splits.values() for sample in samples):
            first = f"; the first of {len(problems)} problems is {problems[0]}" if problems else ""
            raise FileError(source, f"has no usable labels{first}")
        if len(self._numbers) > MAX_CLASSES:
            raise FileError(source, f"has more than the limit of {MAX_CLASSES} classes")
        if "val" in splits and {s.path for s in splits["val"]} == {s.path for s in splits.get("train", [])}:
            del splits["val"]  # a way of saying that there is no validation split
        dataset.names = self.names
        if declared:
            return dataset
        return dataset.renamed(sorted(dataset.names, key=lambda name: name.zfill(9) if name.isdigit() else name))

    def _number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))


def _drawn_on_stored_pixels(header: Header, stated_size: tuple[float, float] | None, boxes: np.ndarray) -> bool:
    """Whether the labelling tool ignored a quarter turn: it states the sideways size, and its boxes fit that."""
    stored = (header.height, header.width)
    sideways = header.orientation >= 5 and header.width != header.height and stated_size == stored
    return sideways and bool((boxes[:, 2:] <= np.add(stored, 1)).all())


def _upright(boxes: np.ndarray, header: Header) -> np.ndarray:
    top, left, bottom, right = boxes.T
    if header.orientation in (6, 7):
        left, right = header.width - right, header.width - left
    if header.orientation in (7, 8):
        top, bottom = header.height - bottom, header.height - top
    return np.stack([left, top, right, bottom], 1)
