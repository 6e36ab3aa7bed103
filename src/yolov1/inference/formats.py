"""Detections as the rows and text of other tools' formats."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any
from xml.etree import ElementTree

from yolov1.core.boxes import to_centre_size, to_corner_size
from yolov1.core.detections import Detections

CSV_HEADER = ("source", "frame", "time", "label", "score", "x1", "y1", "x2", "y2")
_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def csv_rows(found: Detections) -> Iterator[list[object]]:
    """The columns of `CSV_HEADER`, and then the track's id if there is one."""
    line = found.to_dict()
    where = (_inert(found.source), line.get("frame"), line.get("time"))
    for one in line["detections"]:
        yield [*where, _inert(one["label"]), one["score"], *one["box"], *_track(one).values()]


def _track(detection: Mapping[str, Any]) -> dict[str, int]:
    return {"track_id": detection["track_id"]} if "track_id" in detection else {}


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text


def coco_results(
    found: Detections, image_id: int | str, category_ids: Mapping[str, int | str]
) -> Iterator[dict[str, Any]]:
    """COCO's result objects, with both names added. Classes that have no id are left out."""
    boxes = to_corner_size(found.boxes.astype(float)).round(2).tolist()
    for one, box in zip(found.to_dict()["detections"], boxes, strict=True):
        if (name := one["label"]) in category_ids:
            ids = {"image_id": image_id, "category_id": category_ids[name]}
            names = {"file_name": found.source, "category_name": name}
            yield ids | {"bbox": box, "score": one["score"]} | names | _track(one)


def mot_text(found: Detections, frame: int) -> str:
    """A tracked frame's lines for MOTChallenge, which counts both frames and pixels from 1. `frame` counts from 0."""
    assert found.track_id is not None
    rows = zip(found.track_id.tolist(), to_corner_size(found.boxes).tolist(), found.scores.tolist(), strict=True)
    return "".join(
        f"{frame + 1},{track},{left + 1:.2f},{top + 1:.2f},{width:.2f},{height:.2f},{score:.5f},-1,-1,-1\n"
        for track, (left, top, width, height), score in rows
    )


def yolo_text(found: Detections) -> str:
    boxes = to_centre_size(found.boxes / ([found.width, found.height] * 2))
    return "".join(
        f"{label} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for label, (x, y, w, h) in zip(found.labels, boxes, strict=True)
    )


def voc_xml(found: Detections) -> str:
    """VOC's annotation, in its whole pixels counted from 1, with each object's score added."""

    def add(parent: ElementTree.Element, **children: object) -> ElementTree.Element:
        for tag, value in children.items():
            ElementTree.SubElement(parent, tag).text = _NOT_XML.sub("?", str(value))
        return parent

    root = add(ElementTree.Element("annotation"), filename=PurePath(found.source).name)
    add(ElementTree.SubElement(root, "size"), width=found.width, height=found.height, depth=3)
    for name, score, box in zip(found.names, found.scores, found.boxes.round().astype(int).tolist(), strict=True):
        element = add(ElementTree.SubElement(root, "object"), name=name, difficult=0, score=f"{score:.5f}")
        left, top = box[0] + 1, box[1] + 1
        corners = {"xmin": left, "ymin": top, "xmax": max(left, box[2]), "ymax": max(top, box[3])}
        add(ElementTree.SubElement(element, "bndbox"), **corners)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"
