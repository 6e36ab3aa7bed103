"""A CSV file with a row for each box, as TensorFlow's tutorials and Roboflow write it."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from yolov1.core.errors import FileError
from yolov1.core.files import read_text
from yolov1.core.names import clean_name
from yolov1.datasets.labels import READ_AS_FRACTIONS, Annotations, Labels, Record, Row, are_fractions, stated_size
from yolov1.datasets.ledger import Place

_REQUIRED = {
    "filename": ("filename", "file", "image", "imagename", "imagepath", "filepath", "path", "imageid"),
    "class": ("class", "classname", "label", "labelname", "category"),
    "xmin": ("xmin", "x1"),
    "ymin": ("ymin", "y1"),
    "xmax": ("xmax", "x2"),
    "ymax": ("ymax", "y2"),
}
_OPTIONAL = {"width": ("imagewidth", "width"), "height": ("imageheight", "height"), "split": ("split", "subset", "set")}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: dict[str, int]
    length: int


def find_header(lines: Iterable[str]) -> Header | None:
    """The line that names the columns. A spreadsheet may have put a title above it, or semicolons in it."""
    for number, line in enumerate(islice(lines, 20), 1):
        for delimiter in ",;\t|":
            cells = [re.sub("[^a-z0-9]", "", cell.lower()) for cell in line.split(delimiter)]
            columns = {
                column: next(cells.index(name) for name in names if name in cells)
                for column, names in (_REQUIRED | _OPTIONAL).items()
                if any(name in cells for name in names)
            }
            if columns.keys() >= _REQUIRED.keys():
                return Header(number, delimiter, columns, len(cells))
    return None


def read_csv(path: Path) -> Annotations:
    text = io.StringIO(read_text(path), newline=None)
    if not (header := find_header(text)):
        raise FileError(path, f"needs a header that names these columns: {', '.join(_REQUIRED)}")
    images: dict[tuple[str, str], tuple[Labels, int]] = {}
    splits: dict[str, str] = {}
    problems: list[tuple[str, Place]] = []
    table = csv.reader(text, delimiter=header.delimiter, skipinitialspace=header.delimiter != "\t", strict=True)
    try:
        for cells in table:
            line, padded = header.line + table.line_num, cells + [""] * (header.length - len(cells))
            row = {column: padded[index].strip() for column, index in header.columns.items()}
            if not row["filename"]:
                problems += [("the row names no image, and is left out", line)] * any(row.values())
                continue
            too_long = any(map(str.strip, cells[header.length :]))
            if "split" in row and not too_long:
                splits[row["filename"]] = row["split"]
            if (key := (row["filename"], splits.get(row["filename"], ""))) not in images:
                images[key] = Labels(size=stated_size(row.get("width"), row.get("height"))), line
            _add_row(images[key][0], row, line, too_long, header.delimiter)
    except csv.Error as error:
        raise FileError(path, f"is not valid CSV: {error}", header.line + table.line_num) from None

    fractions = are_fractions(row.box for labels, _ in images.values() for row in labels.rows)
    records = []
    for (name, split), (labels, line) in images.items():
        if fractions:
            labels.fractions, labels.repair = True, READ_AS_FRACTIONS
        elif labels.rows and _is_size_of_first_box(labels):
            labels.size = None
        records.append(Record(name, lambda labels=labels: labels, split, line))  # type: ignore[misc]
    return Annotations(records, problems=problems)


def _add_row(labels: Labels, row: dict[str, str], line: int, too_long: bool, delimiter: str) -> None:
    name, corners = clean_name(row["class"]), [row[corner] for corner in _CORNERS]
    if too_long:
        labels.rejected.append(("the row has more cells than the header, and is left out", line))
    elif name or any(corners):  # a row with only a file name stands for a background
        if delimiter == ";":  # spreadsheets that write semicolons write decimal commas; 1,234 could mean two things
            corners = [re.sub(r"^(-?\d+),(?!\d{3}$)|^(-?0),", r"\1\2.", corner) for corner in corners]
        try:
            left, top, right, bottom = map(float, corners)
        except ValueError:
            cause = f"xmin, ymin, xmax and ymax must be plain numbers, not {corners!s:.80}; the row is left out"
            labels.rejected.append((cause, line))
            return
        if name:
            labels.rows.append(Row(name, (left, top, right, bottom), line))
        else:
            labels.rejected.append(("the row has no class, and is left out", line))


def _is_size_of_first_box(labels: Labels) -> bool:
    """In some tables, `width` and `height` are those of the box, not of the image."""
    left, top, right, bottom = labels.rows[0].box
    return bool(labels.size and abs(right - left - labels.size[0]) <= 1 and abs(bottom - top - labels.size[1]) <= 1)
