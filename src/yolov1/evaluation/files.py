"""Reading a file of detections: JSON Lines as `detect` writes them, or COCO results."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
import numpy as np

from yolov1.core.detections import Detections
from yolov1.core.errors import FileError
from yolov1.core.files import read_text
from yolov1.core.names import clean_name
from yolov1.datasets.coco import MAX_JSON_BYTES
from yolov1.datasets.dataset import Dataset

Entries = Iterator[tuple[int | str, list["_Found"]]]
"""Detections, each lot with its sample's position or else its image's name."""
Box = tuple[float, float, float, float]


class _Found(msgspec.Struct, gc=False):
    label: str
    score: float
    box: Box


class _Line(msgspec.Struct):
    source: str
    detections: list[_Found]


class _CocoResult(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: Box
    score: float
    file_name: str | None = None
    category_name: str | None = None


class Loaded(NamedTuple):
    found: list[Detections]
    """One for each sample, empty where the file has nothing."""
    strangers: int
    """Images in the file that are not in the split."""


def read_detections(path: Path, dataset: Dataset, split: str) -> Loaded:
    """Detections for a split. Images match by COCO id, or by the longest common ending of their paths."""
    if path.is_dir():
        path = next(filter(Path.exists, [path / "detections.jsonl", path / "coco.json"]), path)
    samples, text = dataset.splits[split], read_text(path, MAX_JSON_BYTES)
    if not text.strip():  # `detect` writes a line even for an image with no detections, so this is a failed run's file
        raise FileError(path, "is empty")
    rows: dict[int | str, list[_Found]] = defaultdict(list)
    entries = _from_coco(path, text, dataset, split) if re.match(r"\s*\[", text) else _from_lines(path, text)
    for image, detections in entries:
        rows[image] += detections
    for index, name in _names_by_sample(path, [key for key in rows if isinstance(key, str)], dataset, split).items():
        rows[index] += rows.pop(name)
    strangers = [image for image in rows if isinstance(image, str)]
    if strangers and len(strangers) == len(rows):
        raise FileError(path, f"names no image of the {split} split; its first is {strangers[0]}")
    numbers: dict[str, int] = {}
    labels = [[numbers.setdefault(one.label, len(numbers)) for one in rows[index]] for index in range(len(samples))]
    classes, found = tuple(map(clean_name, numbers)), []
    for index, sample in enumerate(samples):
        boxes = np.array([one.box for one in rows[index]]).reshape(-1, 4)
        scores, size = np.array([one.score for one in rows[index]]), (sample.width, sample.height)
        if not math.isfinite(boxes.sum() + scores.sum()) or (boxes[:, 2:] < boxes[:, :2]).any():
            raise FileError(path, f"has a box for {sample.path.name} that is not finite or has a negative size")
        found.append(Detections(boxes, scores, np.array(labels[index], int), classes, *size, str(sample.path)))
    return Loaded(found, len(strangers))


def _names_by_sample(file: Path, names: Sequence[str], dataset: Dataset, split: str) -> dict[int, str]:
    """Which of a file's names is each sample's. Namesakes in other splits and other folders are told apart."""
    positions = {sample.path: index for index, sample in enumerate(dataset.splits[split])}
    by_stem = defaultdict(list)
    for path in dict.fromkeys(sample.path for samples in dataset.splits.values() for sample in samples):
        by_stem[_stem(path.stem)].append((path, path.absolute().parts[::-1]))

    claims: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        given = PurePosixPath(name.replace("\\", "/"))
        namesakes = by_stem.get(_stem(given.name)) or by_stem.get(_stem(given.stem), [])
        shared = {
            path: sum(takewhile(bool, map(str.__eq__, parts, given.parts[::-1], strict=False)))
            for path, parts in namesakes
        }
        longest = max(shared.values(), default=0)
        fitting = [positions[path] for path, length in shared.items() if length == longest and path in positions]
        if len(fitting) > 1:
            raise FileError(file, f"{name} could be any of {len(fitting)} images; give its folder too")
        for index in fitting:
            claims[index].append((longest, name))
    for index, rivals in claims.items():
        rivals.sort(reverse=True)
        if len(rivals) > 1 and rivals[0][0] == rivals[1][0]:
            image = dataset.splits[split][index].path
            raise FileError(file, f"{rivals[0][1]} and {rivals[1][1]} could both be {image}")
    return {index: rivals[0][1] for index, rivals in claims.items()}


def _stem(stem: str) -> str:
    return stem.lstrip("0") if stem.isdecimal() else stem  # COCO results hold 000123.jpg as 123


def _decoded[T](text: str, kind: type[T]) -> T:
    # A file name that is not UTF-8 is written with lone surrogates, which only Python's own parser reads.
    if "\\udc" in text:
        return msgspec.convert(json.loads(text), kind, strict=False)
    return msgspec.json.decode(text, type=kind, strict=False)


def _from_lines(path: Path, text: str) -> Entries:
    for number, written in enumerate(re.split(r"\r\n?|\n", text), 1):
        try:
            if written.strip():
                line = _decoded(written, _Line)
                yield line.source, line.detections
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise FileError(path, f"is not a line of `yolov1 detect --json`: {error}", number) from None


def _from_coco(path: Path, text: str, dataset: Dataset, split: str) -> Entries:
    try:
        results = _decoded(text, list[_CocoResult])
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise FileError(path, f"is not a COCO results file: {error}") from None
    by_id = {str(sample.id): index for index, sample in enumerate(dataset.splits[split]) if sample.id is not None}
    ids = dataset.category_ids.get(split) or _numbering(path, results, dataset.names)
    names = {str(number): name for name, number in ids.items()}
    for result in results:
        name = result.category_name or names.get(str(result.category_id))
        if name is None:
            raise FileError(path, f"has category {result.category_id}, which the dataset does not")
        image = str(result.image_id)
        x, y, width, height = result.bbox
        key = by_id.get(image, f"image {image}") if by_id and not result.file_name else result.file_name or image
        yield key, [_Found(name, result.score, (x, y, x + width, y + height))]


def _numbering(path: Path, results: list[_CocoResult], names: tuple[str, ...]) -> dict[str, int | str]:
    """Ids for a dataset that has none: its classes in order, from 0 or from 1 as the results show."""
    used = {str(result.category_id) for result in results if not result.category_name}
    if used and not used & {"0", str(len(names))}:
        raise FileError(path, "does not show whether its category ids count from 0 or from 1; add `category_name`")
    return {name: number for number, name in enumerate(names, 0 if "0" in used else 1)}
