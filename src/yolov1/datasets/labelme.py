"""LabelMe and X-AnyLabeling: a JSON file for each image."""

import math
from pathlib import Path
from typing import Any

import msgspec

from yolov1.core.errors import FileError
from yolov1.core.files import read_text
from yolov1.core.names import clean_name
from yolov1.datasets.labels import Box, Labels, Row, enclosing, is_true, join_parts, stated_size

_OUTLINES = ("polygon", "mask")
_WITH_AREA = (*_OUTLINES, "rectangle", "circle", "oriented_rectangle", "rotation", "quadrilateral", "cuboid")
_NOT_CLASSES = ("__ignore__", "_background_")


class _Shape(msgspec.Struct):
    label: str | int | None = None
    points: Any = None
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: Any = False


class _File(msgspec.Struct, rename="camel"):
    """`imageData`, a copy of the image that is most of the file, is skipped without being built."""

    shapes: list[_Shape]
    image_width: Any = None
    image_height: Any = None


def read_labelme(path: Path) -> Labels:
    """Every shape that has an area becomes its bounding box."""
    try:
        file = msgspec.json.decode(read_text(path), type=_File, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FileError(path, f"is not a LabelMe file: {error}") from None
    labels, shapes = Labels(size=stated_size(file.image_width, file.image_height)), []
    for number, shape in enumerate(file.shapes, 1):
        kind, place = (shape.shape_type or "polygon").strip().lower(), f"shape {number}"
        name = "" if shape.label is None else clean_name(shape.label)
        if kind not in _WITH_AREA:
            labels.rejected.append((f"its {kind[:40]} shapes are not boxes, and are left out", None))
        elif not name or name in _NOT_CLASSES:
            labels.rejected.append((f"the label '{name}' is not a class; the shape is left out", place))
        else:
            try:
                row = Row(name, _box(kind, shape.points), place, is_true(shape.difficult))
                shapes.append((row, shape.group_id if kind in _OUTLINES else None))
            except TypeError, ValueError, OverflowError:
                labels.rejected.append((f"`points` does not describe a {kind}; the shape is left out", place))
    labels.rows = join_parts(shapes)
    return labels


def _box(kind: str, points: Any) -> Box:
    """A rectangle has two opposite corners in any order, or four. A circle has its centre and a point on its edge."""
    points = [(float(x), float(y)) for x, y in points]
    if kind == "circle":
        (x, y), edge = points
        radius = math.dist((x, y), edge)
        return x - radius, y - radius, x + radius, y + radius
    left, top, right, bottom = enclosing(*zip(*points, strict=True))
    last_pixel = kind == "mask"  # a mask's corners are its first and last pixels
    return left, top, right + last_pixel, bottom + last_pixel
