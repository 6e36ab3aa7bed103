"""What folder and file names mean in a dataset: splits, moved paths, and which label file is whose."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from yolov1.core.names import folded
from yolov1.datasets.builder import Builder
from yolov1.media.pictures import SUFFIXES

PICTURE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
LABEL_FOLDERS = ("labels", "annotations")
_SPLIT_WORDS = {"test": "test|testing", "val": "val|valid|validation|dev", "train": "train|training|trainval"}


def split_named(name: str) -> str | None:
    """The split that a name such as `valid`, `train2017`, `test_set` or `instances_val` stands for."""
    words = re.findall(r"[a-z]+", name.lower())
    for split, pattern in _SPLIT_WORDS.items():
        if any(re.fullmatch(f"({pattern})(set)?", word) for word in words):
            return split
    return None


def split_of(folder: Path, root: Path) -> str:
    """The split of the pictures in a folder, from the innermost name below the root that tells; train if none does."""
    names = list(folder.relative_to(root).parts) if folder.is_relative_to(root) else []
    root = root.resolve()
    root = root.parent if root.name.lower() in PICTURE_FOLDERS else root
    if (root.parent / "train").is_dir():  # the root is itself one split of a dataset
        names.insert(0, root.name)
    return next(filter(None, map(split_named, reversed(names))), "train")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def relocate(written: str, bases: Sequence[Path]) -> Path | None:
    """Find a path that was written on another computer or for another working folder.

    The longest ending of it that exists below one of the bases wins; `../train/images` is looked for beside its
    data.yaml before it is looked for above it.
    """
    path = Path(written.strip().strip("\"'").replace("\\", "/"))
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    shortest = 2 if len(parts) > 1 and parts[-1].lower() in PICTURE_FOLDERS else 1  # `images` alone names no split
    endings = [Path(*parts[start:]) for start in range(max(1, len(parts) - shortest + 1))]
    forms = [path, *endings] if path.is_absolute() else [endings[0], path, *endings[1:]]
    return next(filter(None, (_existing(base / form) for form in forms for base in bases)), None)


def _existing(path: Path) -> Path | None:
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return path
    folder = _existing(path.parent) if 0 < len(path.parts) < 100 and path.parent != path else None
    if folder is None or not folder.is_dir():
        return None
    name = _folded_names(folder.absolute(), folder.stat().st_mtime_ns).get(folded(path.name))
    return folder / name if name else None


@lru_cache(64)
def _folded_names(folder: Path, _modified: int) -> dict[str, str]:
    try:
        return {folded(entry.name): entry.name for entry in folder.iterdir()}
    except PermissionError:  # such as someone else's home folder
        return {}


class LabelFinder:
    """Finds the label file that has a picture's stem: beside it, or in the matching folder of labels."""

    def __init__(self, suffix: str) -> None:
        self._suffix = suffix
        self._folders: dict[Path, dict[str, Path]] = {}

    def __call__(self, picture: Path) -> Path | None:
        if (folder := picture.parent) not in self._folders:
            self._folders[folder] = self._labels_by_stem(folder)
        return self._folders[folder].get(picture.stem)

    def _labels_by_stem(self, folder: Path) -> dict[str, Path]:
        places = [place for place in _label_folders(folder) if place.is_dir()]
        files = (file for place in reversed(places) for file in place.iterdir())
        labels = {file.stem: file for file in files if file.suffix.lower() == self._suffix}
        # Where the labels were made, IMG_1.JPG may have found img_1.txt.
        stems = {file.stem for file in folder.iterdir() if is_picture(file)}
        spare = {folded(stem): file for stem, file in labels.items() if stem not in stems}
        return {stem: spare[folded(stem)] for stem in stems if spare and folded(stem) in spare} | labels


def _label_folders(folder: Path) -> Iterator[Path]:
    def inside(parent: Path) -> list[Path]:
        """As they are really spelt: macOS would open `annotations` too, which is not the path that a walk gives."""
        found = parent.glob("[lLaA]*")
        return sorted((path for path in found if path.name.lower() in LABEL_FOLDERS), key=str, reverse=True)

    parts = folder.parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in PICTURE_FOLDERS:
            yield from (labels.joinpath(*parts[index + 1 :]) for labels in inside(Path(*parts[:index])))
    yield folder
    yield from inside(folder)


def pair_up(pictures: Sequence[Path], labels: Iterable[Path], suffix: str, builder: Builder) -> dict[Path, Path | None]:
    """Each picture's label file, where no list says which pictures belong to the dataset.

    A picture with none is background, unless its whole folder has none and is no `images` folder.
    """
    labels, find = list(labels), LabelFinder(suffix)
    picture_stems, label_stems = (Counter(path.stem for path in paths) for paths in (pictures, labels))
    unique = {label.stem: label for label in labels if label_stems[label.stem] == picture_stems[label.stem] == 1}
    pairs = {picture: find(picture) or unique.get(picture.stem) for picture in pictures}

    owners: dict[Path, Path] = {}
    for picture, label in list(pairs.items()):
        if label and owners.setdefault(label, picture) != picture:
            builder.report(picture, f"shares {label.name} with {owners[label].name}, and is left out")
            del pairs[picture]
    for label in labels:
        if label not in owners:
            builder.report(label, "has no picture of the same name")
    labelled = {picture.parent for picture in owners.values()}
    unlabelled = Counter(picture.parent for picture in pairs if picture.parent not in labelled)
    strays = {folder for folder in unlabelled if not any(part.lower() in PICTURE_FOLDERS for part in folder.parts[-2:])}
    for folder in sorted(strays):
        builder.report(folder, f"none of its {unlabelled[folder]} pictures has a label file, so they are left out")
    return {picture: label for picture, label in pairs.items() if picture.parent not in strays}
