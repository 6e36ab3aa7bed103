"""COCO JSON: one file for each split."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec

from yolov1.core.errors import FileError
from yolov1.core.files import read_text
from yolov1.core.names import clean_name, folded
from yolov1.datasets.builder import Builder, Row
from yolov1.datasets.paths import is_picture, split_named, split_of

MAX_JSON_BYTES = 2 << 30


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    """Masks, which are most of a file, are skipped without being built."""

    image_id: int | str
    category_id: int | str
    id: int | str | None = None
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: bool | int | None = 0


class _Category(msgspec.Struct, gc=False):
    id: int | str
    name: str | int
    supercategory: str | None = None


class CocoFile(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


def parse_coco(path: Path) -> CocoFile:
    try:
        return msgspec.json.decode(read_text(path, MAX_JSON_BYTES), type=CocoFile, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FileError(path, f"is not a COCO annotation file: {error}") from None


def read_coco(root: Path, annotation_files: Sequence[Path], files: Sequence[Path], builder: Builder) -> None:
    pictures = defaultdict(list)
    for picture in filter(is_picture, files):
        pictures[folded(picture.name)].append(picture)
    splits = {path: split_named(path.stem) or split_of(path.parent, root) for path in annotation_files}
    for path in sorted(annotation_files, key=lambda path: splits[path] != "train"):
        coco, split = parse_coco(path), splits[path]
        names = _class_names(coco)
        builder.declare(names.values())
        builder.dataset.category_ids[split] = {name: number for number, name in names.items()}
        annotations = defaultdict(list)
        for annotation in coco.annotations:
            annotations[str(annotation.image_id)].append(annotation)
        for image in coco.images:
            rows = _rows(path, annotations.pop(str(image.id), []), names, builder)
            name = image.file_name.replace("\\", "/")
            if found := _find(name, path.parent, pictures.get(folded(name.rpartition("/")[2]), []), split, root):
                size = (image.width or 0, image.height or 0)
                builder.add(found, split, path, rows, stated_size=size, picture_id=image.id)
            else:
                builder.report(path, f"names {name[:200]}, which is missing or is in several folders")
        for image_id, lost in annotations.items():
            builder.report(path, f"{len(lost)} annotations are for image {image_id[:40]}, which is not listed")


def _class_names(coco: CocoFile) -> dict[int | str, str]:
    """Names by id, less unused parent categories such as Roboflow's number 0."""
    used = {str(annotation.category_id) for annotation in coco.annotations}
    parents = {category.supercategory for category in coco.categories if category.supercategory != category.name}
    kept = [category for category in coco.categories if str(category.id) in used or category.name not in parents]
    return {category.id: clean_name(category.name) for category in sorted(kept, key=lambda c: str(c.id).zfill(20))}


def _rows(path: Path, annotations: list[_Annotation], names: dict[int | str, str], builder: Builder) -> list[Row]:
    rows = []
    for annotation in annotations:
        place, category = f"annotation {annotation.id}", annotation.category_id
        name = names.get(category) or next((n for key, n in names.items() if str(key) == str(category)), None)
        if name is None:
            builder.report(path, f"category {category} is not listed; the box is left out", place)
        elif len(annotation.bbox or ()) != 4:
            builder.report(path, "`bbox` must be four numbers; the box is left out", place)
        else:
            x, y, width, height = annotation.bbox or ()
            box = (x, y, x + width, y + height)
            rows.append(Row(name, box, place, crowd=bool(annotation.iscrowd), area=annotation.area))
    return rows


def _find(name: str, beside: Path, namesakes: list[Path], split: str, root: Path) -> Path | None:
    """A picture by its path from the JSON file, or else the one file of that name that fits best."""
    if os.path.isfile(beside / name):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        return beside / name
    if len(namesakes) > 1:
        namesakes = [path for path in namesakes if path.as_posix().endswith(f"/{name}")] or namesakes
    if len(namesakes) > 1:
        namesakes = [path for path in namesakes if split_of(path.parent, root) == split]
    return namesakes[0] if len(namesakes) == 1 else None
