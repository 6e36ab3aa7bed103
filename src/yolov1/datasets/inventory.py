"""The files of a dataset on disk. Each folder is listed once."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.files import RESULTS_MARK
from yolov1.core.names import folded
from yolov1.datasets.paths import IMAGE_FOLDERS, is_dataset_folder, is_image_name, own_split, split_in, split_named

TEXT_SUFFIXES = (".txt", ".xml", ".json", ".csv", ".yaml", ".yml", ".data", ".names", ".labels")
_NO_BOXES = re.compile("Segmentation(Class|Object)|__MACOSX")
"""VOC's masks, and the copies of file attributes that macOS adds to an archive."""
_PARTS = attrgetter("parts")


class Listing:
    """The images, text files and subfolders of one folder, in sorted order."""

    def __init__(self, folder: Path) -> None:
        self.error: OSError | None = None
        self.names: dict[str, bool] = {}
        """Every name in the folder, and whether it is a folder's."""
        self._folder = folder
        try:
            with os.scandir(folder) as entries:
                self.names = dict(sorted((entry.name, _is_folder(entry)) for entry in entries))
        except OSError as error:
            self.error = error
        except ValueError:  # a path with a null character names nothing
            pass

    @cached_property
    def images(self) -> list[Path]:
        return [self._folder / name for name in self._visible(False) if is_image_name(name)]

    @cached_property
    def texts(self) -> list[Path]:
        return [self._folder / name for name in self._visible(False) if name.lower().endswith(TEXT_SUFFIXES)]

    @cached_property
    def folders(self) -> list[Path]:
        return [self._folder / name for name in self._visible(True) if not _NO_BOXES.fullmatch(name)]

    def spelling(self, name: str) -> str | None:
        """A name as the disk has it, which may differ in case and accents."""
        return name if name in self.names else self._by_folded_name.get(folded(name))

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {folded(name): name for name in self.names}

    def _visible(self, folders: bool) -> Iterator[str]:
        return (name for name, is_folder in self.names.items() if is_folder == folders and not name.startswith("."))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads in a circle; opening it reports that
        return False


