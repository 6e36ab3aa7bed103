"""Turns the labels that the readers find into a Dataset. Every check on an image or a box is made here, once."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolov1.core.errors import FileError
from yolov1.core.names import first_spellings, folded
from yolov1.core.spec import MAX_CLASSES
from yolov1.core.words import counted
from yolov1.datasets import sizes
from yolov1.datasets.dataset import SPLITS, Dataset, Sample
from yolov1.datasets.labels import Box, Entry, Labels, Size
from yolov1.datasets.ledger import Ledger
from yolov1.media.images import Header, read_header


class _Image(NamedTuple):
    entry: Entry
    split: str
    labels: Labels
    header: Header


class Builder:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.inventory = ledger, ledger.inventory
        self._numbers: dict[str, int] = {}
        self._class_lists: list[list[str]] = []
        self._category_ids: dict[str, dict[str, int | str]] = {}
        self._entries: dict[tuple[str, str], Entry] = {}
        self._samples: list[tuple[str, Sample | None]] = []
        self._mismatched: dict[int, tuple[_Image, sizes.Mismatch]] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._numbers)

    def declare(self, names: Iterable[str]) -> None:
        """Number the classes in this order. If no classes are declared, they come out sorted."""
        if names := list(names):
            self._class_lists.append(names)
        for name in names:
            self._number(name)

    def add(self, entry: Entry, split: str) -> None:
        """Read an image's labels and header. Add it to the split, or report why it is left out."""
        first = self._entries.setdefault((split, self.inventory.key(entry.image)), entry)
        try:
            labels = entry.read()
        except FileError as error:
            self._leave_out(entry, error.file, error.cause, error.line)
            return
        if first is not entry:
            if labels.rows:
                cause = f"labels {entry.image.name} a second time; these boxes are left out"
                self.ledger.leave_out(FileError(entry.file or entry.image, cause), entry.file)
            return
        try:
            image = _Image(entry, split, labels, header := read_header(entry.image))
        except FileError as error:
            self.ledger.leave_out(error, entry.image, entry.file)
            return
        if labels.repair:
            self._repaired(entry, labels.repair)
        boxes, size = [row.box for row in labels.rows], (header.width, header.height)
        if labels.fractions:
            boxes = _scaled(boxes, size)
        elif boxes and labels.size and sizes.differs(header, labels.size):
            if not sizes.ignores_rotation(header, labels.size, boxes):
                self._mismatched[len(self._samples)] = image, sizes.Mismatch(size, labels.size, boxes)
                self._samples.append((split, None))  # decided in `samples`, when all such images are known
                return
            cause = f"{entry.image.name} was labelled without its EXIF rotation; its boxes are turned upright"
            self._repaired(entry, cause)
            boxes = [sizes.upright(box, header) for box in boxes]
        self._samples.append((split, self._sample(image, boxes)))

    def samples(self) -> dict[str, list[Sample]]:
        """The usable images of each split. Call this after the last `add`."""
        mismatches = [mismatch for _, mismatch in self._mismatched.values()]
        frames = sizes.choose_frames(mismatches, any(sample for _, sample in self._samples))
        for (index, (image, mismatch)), frame in zip(self._mismatched.items(), frames, strict=True):
            self._samples[index] = image.split, self._resized_sample(image, mismatch, frame)
        self._mismatched.clear()
        splits = {name: [sample for split, sample in self._samples if sample and split == name] for name in SPLITS}
        return {name: samples for name, samples in splits.items() if samples}

    def finish(self, source: Path, layout: str, left_out: dict[Path, FileError]) -> Dataset:
        splits, ledger = self.samples(), self.ledger
        if not any(len(sample.boxes) for samples in splits.values() for sample in samples):
            problems, count = ledger.losses or ledger.problems, sum(map(len, splits.values()))
            empty = f": no box is in its {counted(count, 'readable image')}" if count else ""
            first = f"; {counted(len(ledger.problems), 'problem')}, first {problems[0]}" if problems else ""
            raise FileError(source, f"has no usable labels{empty}{first}")
        if len(self._numbers) > MAX_CLASSES:
            raise FileError(source, f"has more than the limit of {MAX_CLASSES} classes")
        if "val" in splits and {s.path for s in splits["val"]} == {s.path for s in splits.get("train", [])}:
            del splits["val"]  # a common way to say that there is no validation split

        declared = {name for names in self._class_lists for name in names}
        others = [name for name in self.names if name not in declared]
        others.sort(key=lambda name: name.zfill(9) if name.isdigit() else name)
        spellings = first_spellings([*self._class_lists, others])
        seen: dict[str, str] = {}
        for name in others:  # typed by hand for each box, so this is likely a slip
            if seen.setdefault(folded(name), name) != name:
                cause = f"{seen[folded(name)]} and {name} differ only in case, and are two classes"
                ledger.report(source, cause, repaired=True)
        dataset = Dataset(self.names, splits, layout, ledger.problems, self._category_ids, left_out)
        return dataset.renamed(list(dict.fromkeys(spellings.values())), spellings)

    def _resized_sample(self, image: _Image, mismatch: sizes.Mismatch, frame: sizes.Frame | None) -> Sample | None:
        entry, boxes = image.entry, list(mismatch.boxes)
        (width, height), (stated_width, stated_height) = mismatch.actual, mismatch.stated
        cause = f"states a size of {stated_width:g}x{stated_height:g}, but {entry.image.name} is {width}x{height}"
        if frame is None:
            self._leave_out(entry, entry.file or entry.image, f"{cause}, and the boxes could refer to either")
            return None
        self._repaired(entry, f"{cause}; the boxes are {'scaled to fit' if frame == 'stated' else 'used as written'}")
        if frame == "stated":
            boxes = _scaled(boxes, (width / stated_width, height / stated_height))
            for row in image.labels.rows:
                row.area = None
        return self._sample(image, boxes)

    def _sample(self, image: _Image, written: list[Box]) -> Sample | None:
        """Check and clip the boxes, which are in the image's pixels."""
        entry, split, labels, (width, height, *_) = image
        file, rejected, rows, boxes = entry.file or entry.image, list(labels.rejected), [], []
        # VOC's pixels count from 1, but many tools write 0, so one pixel too far is no fault there.
        slack = 1e-3 * min(width, height) if labels.fractions else 1
        for row, box in zip(labels.rows, written, strict=True):
            left, top, right, bottom = box
            if not (0 <= left < right <= width and 0 <= top < bottom <= height and (right > 2 or bottom > 2)):
                if cause := _fault(box, width, height, labels.fractions):
                    rejected.append((f"{cause}, and is left out", row.place))
                    continue
                if max(-left, -top, right - width, bottom - height) > slack:
                    self.ledger.report(file, "the box reaches past the image, and is clipped to it", row.place, True)
                box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
            rows.append(row)
            boxes.append(box)
        for cause, place in rejected:
            self.ledger.report(file, cause, place)
        if rejected and not rows:  # as a background, the image would teach that its objects are not there
            self._leave_out(entry, file, f"has no usable box for {entry.image.name}")
            return None

        self.ledger.use(entry.image, entry.file)
        if labels.category_ids is not None:
            self._category_ids.setdefault(split, dict(labels.category_ids))
        areas = [row.area or (box[2] - box[0]) * (box[3] - box[1]) for row, box in zip(rows, boxes, strict=True)]
        return Sample(
            entry.image,
            width,
            height,
            np.array(boxes, float).reshape(-1, 4),
            labels=np.array([self._number(row.name) for row in rows], int),
            difficult=np.array([row.difficult or row.crowd for row in rows], bool),
            crowd=np.array([row.crowd for row in rows], bool),
            areas=np.array(areas, float),
            id=labels.id,
        )

    def _leave_out(self, entry: Entry, file: Path | str, cause: str, line: int | None = None) -> None:
        self.ledger.leave_out(FileError(file, f"{cause}; the image is left out", line), entry.image, entry.file)

    def _repaired(self, entry: Entry, cause: str) -> None:
        self.ledger.report(entry.file or entry.image, cause, repaired=True)

    def _number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))


def _scaled(boxes: list[Box], factors: Size) -> list[Box]:
    x, y = factors
    return [(left * x, top * y, right * x, bottom * y) for left, top, right, bottom in boxes]


def _fault(box: Box, width: int, height: int, from_fractions: bool) -> str | None:
    left, top, right, bottom = box
    if not math.isfinite(sum(box)):
        return "the box has a coordinate that is not a finite number"
    if right <= left or bottom <= top:
        return "the box has no area"
    if right <= 0 or bottom <= 0 or left >= width or top >= height:
        return "the box lies outside the image"
    if not from_fractions and max(right, bottom) <= 2 and any(value % 1 for value in box):
        return "the box seems to be in fractions of the image instead of pixels"
    return None
