"""Telling an annotation file's format from its start, without parsing all of it."""

import re
from pathlib import Path

from yolov1.datasets.csvfile import find_header

_START_BYTES = 1 << 18
UNSUPPORTED = {
    "Label Studio": "is in Label Studio's own format, which cannot be read; in Label Studio, export the project as "
    '"YOLO with Images" or "COCO with Images"',
    "CreateML": "is in CreateML's JSON format, which cannot be read; export the dataset as COCO JSON, Pascal VOC XML "
    "or YOLO",
}


def start_of(path: Path, size: int = _START_BYTES) -> str:
    """The ASCII characters at the start of a file, which are the same in every encoding but for UTF-16's zeros."""
    try:
        with path.open("rb") as file:
            return file.read(size).replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    except OSError:  # reported when the file is read, or as unused
        return ""


def format_of(path: Path) -> str | None:
    """COCO, CVAT, CSV, LabelMe, one of the `UNSUPPORTED` formats, or None."""
    suffix = path.suffix.lower()
    if suffix not in (".json", ".xml", ".csv"):
        return None
    start = start_of(path)

    def has(*keys: str) -> bool:
        return any(f'"{key}"' in start for key in keys)

    if suffix == ".xml":
        return "CVAT" if re.match(r"(<[?!][^>]*>\s*)*<annotations[\s>]", start) else None
    if (suffix == ".csv" or not has("file_name")) and has("rectanglelabels", "polygonlabels", "completed_by"):
        return "Label Studio"
    if suffix == ".csv":
        return "CSV" if find_header(start.splitlines()) else None
    if start.startswith("["):
        return "CreateML" if has("annotations", "annotation") and has("coordinates", "image") else None
    if has("shapes") and has("imagePath", "points"):
        return "LabelMe"
    named = path.name.startswith("instances") or path.name.endswith(".coco.json")
    long = path.stat().st_size > _START_BYTES if start else False
    if named or (has("images", "annotations", "categories") and (long or has("file_name", "image_id"))):
        return "COCO"
    return None
