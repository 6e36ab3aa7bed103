"""COCO JSON: one file for each split."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from yolov1.core.errors import FileError
from yolov1.core.files import read_text
from yolov1.core.names import clean_name
from yolov1.datasets.labels import (
    READ_AS_FRACTIONS,
    Annotations,
    Box,
    Labels,
    Record,
    Row,
    are_fractions,
    is_true,
    stated_size,
)
from yolov1.datasets.ledger import Place

MAX_JSON_BYTES = 2 << 30


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    width: Any = None
    height: Any = None


class _Annotation(msgspec.Struct, gc=False):
    """The types are loose, so that one bad value costs one box. Masks are skipped without being built."""

    image_id: int | str | None = None
    category_id: int | str | None = None
    id: Any = None
    bbox: tuple[Any, ...] | dict[str, Any] | str | float | None = None
    area: Any = None
    iscrowd: Any = 0


class _Category(msgspec.Struct, gc=False):
    id: int | str
    name: str | int
    supercategory: Any = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] | None = None


def read_coco(path: Path) -> Annotations:
    try:
        coco = msgspec.json.decode(read_text(path, MAX_JSON_BYTES), type=_File, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FileError(path, f"is not a COCO annotation file: {error}") from None
    annotations, categories = coco.annotations or [], _used_categories(coco)
    shared_categories = _shared_ids((category.id, clean_name(category.name)) for category in categories)
    shared_images = _shared_ids((image.id, image.file_name) for image in coco.images)
    categories = [category for category in categories if str(category.id) not in shared_categories]
    categories = [category for category in categories if clean_name(category.name)]
    names = {str(category.id): clean_name(category.name) for category in categories}
    ids = {clean_name(category.name): category.id for category in categories}
    fractions = are_fractions(filter(None, map(_corners, annotations)))
    by_image = defaultdict(list)
    for annotation in annotations:
        by_image[str(annotation.image_id)].append(annotation)

    def read(image: _Image) -> Labels:
        if sharing := shared_images.get(str(image.id)):
            raise FileError(path, f"gives id {image.id} to {sharing}, so the boxes of {image.file_name} are unknown")
        labels = Labels(size=stated_size(image.width, image.height), id=image.id, category_ids=ids)
        if fractions:
            labels.fractions, labels.repair = True, READ_AS_FRACTIONS
        for annotation in by_image.get(str(image.id), ()):
            place, category = f"annotation {annotation.id}", str(annotation.category_id)
            if category in shared_categories:
                cause = f"gives category id {category} to {shared_categories[category]}; their boxes are left out"
                labels.rejected.append((cause, None))
            elif category not in names:
                labels.rejected.append(
                    (f"category {category[:40]} is not listed with a name; the box is left out", place)
                )
            elif box := _corners(annotation):
                area = None if fractions else _area(annotation.area)
                labels.rows.append(Row(names[category], box, place, False, is_true(annotation.iscrowd), area))
            else:
                labels.rejected.append(("`bbox` must be four numbers; the box is left out", place))
        return labels

    images = {(str(image.id), image.file_name): image for image in coco.images}
    listed = {image_id for image_id, _ in images}
    problems: list[tuple[str, Place]] = [
        (f"{len(lost)} annotations are for image {image_id[:40]}, which is not listed", None)
        for image_id, lost in by_image.items()
        if image_id not in listed
    ]
    return Annotations([Record(image.file_name, partial(read, image)) for image in images.values()], [*ids], problems)


def _used_categories(coco: _File) -> list[_Category]:
    """The categories in the order of their ids, without unused parents such as Roboflow's number 0."""
    used = set(map(str, {annotation.category_id for annotation in coco.annotations or ()}))
    parents = {str(category.supercategory) for category in coco.categories if category.supercategory != category.name}
    kept = [category for category in coco.categories if str(category.id) in used or category.name not in parents]
    return sorted(kept, key=lambda category: str(category.id).zfill(20))


def _shared_ids(items: Iterable[tuple[int | str, str]]) -> dict[str, str]:
    """The ids that stand for more than one name, each with two of those names."""
    first: dict[str, str] = {}
    return {
        str(id): f"both {first[str(id)]} and {name}" for id, name in items if first.setdefault(str(id), name) != name
    }


def _corners(annotation: _Annotation) -> Box | None:
    try:
        x, y, width, height = annotation.bbox if isinstance(annotation.bbox, tuple) else ()
        x, y = float(x), float(y)
        return x, y, x + float(width), y + float(height)
    except TypeError, ValueError, OverflowError:
        return None


def _area(written: Any) -> float | None:
    try:
        return area if written and (area := float(written)) > 0 else None
    except TypeError, ValueError, OverflowError:
        return None
