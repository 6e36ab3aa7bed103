"""The ground truth of the image that is explained."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from lxml import etree

from yolov1.core.errors import FileError
from yolov1.core.files import read_bytes
from yolov1.core.names import class_numbers, folded
from yolov1.datasets.dataset import Sample
from yolov1.datasets.formats import format_of
from yolov1.datasets.single import sample_of
from yolov1.media.images import SUFFIXES


def read_labels(image: Path, labels: Path, model_names: tuple[str, ...]) -> Sample:
    """An image's objects, from its label file or its dataset, with their classes numbered as the model's are."""
    if labels.suffix.lower() in (".xml", ".txt", ".json") and (other := _other_image(image, labels)):
        raise FileError(labels, f"labels {other}, not {image.name}")
    sample, names = sample_of(image, labels, model_names)
    numbers = class_numbers(names, model_names)[sample.labels]
    unknown = (numbers < 0) & ~sample.difficult
    if unknown.any():
        raise FileError(labels, f"has {names[sample.labels[unknown][0]]}, which is not one of the model's classes")
    return replace(sample, labels=numbers)


def _other_image(image: Path, labels: Path) -> str | None:
    """The image that a label file belongs to, if there is a sign that it is not this one.

    A file that is named after the image belongs to it, as in a dataset, where a stale <filename> is common.
    """
    if folded(labels.stem) in (folded(image.stem), folded(image.name)):
        return None
    if (stated := PureWindowsPath(_stated_image(labels).strip())).name:
        return None if folded(image.stem) in (folded(stated.stem), folded(stated.name)) else stated.name
    folders = (image.parent, labels.parent, labels.parent.parent / "images", labels.parent.parent / "JPEGImages")
    endings = ("", *SUFFIXES, *map(str.upper, SUFFIXES))
    namesakes = (folder / (labels.stem + ending) for folder in folders for ending in endings)
    return next((path.name for path in namesakes if path.suffix.lower() in SUFFIXES and path.is_file()), None)


def _stated_image(labels: Path) -> str:
    """The image that a VOC or LabelMe file names. A damaged file names none, and its reader reports the damage."""
    with suppress(etree.XMLSyntaxError, ValueError, AttributeError):
        if format_of(labels) == "LabelMe":
            return str(json.loads(read_bytes(labels)).get("imagePath") or "")
        if labels.suffix.lower() == ".xml":
            parser = etree.XMLParser(recover=True, resolve_entities=False)
            return etree.fromstring(read_bytes(labels).lstrip(), parser).findtext("filename") or ""
    return ""
