"""The three ways in which labels are tied to images. Each gives entries: an image and how to read its labels."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from yolov1.datasets.builder import Builder
from yolov1.datasets.coco import read_coco
from yolov1.datasets.config import Config, is_class_file
from yolov1.datasets.csvfile import read_csv
from yolov1.datasets.cvat import read_cvat
from yolov1.datasets.finder import ImageFinder, Subset
from yolov1.datasets.inventory import Inventory
from yolov1.datasets.labelme import read_labelme
from yolov1.datasets.labels import Annotations, Entry, Labels, Record
from yolov1.datasets.pairing import Pairs, label_folders, pair_up
from yolov1.datasets.paths import IMAGE_FOLDERS, is_dataset_folder, is_image_name, split_in, split_named
from yolov1.datasets.subsets import UNKNOWN_SUBSET, missing, read_list
from yolov1.datasets.voc import read_voc
from yolov1.datasets.yolo import yolo_entries

PER_IMAGE_SUFFIXES = {"VOC": ".xml", "YOLO": ".txt", "LabelMe": ".json"}
PER_IMAGE_READERS: dict[str, Callable[[Path], Labels]] = {"VOC": read_voc, "LabelMe": read_labelme}
ANNOTATION_READERS: dict[str, Callable[[Path], Annotations]] = {"COCO": read_coco, "CVAT": read_cvat, "CSV": read_csv}


def per_image_entries(layout: str, images: Sequence[Path], texts: Sequence[Path], builder: Builder) -> list[Entry]:
    """YOLO without a configuration, VOC and LabelMe: each label file is named after its image."""
    pairs = pair_up(images, PER_IMAGE_SUFFIXES[layout], builder.ledger)
    if layout == "YOLO":
        return yolo_entries(pairs, texts, builder)
    read = PER_IMAGE_READERS[layout]
    return [Entry(image, label, partial(read, label) if label else Labels) for image, label in pairs.items()]


def annotated_entries(layout: str, files: Sequence[Path], images: Sequence[Path], builder: Builder) -> list[Entry]:
    """COCO, CVAT and CSV: each annotation file names its images."""
    ledger, inventory = builder.ledger, builder.inventory
    titles = {file: (*inventory.names_below(file.parts[:-1]), file.stem) for file in files}
    groups: dict[tuple[Path, tuple[str, ...]], list[Record]] = defaultdict(list)
    for file in sorted(files, key=lambda file: split_in(titles[file]) in ("val", "test")):
        records, classes, problems = ANNOTATION_READERS[layout](file)
        builder.declare(classes)
        for cause, place in problems:
            ledger.report(file, cause, place)
        if not records:
            ledger.skip(file, "it names no images")
            groups[file, titles[file]] = []
        for record in records:
            own = (record.subset,) if record.subset else ()
            groups[file, own if split_named(record.subset) else titles[file] + own].append(record)

    subsets = [Subset([one.name for one in records], file.parent, title) for (file, title), records in groups.items()]
    entries = []
    for (file, title), found in zip(groups, ImageFinder(inventory, images).find_all(subsets), strict=True):
        for record in groups[file, title]:
            if image := found[record.name]:
                entries.append(Entry(image, file, record.read, title))
            else:
                ledger.leave_out(missing(file, record.name, record.place), file)
    return entries


def configured_entries(config: Config, folder: Path, builder: Builder) -> Iterator[tuple[Entry, str]]:
    """YOLO and Darknet with a configuration in `folder`, which names the folders or lists of each split."""
    ledger, inventory = builder.ledger, builder.inventory
    subsets = [(split_named(name), _images_at(place, config, folder, builder)) for name, place in config.subsets]
    pairs = pair_up(list({image: None for _, images in subsets for image in images}), ".txt", ledger, listed=True)
    texts = _class_files(folder, pairs, inventory)
    entries = {entry.image: entry for entry in yolo_entries(pairs, texts, builder, config.classes)}
    has_train = any(split == "train" for split, _ in subsets)
    for split, images in subsets:
        for entry in filter(None, map(entries.get, images)):
            if split or not has_train:
                yield entry, split or "train"
            else:
                ledger.skip(entry.image, UNKNOWN_SUBSET, entry.file)


def _class_files(folder: Path, pairs: Pairs, inventory: Inventory) -> list[Path]:
    """The class lists that concern a configuration: those in its folder, and those among its labels elsewhere."""
    labels = {label.parts[:-1]: label for label in pairs.values() if label}.values()
    around = {inventory.real(outer) for label in labels for outer in label.parents}
    around -= {inventory.real(outer) for outer in folder.parents}
    files = filter(is_class_file, inventory.texts)
    return [file for file in files if inventory.is_inside(file, folder) or inventory.real(file.parent) in around]


def _images_at(place: Path, config: Config, folder: Path, builder: Builder) -> list[Path]:
    """The images in a folder or on a list."""
    ledger, inventory = builder.ledger, builder.inventory
    if place.is_dir():
        inventory.add(place)
        images, folders = inventory.images_below(place), {place: None}
        if not images:
            ledger.report(place, "holds no images")
    elif is_image_name(place.name):
        images, folders = [place], {place.parent: None}
    else:
        ledger.use(place)
        images, bases = [], list(dict.fromkeys([place.parent, *config.bases]))
        relocate = cache(partial(inventory.relocate, bases=bases))
        for line, name in read_list(place).lines:
            # The folder is looked for first, so that a missing image is not replaced by a namesake in another folder.
            written, _, last = name.replace("\\", "/").rpartition("/")
            moved = relocate(written) if written.strip("./") else None
            if image := inventory.find(moved / last) if moved else inventory.relocate(name, bases):
                images.append(image)
            else:
                ledger.leave_out(missing(place, name, line))
        folders = dict.fromkeys(image.parent for image in images)
    for inner in folders:
        add_surroundings(inner, folder, builder)
    return images


def add_surroundings(images: Path, top: Path, builder: Builder) -> None:
    """Add a folder of images to the inventory, with its labels and the folders near it that look like the dataset's.

    A configuration may lie in a project's folder or a home folder, so not everything beside it is the dataset's.
    """
    inventory, around = builder.inventory, [images]
    while (name := around[-1].name).lower() in IMAGE_FOLDERS or split_named(name):
        if inventory.real(around[-1]) == inventory.real(top):
            break
        around.append(around[-1].parent)
    if inventory.real(around[-1].parent) == inventory.real(top):
        around.append(top)
    for folder in label_folders(images, inventory):
        inventory.add_files(folder)
    for folder in (inner for outer in around[1:] for inner in inventory.listing(outer).folders):
        inside = (inner.name.lower() for inner in inventory.listing(folder).folders)
        if is_dataset_folder(folder.name) or any(name in IMAGE_FOLDERS for name in inside):
            inventory.add(folder, nested=True)
