"""YOLO text labels: a file for each image, with a row for each object, whose class is a number in a class list."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.files import read_lines
from yolov1.core.names import class_numbers
from yolov1.core.spec import MAX_CLASSES
from yolov1.datasets.builder import Builder
from yolov1.datasets.config import ClassList, class_list_near, is_class_file, read_class_list
from yolov1.datasets.labels import Box, Entry, Labels, Row, enclosing
from yolov1.datasets.ledger import Ledger
from yolov1.datasets.pairing import Pairs
from yolov1.datasets.paths import IMAGE_FOLDERS, split_in


def yolo_entries(pairs: Pairs, texts: Sequence[Path], builder: Builder, config: ClassList | None = None) -> list[Entry]:
    """Give each label file the class list of its own folder, or else the configuration's or the dataset's."""
    ledger, inventory = builder.ledger, builder.inventory
    lists = _class_lists(texts, ledger, config)
    default = config if config and config.names else None
    if not default and len({one.names for one in lists.values()}) <= 1:
        levels = 1 + (inventory.root.parent.name.lower() in IMAGE_FOLDERS)
        only = next(iter(lists.values()), None) or class_list_near(inventory.root, levels)
        default = only or config or ClassList(None)

    nearest: dict[tuple[str, ...], ClassList | None] = {}
    groups = defaultdict(list)
    for image, label in pairs.items():
        if label:
            if (folder := label.parts[:-1]) not in nearest:
                folders = sorted([*label.parents, *image.parents], key=lambda folder: -len(folder.parts))
                nearest[folder] = next(filter(None, (lists.get(inventory.real(f)) for f in folders)), default)
            groups[nearest[folder]].append(label)

    # The classes are numbered as in the configuration, or else as in the training images' list.
    order = sorted(filter(None, groups), key=lambda one: one.file is None or split_in(one.file.parts[-3:-1]) != "train")
    for one in filter(None, [config, *order]):
        builder.declare(one.names)
        ledger.use(one.file)
    for one in lists.values():
        if any(one.names == used.names for used in order):
            ledger.use(one.file)
    readers: dict[Path, Callable[[Path], Labels]] = {}
    for classes, labels in groups.items():
        classes = classes and _with_first_id(classes, labels, ledger)
        readers |= dict.fromkeys(labels, partial(read_yolo, classes=classes) if classes else _unknown_classes)
    return [Entry(image, label, partial(readers[label], label) if label else Labels) for image, label in pairs.items()]


def _class_lists(texts: Sequence[Path], ledger: Ledger, config: ClassList | None) -> dict[str, ClassList]:
    """The class list of each folder that has one of its own."""
    inventory = ledger.inventory
    lists: dict[str, ClassList] = {}
    files = sorted(filter(is_class_file, texts), key=lambda file: file.name != "data.yaml")
    for file in files:
        if config and config.file and inventory.key(file) == inventory.key(config.file):
            continue
        try:
            own = read_class_list(file)
        except FileError as error:
            if not (config and config.names):
                raise
            ledger.leave_out(error, file)
            continue
        first = lists.get(inventory.real(file.parent))
        if own.names and (ruling := first or (config if config and config.names else None)):
            if own.names[: len(ruling.names)] == ruling.names[: len(own.names)] and file.name != "data.yaml":
                ledger.use(file)
                continue
            if first or not _overrules(own, ruling):
                ledger.leave_out(FileError(file, f"is left out, because it disagrees with {ruling.file}"), file)
                continue
            if file.name != "data.yaml":
                cause = f"numbers the classes differently from {ruling.file}, and is used for its own folder"
                ledger.report(file, cause, repaired=True)
        if own.names:
            keypoints = own.keypoints or (config.keypoints if config and file.name != "data.yaml" else 0)
            lists[inventory.real(file.parent)] = own._replace(keypoints=keypoints)
    return lists


def _overrules(own: ClassList, config: ClassList) -> bool:
    """A folder's list wins if it is a dataset's own, or only reorders the classes. If not, it may be out of date."""
    if not own.file or not config.file or own.file.parent.samefile(config.file.parent):
        return False
    return own.file.name == "data.yaml" or bool((class_numbers(own.names, config.names) >= 0).all())


def _with_first_id(classes: ClassList, labels: Iterable[Path], ledger: Ledger) -> ClassList:
    """Notice class ids that count from 1. Read from 0, they would give every box the name of the next class."""
    count, used = len(classes.names), set()
    for label in labels if count and classes.complete else ():
        try:
            used |= {float(line.split()[0]) for _, line in read_lines(label) if line[0].isdigit()}
        except FileError, ValueError:  # reported when the file is read for its boxes
            continue
        if used and (min(used) < 1 or max(used) > count):
            return classes
    if not classes.file or count not in used:
        return classes
    cause = f"the class ids in the label files start at 1 and end at {count}, but YOLO's ids start at 0"
    if len(used) < count:
        ledger.report(classes.file, f"{cause}; if 1 means {classes.names[0]}, subtract 1 from every id")
        return classes
    ledger.report(classes.file, f"{cause}; they are read with 1 as {classes.names[0]}", repaired=True)
    return classes._replace(first_id=1)


def _unknown_classes(path: Path) -> Labels:
    raise FileError(path, "has no class list in its folder, and those of the other folders disagree")


def read_yolo(path: Path, classes: ClassList) -> Labels:
    """A row is `class x y width height`, or `class x1 y1 x2 y2 ...` for a polygon. See `_box` for what may follow."""
    labels, names = Labels(fractions=True), classes.names
    rows = [(number, words) for number, line in read_lines(path) if (words := line.partition("#")[0].split())]
    tracked = all(len(words) == 7 and words[6].isdigit() for _, words in rows if len(words) > 6)
    first, end = classes.first_id, classes.first_id + (len(names) or MAX_CLASSES)
    for number, words in rows:
        try:
            label, *values = map(float, words)
        except ValueError:
            labels.rejected.append(("expected numbers with spaces and decimal points; the row is left out", number))
            continue
        try:
            box = _box(values, classes.keypoints, tracked)
            if not (label.is_integer() and first <= label < end):
                raise ValueError(f"class {label:g} is not one of {first} to {end - 1}")
            labels.rows.append(Row(names[int(label) - first] if names else str(int(label)), box, number))
        except ValueError as error:
            labels.rejected.append((f"{error}; the row is left out", number))
    return labels


def _box(values: list[float], keypoints: int, tracked: bool) -> Box:
    """A box may be followed by keypoints, a score and a track id. Other long rows are polygons."""
    extra = len(values) - 4
    is_box = 0 <= extra <= 1 or (extra == 2 and (tracked or values[5] >= 2))
    if not is_box and extra > 0:
        is_box = 0 <= extra - keypoints <= 2 if keypoints else _has_visibilities(values)
    if not is_box and (extra < 0 or extra % 2 or keypoints):
        expected = "a box with the keypoints of `kpt_shape`" if keypoints else "a polygon"
        raise ValueError(f"{len(values)} numbers after the class are neither a box nor {expected}")
    if max(values[:4] if is_box else values) > 1.5:
        raise ValueError("the numbers look like pixels, not fractions of the image")
    if not is_box:
        return enclosing(values[::2], values[1::2])
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _has_visibilities(values: list[float]) -> bool:
    """Whether a box is followed by `x y visibility` keypoints, in a way that no polygon could be."""
    flags = set(values[6::3])
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and (2 in flags or len(values) % 2 == 1)
