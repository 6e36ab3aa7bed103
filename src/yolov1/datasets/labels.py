"""What every format's reader returns: labels as the file gives them, before they are checked against the image."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from yolov1.datasets.ledger import Place

Box = tuple[float, float, float, float]
Size = tuple[float, float]
READ_AS_FRACTIONS = "its coordinates are all between 0 and 1, so they are read as fractions of the image"


class Row(Struct, gc=False):
    """One object. Its box is (left, top, right, bottom)."""

    name: str
    box: Box
    place: Place
    difficult: bool = False
    crowd: bool = False
    area: float | None = None


@dataclass(slots=True)
class Labels:
    """The labels of one image."""

    rows: list[Row] = field(default_factory=list)
    rejected: list[tuple[str, Place]] = field(default_factory=list)
    """For each object that could not be read, the cause and the place."""
    fractions: bool = False
    """Whether the boxes are in fractions of the image, rather than in pixels."""
    size: Size | None = None
    """The width and height that the file states for the image."""
    repair: str | None = None
    id: int | str | None = None
    category_ids: Mapping[str, int | str] | None = None


class Entry(NamedTuple):
    """An image and its label file, which is read only if the image is used."""

    image: Path
    file: Path | None
    read: Callable[[], Labels] = Labels
    subset: tuple[str, ...] = ()
    """The names that the annotation file gives to this part of the dataset."""


class Record(NamedTuple):
    """An image as an annotation file for many images names it."""

    name: str
    read: Callable[[], Labels]
    subset: str = ""
    place: Place = None


class Annotations(NamedTuple):
    """The contents of one COCO, CVAT or CSV file."""

    records: list[Record]
    classes: Sequence[str] = ()
    problems: Sequence[tuple[str, Place]] = ()


def are_fractions(boxes: Iterable[Sequence[float]]) -> bool:
    """Whether boxes that should be in pixels all lie within the first pixel."""
    fractional = False
    for box in boxes:
        if not all(-0.01 <= value <= 1.01 for value in box):
            return False
        fractional = fractional or any(value % 1 for value in box)
    return fractional


def enclosing(xs: Sequence[float], ys: Sequence[float]) -> Box:
    """The bounding box of some points. It is not finite if any point is not."""
    return (min(xs), min(ys), max(xs), max(ys)) if math.isfinite(sum(xs) + sum(ys)) else (math.nan,) * 4


def join_parts(shapes: Iterable[tuple[Row, object]]) -> list[Row]:
    """Give one box to the outlines that share a class and a group. They are the visible parts of one object."""
    objects: dict[object, Row] = {}
    for index, (row, group) in enumerate(shapes):
        key = index if group is None else (row.name, group)
        if first := objects.get(key):
            corners = first.box + row.box
            first.box = enclosing(corners[::2], corners[1::2])
        else:
            objects[key] = row
    return list(objects.values())


def stated_size(width: object, height: object) -> Size | None:
    """Tools that do not know an image's size write 0 or nothing."""
    try:
        size = float(width), float(height)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        return None
    return size if 0 < size[0] < math.inf and 0 < size[1] < math.inf else None


def is_true(value: object) -> bool:
    return bool(value) and str(value).strip().lower() in ("1", "1.0", "true")
