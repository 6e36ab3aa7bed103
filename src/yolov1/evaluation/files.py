"""Reading a file of detections: JSON Lines as `detect` writes them, or COCO results."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
import numpy as np

from yolov1.core.detections import Detections
from yolov1.core.errors import FileError
from yolov1.core.names import clean_name
from yolov1.datasets.coco import read_json
from yolov1.datasets.dataset import Dataset, Sample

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
    """Pictures in the file that are not in the split."""


def read_detections(path: Path, dataset: Dataset, split: str) -> Loaded:
    """Detections for a split. Pictures match by COCO id, or by the longest common ending of their paths."""
    if path.is_dir():
        path = next(filter(Path.exists, [path / "detections.jsonl", path / "coco.json"]), path)
    samples, data = dataset.splits[split], read_json(path)
    find = _Finder(samples, path)
    entries = (
        _from_coco(path, data, dataset, split, find) if data.lstrip()[:1] == b"[" else _from_lines(path, data, find)
    )
    rows: dict[int | str, list[_Found]] = defaultdict(list)
    for picture, detections in entries:
        rows[picture] += detections
    strangers = [picture for picture in rows if isinstance(picture, str)]
    if strangers and len(strangers) == len(rows):
        raise FileError(path, f"names no picture of the {split} split; its first is {strangers[0]}")
    numbers: dict[str, int] = {}
    labels = [[numbers.setdefault(one.label, len(numbers)) for one in rows[index]] for index in range(len(samples))]
    classes, found = tuple(map(clean_name, numbers)), []
    for index, sample in enumerate(samples):
        boxes, scores = (
            np.array([one.box for one in rows[index]]).reshape(-1, 4),
            np.array([one.score for one in rows[index]]),
        )
        if not math.isfinite(boxes.sum() + scores.sum()) or (boxes[:, 2:] < boxes[:, :2]).any():
            raise FileError(path, f"has a box for {sample.path.name} that is not finite or has a negative size")
        found.append(
            Detections(
                boxes, scores, np.array(labels[index], int), classes, sample.width, sample.height, str(sample.path)
            )
        )
    return Loaded(found, len(strangers))


class _Finder:
    """A picture's position among the samples, or its name if it is not one of them."""

    def __init__(self, samples: Sequence[Sample], file: Path) -> None:
        self._samples, self._file = samples, file
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        for index, sample in enumerate(samples):
            self._by_stem[_stem(sample.path.stem)].append(index)
        self._answers: dict[str, int | str] = {}

    def __call__(self, name: str) -> int | str:
        if name not in self._answers:
            self._answers[name] = self._search(name)
        return self._answers[name]

    def _search(self, name: str) -> int | str:
        path = PurePosixPath(name.replace("\\", "/"))
        namesakes = self._by_stem.get(_stem(path.name)) or self._by_stem.get(_stem(path.stem), [])
        for length in range(1, len(path.parts) + 1):
            if len(namesakes) > 1:
                namesakes = [
                    i for i in namesakes if self._samples[i].path.absolute().parts[-length:] == path.parts[-length:]
                ] or namesakes
        if len(namesakes) > 1:
            raise FileError(self._file, f"{name} could be any of {len(namesakes)} pictures; give its folder too")
        return namesakes[0] if namesakes else name


def _stem(stem: str) -> str:
    return stem.lstrip("0") if stem.isdecimal() else stem  # COCO results hold 000123.jpg as 123


def _from_lines(path: Path, data: bytes, find: _Finder) -> Iterator[tuple[int | str, list[_Found]]]:
    decoder = msgspec.json.Decoder(_Line, strict=False)
    for number, text in enumerate(data.splitlines(), 1):
        try:
            if text.strip():
                line = decoder.decode(text)
                yield find(line.source), line.detections
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise FileError(path, f"is not a line of `yolov1 detect --json` in UTF-8: {error}", number) from None


def _from_coco(
    path: Path, data: bytes, dataset: Dataset, split: str, find: _Finder
) -> Iterator[tuple[int | str, list[_Found]]]:
    try:
        results = msgspec.json.decode(data, type=list[_CocoResult], strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FileError(path, f"is not a COCO results file in UTF-8: {error}") from None
    by_id = {str(sample.id): index for index, sample in enumerate(dataset.splits[split]) if sample.id is not None}
    ids = dataset.category_ids.get(split) or _numbering(path, results, dataset.names)
    names = {str(number): name for name, number in ids.items()}
    for result in results:
        name = result.category_name or names.get(str(result.category_id))
        if name is None:
            raise FileError(path, f"has category {result.category_id}, which the dataset does not")
        image = str(result.image_id)
        x, y, width, height = result.bbox
        picture = by_id.get(image, image) if by_id and not result.file_name else find(result.file_name or image)
        yield picture, [_Found(name, result.score, (x, y, x + width, y + height))]


def _numbering(path: Path, results: list[_CocoResult], names: tuple[str, ...]) -> dict[str, int | str]:
    """Ids for a dataset that has none: its classes in order, from 0 or from 1 as the results show."""
    used = {str(result.category_id) for result in results if not result.category_name}
    if used and not used & {"0", str(len(names))}:
        raise FileError(path, "does not show whether its category ids count from 0 or from 1; add `category_name`")
    return {name: number for number, name in enumerate(names, 0 if "0" in used else 1)}