class Inventory:
    """Every image and text file in the folders that were added. Each must end up used or reported."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.images: list[Path] = []
        self.texts: list[Path] = []
        self.folder_names: set[str] = set()
        self.model_labelled: list[Path] = []
        """The subfolders that `detect --format dataset` wrote."""
        self.unread: dict[Path, FileError] = {}
        """The subfolders that may hold labelled images, but were not entered."""
        self._added: set[str] = set()
        self._walked: set[str] = set()
        self._listings: dict[Path, Listing] = {}
        self._found: dict[Path, Path | None] = {}
        self._real: dict[str, str] = {}

    def listing(self, folder: Path) -> Listing:
        if folder not in self._listings:
            self._listings[folder] = Listing(folder)
        return self._listings[folder]

    def add(self, top: Path, nested: bool = False) -> None:
        """Add the files below a folder. A `nested` one was not asked for by name, so it may be passed over."""
        if self.real(top) not in self._walked:
            self.add_files(*self._walk(top, self._walked, nested))

    def add_files(self, *folders: Path) -> None:
        """Add the files that lie directly in these folders."""
        new = [folder for folder in folders if self.real(folder) not in self._added]
        self._added.update(map(self.real, new))
        self.folder_names.update(folded(folder.name) for folder in new)
        self.images += sorted((image for folder in new for image in self.listing(folder).images), key=_PARTS)
        self.texts += sorted((text for folder in new for text in self.listing(folder).texts), key=_PARTS)

    def images_below(self, top: Path) -> list[Path]:
        folders = self._walk(top, set(), False)
        return sorted((image for folder in folders for image in self.listing(folder).images), key=_PARTS)

    def _walk(self, folder: Path, seen: set[str], nested: bool) -> Iterator[Path]:
        """Follow each link once. Pass over Python environments, and the results of earlier commands."""
        listing = self.listing(folder)
        is_results = nested and RESULTS_MARK in listing.names
        if listing.error:
            self.unread[folder] = FileError(folder, listing.error)
        elif is_results and "data.yaml" not in listing.names:
            if any(is_dataset_folder(inner.name) and not split_named(inner.name) for inner in listing.folders):
                cause = f"is left out, because it holds the results of a command; delete its {RESULTS_MARK} to use it"
                self.unread[folder] = FileError(folder, cause)
        elif not (nested and "pyvenv.cfg" in listing.names):
            if is_results and folder not in self.model_labelled:
                self.model_labelled.append(folder)
            seen.add(self.real(folder))
            yield folder
            for inner in listing.folders:
                is_dataset = not is_results or is_dataset_folder(inner.name) or "data.yaml" in self.listing(inner).names
                if not is_dataset:  # its images may have boxes drawn on them
                    self.unread[inner] = FileError(inner, "is left out, because it is among the results of a command")
                elif self.real(inner) not in seen:
                    yield from self._walk(inner, seen, True)

    @cached_property
    def _wrapper(self) -> tuple[str, ...]:
        """The innermost folder that holds all of the images, with their labels."""
        folder = self.root
        while len((listing := self.listing(folder)).folders) == 1 and not listing.images and len(folder.parts) < 100:
            if any(not file.name.lower().startswith(("readme", "licen")) for file in listing.texts):
                break
            folder = listing.folders[0]
        return folder.parts

    def names_below(self, folders: tuple[str, ...]) -> tuple[str, ...]:
        """The part of a folder's path that can tell it from the dataset's other folders."""
        return folders[len(self._wrapper) :] if folders[: len(self._wrapper)] == self._wrapper else folders[-2:]

    @cached_property
    def own_split(self) -> str | None:
        """The split that the whole dataset is, if the folders around it say so."""
        return split_in(self._wrapper[len(self.root.parts) :]) or own_split(self.root)

    def real(self, folder: Path | str) -> str:
        """A folder's absolute path without links, ending in a separator."""
        if (name := str(folder)) not in self._real:
            self._real[name] = os.path.realpath(name).rstrip(os.sep) + os.sep
        return self._real[name]

    def key(self, file: Path) -> str:
        """The same text for every path that leads to one entry of one folder."""
        folder, separator, name = str(file).rpartition(os.sep)
        return self.real(folder + separator) + name

    def is_inside(self, file: Path, folder: Path) -> bool:
        return self.key(file).startswith(self.real(folder)) or str(file).startswith(f"{folder}{os.sep}")

    def find(self, path: Path) -> Path | None:
        """An existing path as the disk spells it. Case and accents may differ, as they may on Windows and macOS."""
        parent = path.parent
        if parent == path or len(path.parts) > 100:
            return path if parent == path else None
        if parent not in self._found:
            self._found[parent] = self.find(parent)
        if (folder := self._found[parent]) is None:
            return None
        if name := self.listing(folder).spelling(path.name):
            return path if name == path.name and folder == parent else folder / name
        # `..`, Windows' short names and the contents of a folder that may not be listed are in no listing.
        return folder / path.name if os.path.exists(folder / path.name) else None  # noqa: PTH110 (never raises)

    def relocate(self, written: str, bases: Sequence[Path]) -> Path | None:
        """Find a path that was written on another computer or for another working folder.

        The longest ending of it that exists below one of the bases wins. `../train/images` is looked for beside its
        data.yaml before it is looked for above it.
        """
        forms = _endings(Path(written.strip().strip("\"'").replace("\\", "/")))
        return next(filter(None, (self.find(base / form) for form in forms for base in bases)), None)


def _endings(path: Path) -> Iterator[Path]:
    if path.is_absolute():
        yield path
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    yield Path(*parts)
    yield path
    is_foreign = path.anchor or (parts and parts[0].endswith(":"))
    # Without its folder, `val/images` could be taken for the training images.
    needs_folder = len(parts) > 1 and parts[-1].lower() in IMAGE_FOLDERS and (split_named(parts[-2]) or not is_foreign)
    for start in range(1, len(parts) - bool(needs_folder)):
        yield Path(*parts[start:])
