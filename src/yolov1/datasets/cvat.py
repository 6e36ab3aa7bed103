"""CVAT's own format: one XML file for many images, or for the frames of a video."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from yolov1.core.errors import FileError
from yolov1.core.files import MAX_TEXT_BYTES
from yolov1.core.names import clean_name
from yolov1.datasets.labels import (
    Annotations,
    Box,
    Labels,
    Record,
    Row,
    Size,
    enclosing,
    is_true,
    join_parts,
    stated_size,
)
from yolov1.datasets.xmlfile import parse_xml

if TYPE_CHECKING:
    from lxml.etree import _Element

_OUTLINES = ("polygon", "mask")
_WITH_AREA = (*_OUTLINES, "box", "ellipse")
_LABELS_WITHOUT_AREA = ("tag", "points", "polyline", "skeleton", "cuboid")


def read_cvat(path: Path) -> Annotations:
    root = parse_xml(path, MAX_TEXT_BYTES)
    if root.tag != "annotations":
        raise FileError(path, f"is not a CVAT annotation file: its root is <{str(root.tag)[:40]}>")
    classes = [
        clean_name(label.findtext("name") or "")
        for label in root.iterfind("meta/*/labels/label")
        if label.findtext("type") not in _LABELS_WITHOUT_AREA and not label.findtext("parent")
    ]
    subset, records = root.findtext("meta/*/subset") or "", []
    for image in root.iterchildren("image"):
        read = partial(_labels, image, stated_size(image.get("width"), image.get("height")))
        records.append(Record(image.get("name", ""), read, image.get("subset", subset), image.sourceline))
    if not records and root.find("track") is not None:
        records = list(_frames(path, root, subset))
    return Annotations(records, list(filter(None, classes)))


def _frames(path: Path, root: _Element, subset: str) -> Iterator[Record]:
    """In "CVAT for video", a track has a shape for each frame in which it is seen, and frames have only numbers."""
    if root.find("meta/project") is not None:
        raise FileError(path, 'is a project in "CVAT for video" format; export it as "CVAT for images 1.1"')
    size = stated_size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    frames: dict[str, list[_Element]] = defaultdict(list)
    for shape in root.iterfind("track/*[@frame]"):
        frames[shape.get("frame", "").zfill(6)] += [] if shape.get("outside") == "1" else [shape]
    for frame, shapes in sorted(frames.items()):
        yield Record(f"frame_{frame}", partial(_labels, shapes, size), subset)


def _labels(elements: Iterable[_Element], size: Size | None) -> Labels:
    labels, shapes = Labels(size=size), []
    for shape in elements:
        kind, line, track = str(shape.tag), shape.sourceline, shape.getparent()
        name = clean_name(shape.get("label") or (track is not None and track.get("label")) or "")
        if kind == "tag":  # it describes the whole image
            continue
        if kind not in _WITH_AREA:
            labels.rejected.append((f"its {kind[:40]} shapes are not boxes, and are left out", None))
        elif not name:
            labels.rejected.append((f"the {kind} has no label, and is left out", line))
        else:
            difficult = any(child.get("name") == "difficult" and is_true(child.text) for child in shape)
            group = shape.get("group_id", "0")
            try:
                row = Row(name, _box(kind, shape), line, difficult)
                shapes.append((row, group if kind in _OUTLINES and group != "0" else None))
            except ValueError:
                labels.rejected.append((f"the {kind} needs numbers for its coordinates, and is left out", line))
    labels.rows = join_parts(shapes)
    return labels


def _box(kind: str, shape: _Element) -> Box:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.get(key, "")) for key in keys]

    if kind == "polygon":
        points = [(float(x), float(y)) for x, y in (point.split(",") for point in shape.get("points", "").split(";"))]
        return enclosing(*zip(*points, strict=True))
    if kind == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    angle = math.radians(float(shape.get("rotation") or 0))  # about the shape's centre
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if kind == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        dx, dy = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    else:
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        if not angle:
            return left, top, right, bottom
        x, y, rx, ry = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
        dx, dy = rx * cos + ry * sin, rx * sin + ry * cos
    return x - dx, y - dy, x + dx, y + dy
