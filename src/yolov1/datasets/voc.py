"""PASCAL VOC: an XML file for each picture, and perhaps lists in ImageSets/Main."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from yolov1.core.errors import FileError
from yolov1.core.files import read_bytes, read_lines
from yolov1.core.names import clean_name, folded
from yolov1.datasets.builder import Builder, Row
from yolov1.datasets.paths import is_picture, pair_up, split_of

MAX_XML_BYTES = 16 << 20
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Later lists win, so a picture that any test list names is never trained on.
_LISTS = {"trainval": "train", "train": "train", "val": "val", "valid": "val", "test": "test"}


def read_voc(root: Path, files: Sequence[Path], builder: Builder) -> None:
    """Read one year, a VOCdevkit of several, or plain folders of pictures and XML."""
    pictures = [file for file in files if is_picture(file) and not file.parent.name.startswith("Segmentation")]
    pairs = pair_up(pictures, (file for file in files if file.suffix.lower() == ".xml"), ".xml", builder)
    years: dict[Path, dict[str, Path]] = {}
    for file in files:
        if file.suffix.lower() == ".txt" and file.stem.lower() in _LISTS:
            folders = [name.lower() for name in file.parts[-3:-1]]
            if folders == ["imagesets", "main"] or folders[-1:] == ["imagesets"]:
                years.setdefault(file.parents[1 + (folders[-1] == "main")], {})[file.stem.lower()] = file

    splits = {} if years else {picture: split_of(picture.parent, root) for picture in pairs}
    for year, lists in years.items():
        splits |= _listed({p.stem: p for p in pairs if p.is_relative_to(year)}, lists, builder)
    if unlisted := sum(1 for picture, xml in pairs.items() if xml and picture not in splits):
        builder.report(root, f"{unlisted} labelled pictures are in no list of ImageSets, and are left out")
    for picture, split in splits.items():
        xml = pairs[picture]
        try:
            rows, size = read_xml(xml, builder) if xml else ([], None)
        except FileError as error:
            builder.report(Path(error.file), f"{error.cause}; its picture is left out", error.line)
        else:
            builder.add(picture, split, xml, rows, stated_size=size)


def _listed(pictures: dict[str, Path], lists: dict[str, Path], builder: Builder) -> dict[Path, str]:
    splits, pictures = {}, {folded(stem): path for stem, path in pictures.items()} | pictures
    for name in filter(lists.__contains__, _LISTS):
        for number, line in read_lines(lists[name]):
            last = Path(line.replace("\\", "/"))
            forms = (last.name, last.stem)
            if picture := next(filter(None, map(pictures.get, (*forms, *map(folded, forms)))), None):
                splits[picture] = _LISTS[name]
            else:
                builder.report(lists[name], f"names {line[:100]}, which has no picture", number)
    return splits


def read_xml(path: Path, builder: Builder) -> tuple[list[Row], tuple[float, float] | None]:
    """The objects of one file (not their parts), and the picture's size as the file states it."""
    data = read_bytes(path, MAX_XML_BYTES).lstrip()
    try:
        annotation = ElementTree.fromstring(data)  # expat refuses entity bombs and never fetches external entities
    except ElementTree.ParseError as error:
        raise FileError(path, f"is not well-formed XML: {error}", error.position[0]) from None
    except (ValueError, LookupError) as error:
        raise FileError(path, f"is in an encoding that cannot be read ({error}); save it as UTF-8") from None
    if annotation.tag.lower() != "annotation":
        raise FileError(path, f"is not a VOC annotation: its root is <{annotation.tag[:40]}>")

    rows, line = [], 1
    before = iter(re.split(rb"<object[\s>/]", data))
    for element in annotation.findall("object"):
        line += next(before, b"").count(b"\n")
        name = clean_name(element.findtext("name") or "")
        try:
            left, top, right, bottom = (float(element.findtext(f"bndbox/{corner}") or "") for corner in _CORNERS)
        except ValueError:
            builder.report(path, "the object needs numbers for xmin, ymin, xmax and ymax, and is left out", line)
            continue
        if not name:
            builder.report(path, "the object has no name, and is left out", line)
            continue
        # VOC counts pixels from 1 and includes both ends. Equal ends come from a stray click: that box has no area.
        box = (left - (right > left), top - (bottom > top), right, bottom)
        rows.append(Row(name, box, line, (element.findtext("difficult") or "").strip().lower() in ("1", "true")))
    try:
        return rows, (float(annotation.findtext("size/width") or ""), float(annotation.findtext("size/height") or ""))
    except ValueError:
        return rows, None
