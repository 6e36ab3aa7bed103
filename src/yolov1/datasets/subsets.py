"""Which split each image is in, from lists of images and from the names of folders and files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from yolov1.core.errors import FileError
from yolov1.core.files import read_lines
from yolov1.datasets.dataset import SPLITS
from yolov1.datasets.finder import ImageFinder, Subset
from yolov1.datasets.formats import start_of
from yolov1.datasets.labels import Entry
from yolov1.datasets.ledger import Ledger, Place
from yolov1.datasets.paths import is_image_name, is_split_name, most_held_out, split_in, split_named
from yolov1.media.images import SUFFIXES

UNKNOWN_SUBSET = "its subset or folder is not called train, val or test, so it may be held out"
_IMAGE_PATH = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))}))[\s,]", re.I)
_CLASS_FLAG = re.compile(r"\s+(-1|0|1)$")
_LABEL_ROW = re.compile(r"[-+.\deE]+(\s+[-+.\deE]+){4}")


class ImageList(NamedTuple):
    file: Path
    lines: Sequence[tuple[Place, str]]


def read_list(file: Path) -> ImageList:
    """A line is an image's path or stem. Some tools write labels or a label file's path after it."""
    lines = ((number, line.strip("\"'")) for number, line in read_lines(file) if not line.startswith("#"))
    paths = [
        (n, match[1] if not is_image_name(line) and (match := _IMAGE_PATH.match(line)) else line) for n, line in lines
    ]
    return ImageList(file, paths)


def voc_folder(file: Path) -> Path | None:
    """The dataset that a list belongs to, if the list is in VOC's `ImageSets` folder."""
    names = [name.lower() for name in file.parts[-3:-1]]
    return file.parents[len(names) - names.index("imagesets")] if "imagesets" in names else None


def is_list(file: Path) -> bool:
    """Whether a text file is a list of images, rather than labels or notes."""
    first = start_of(file, 4096).partition("\n")[0].strip().strip("\"'")
    if _LABEL_ROW.match(first):
        return False
    is_named = is_split_name(file.stem) and (first or not file.stem[-1].isdigit())
    return bool(voc_folder(file) or is_named or is_image_name(first) or _IMAGE_PATH.match(first))


def find_lists(files: Iterable[Path], labels: set[Path | None], ledger: Ledger) -> list[ImageList]:
    """The lists that divide the dataset: those named after a split, and every subset in VOC's `ImageSets/Main`."""
    lists = []
    for file in files:
        if file in labels or file.suffix.lower() != ".txt":
            continue
        if voc_folder(file) and _is_for_another_task(file):
            ledger.use(file)
        elif (voc_folder(file) or split_named(file.stem)) and is_list(file):
            lists.append(read_list(file))
    return lists


def _is_for_another_task(file: Path) -> bool:
    """VOC also has lists for segmentation, actions and layout, and for classifying each class: `cat_train.txt`."""
    if file.parent.name.lower() not in ("main", "imagesets"):
        return True
    flagged = "_" in file.stem and _CLASS_FLAG.search(start_of(file, 4096).partition("\n")[0].strip())
    return bool(flagged) and file.with_name(file.name.rpartition("_")[2]).exists()


def assign_splits(entries: Sequence[Entry], lists: Sequence[ImageList], ledger: Ledger) -> Iterator[tuple[Entry, str]]:
    """Each entry's split. A list comes first, then the annotation file's name for the subset, then the image's folders.

    What is in no named split is for training, unless the dataset has a split that is named train.
    """
    inventory = ledger.inventory
    listed = listed_splits([entry.image for entry in entries], lists, ledger) if lists else {}
    if any(voc_folder(one.file) for one in lists):
        order = {key: position for position, key in enumerate(listed)}
        entries = sorted(entries, key=lambda entry: order.get(inventory.key(entry.image), len(order)))
    complete = [voc_folder(one.file) or _base(one.file, ledger) for one in lists if _is_complete(one.file)]
    splits: list[tuple[Entry, str | None]] = []
    for entry in entries:
        split = split_in(entry.subset) or split_in(inventory.names_below(entry.image.parts[:-1]))
        if listed and (key := inventory.key(entry.image)) in listed:
            splits.append((entry, most_held_out([listed[key], split_in(entry.subset)]) or split))
        elif split in (None, "train") and any(inventory.is_inside(entry.image, folder) for folder in complete):
            ledger.skip(entry.image, "no list of images, such as train.txt, names it", entry.file)
        else:
            splits.append((entry, split))
    has_train = any(split == "train" and entry.file for entry, split in splits)
    for entry, split in splits:
        if split or not has_train:
            yield entry, split or inventory.own_split or "train"
        else:
            ledger.skip(entry.image, UNKNOWN_SUBSET, entry.file)


def _is_complete(file: Path) -> bool:
    """Whether an image that no list names is meant to be left out. With only a val.txt, the others are for training."""
    return bool(voc_folder(file)) or split_named(file.stem) == "train"


def _base(file: Path, ledger: Ledger) -> Path:
    """The folder whose images a list describes: its own, or the dataset's if its own has none."""
    inventory = ledger.inventory
    return file.parent if any(inventory.is_inside(image, file.parent) for image in inventory.images) else inventory.root


def listed_splits(images: Sequence[Path], lists: Sequence[ImageList], ledger: Ledger) -> dict[str, str | None]:
    """For the key of each listed image, in the order of the lists, the most held-out split that lists it."""
    inventory = ledger.inventory
    finder, others = ImageFinder(inventory, dict.fromkeys(images)), ImageFinder(inventory, inventory.images)
    members: dict[str | None, set[str]] = defaultdict(set)
    only_train: dict[Path, set[str]] = {}
    splits: dict[str, str | None] = {}
    lists, subsets = sorted(lists, key=_reading_order), []
    for file, lines in lists:
        names = [name if finder.knows(name) else _CLASS_FLAG.sub("", name) for _, name in lines]
        subsets.append(Subset(names, voc_folder(file) or _base(file, ledger), (file.stem,), is_list=True))
    for (file, lines), subset, found in zip(lists, subsets, finder.find_all(subsets), strict=True):
        ledger.use(file)
        keys = set()
        for (place, _), name in zip(lines, subset.names, strict=True):
            if image := found[name]:
                keys.add(key := inventory.key(image))
                splits[key] = None
            elif finder.knows(name) or not others.knows(name):  # else it was left out, and has its own report
                ledger.leave_out(missing(file, name, place))
        members[split_named(file.stem)] |= keys
        if split_named(file.stem) == "train" and "val" not in file.stem.lower():
            only_train[file] = keys
    if members["val"] == members["train"] and only_train:  # a common way to say that there is no validation split
        del members["val"]
    for file, keys in only_train.items():
        if both := len(keys & (members["val"] | members["test"])):
            cause = f"{both:,} of its images are also on a validation or test list, and are not trained on"
            ledger.report(file, cause, repaired=True)
    return splits | {key: split for split in SPLITS for key in members[split]}


def _reading_order(one: ImageList) -> tuple[object, ...]:
    """Year by year: trainval, train, val, test. A run can be resumed only while its images keep their order."""
    split = split_named(one.file.stem)
    return one.file.parts[:-1], one.file.stem.lower() != "trainval", (*SPLITS, None).index(split)


def missing(file: Path, name: str, place: Place) -> FileError:
    return FileError(
        file,
        f"names {name[:200]}, which is missing or is in several folders",
        place if isinstance(place, int) else None,
    )
