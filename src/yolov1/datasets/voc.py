"""PASCAL VOC: an XML file for each image."""

from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.names import clean_name
from yolov1.datasets.labels import READ_AS_FRACTIONS, Box, Labels, Row, are_fractions, is_true, stated_size
from yolov1.datasets.xmlfile import parse_xml

MAX_XML_BYTES = 16 << 20


def read_voc(path: Path) -> Labels:
    """The objects of one file. Their parts, such as a person's hands, are not objects."""
    annotation = parse_xml(path, MAX_XML_BYTES)
    if (root := str(annotation.tag)).lower() != "annotation":
        raise FileError(path, f"is not a VOC annotation: its root is <{root[:40]}>")
    labels = Labels()
    for size in annotation.iterchildren("size"):
        sides = {side.tag: side.text for side in size}
        labels.size = stated_size(sides.get("width"), sides.get("height"))
    for element in annotation.iterchildren("object"):
        fields, line = {child.tag: child for child in reversed(element)}, element.sourceline
        try:
            corners = {corner.tag: corner.text or "" for corner in fields["bndbox"]}
            box = float(corners["xmin"]), float(corners["ymin"]), float(corners["xmax"]), float(corners["ymax"])
        except KeyError, ValueError:
            labels.rejected.append(("the object needs numbers for xmin, ymin, xmax and ymax, and is left out", line))
            continue
        if name := "name" in fields and clean_name(fields["name"].text or ""):
            labels.rows.append(Row(name, box, line, "difficult" in fields and is_true(fields["difficult"].text)))
        else:
            labels.rejected.append(("the object has no name, and is left out", line))
    if are_fractions(row.box for row in labels.rows):
        labels.fractions, labels.repair = True, READ_AS_FRACTIONS
    else:
        for row in labels.rows:
            row.box = _from_zero(row.box)
    return labels


def _from_zero(box: Box) -> Box:
    """VOC counts pixels from 1 and includes both ends. Equal ends come from a stray click, so they keep no area."""
    left, top, right, bottom = box
    return left - (right > left), top - (bottom > top), right, bottom
