"""Telling a dataset's layout from its files."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.names import folded
from yolov1.core.words import counted, listed
from yolov1.datasets.config import CONFIG_SUFFIXES, is_config
from yolov1.datasets.formats import UNSUPPORTED, format_of
from yolov1.datasets.inventory import Inventory
from yolov1.datasets.layouts import ANNOTATION_READERS, PER_IMAGE_SUFFIXES
from yolov1.datasets.pairing import image_stem

CONFIGURED = "configured"
_JSON_FILES_TO_TRY = 20


def layout_of(images: Sequence[Path], texts: Sequence[Path], use_config: bool = True) -> tuple[str | None, list[Path]]:
    """The layout, and its configurations or annotation files if it has those. None means that there are no labels.

    Of several formats side by side, one is read. The ledger reports the files of the others.
    """
    stems = {folded(image.stem) for image in images}
    per_image: dict[str, list[Path]] = defaultdict(list)
    others: list[Path] = []
    for file in texts:
        is_per_image = (suffix := file.suffix.lower()) in PER_IMAGE_SUFFIXES.values() and image_stem(file) in stems
        (per_image[suffix] if is_per_image else others).append(file)
    if not any(format_of(file) == "LabelMe" for file in per_image[".json"][:_JSON_FILES_TO_TRY]):
        others += per_image.pop(".json")[:_JSON_FILES_TO_TRY]
    counts = Counter({layout: len(per_image[suffix]) for layout, suffix in PER_IMAGE_SUFFIXES.items()})
    [(commonest, count)] = counts.most_common(1)
    annotations = defaultdict(list)
    for file in others:
        annotations[format_of(file)].append(file)

    has_labels = images and (count or any(annotations[layout] for layout in ANNOTATION_READERS))
    if use_config and (counts["YOLO"] or not has_labels):
        configs = [file for file in others if file.name.lower().endswith(CONFIG_SUFFIXES) and is_config(file)]
        if configs:
            return CONFIGURED, configs
    if files := annotations["COCO"]:
        return "COCO", [file for file in files if file.name.startswith("instances")] or files
    for layout in ("CVAT", "CSV"):
        if annotations[layout] and 2 * count < max(1, len(images)):
            return layout, annotations[layout]
    return commonest if count else None, []


def main_config(root: Path, configs: Sequence[Path]) -> Path:
    depth = min(len(config.parts) for config in configs)
    nearest = [config for config in configs if len(config.parts) == depth]
    usual = [config for config in nearest if config.name in ("data.yaml", "obj.data")]
    if len(usual or nearest) > 1:
        raise FileError(root, f"holds several datasets; name the one you mean: {', '.join(map(str, nearest[:5]))}")
    return (usual or nearest)[0]


def no_labels(source: Path, inventory: Inventory) -> FileError:
    """The error for a folder in which no layout was recognised."""
    for file in inventory.texts[:1000]:
        if (kind := format_of(file)) in UNSUPPORTED:
            return FileError(file, UNSUPPORTED[kind])
    formats = "YOLO text, VOC or CVAT XML, COCO or LabelMe JSON, or CSV with filename, class, xmin, ymin, xmax and ymax"
    causes = [f"has {counted(len(inventory.images), 'image')} and no labels for them: no {formats}"]
    if inventory.texts:
        causes.append(
            f"not recognised as labels for these images: {listed([file.name for file in inventory.texts], 3)}"
        )
    return FileError(source, "; ".join([*causes, *map(str, list(inventory.unread.values())[:1])]))
