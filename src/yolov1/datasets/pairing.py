"""Which label file is whose, in the formats that have one for each image."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from yolov1.core.names import folded
from yolov1.datasets.inventory import Inventory
from yolov1.datasets.ledger import Ledger
from yolov1.datasets.paths import IMAGE_FOLDERS, LABEL_FOLDERS, is_image_name, split_in

LABEL_SUFFIXES = (".xml", ".txt", ".json")
Pairs = dict[Path, Path | None]


def image_stem(label: Path) -> str:
    """The folded stem of the image that a label file is named after, also for `a.jpg.txt` and `a.txt.txt`."""
    stem = folded(label.stem)
    return stem.rpartition(".")[0] if is_image_name(stem) or stem.endswith(LABEL_SUFFIXES) else stem


def pair_up(images: Sequence[Path], suffix: str, ledger: Ledger, listed: bool = False) -> Pairs:
    """Each image's label file, or None for a background. `listed` says that a configuration chose these images.

    An image is left out, not taken for a background, if some file that could not be paired may hold its labels.
    """
    inventory = ledger.inventory
    by_folder = _by_folder(images)
    usual = {
        folder: _usual_labels(folder, suffix, inventory) for folder in {**by_folder, **_by_folder(inventory.images)}
    }
    pairs = {image: usual[folder].get(image.stem) for folder, group in by_folder.items() for image in group}
    doubts = _pair_the_rest(pairs, usual, suffix, ledger, listed) if None in pairs.values() else {}

    owners: dict[Path, Path] = {}
    kept: Pairs = {}
    for folder, group in by_folder.items():
        labelled = any(pairs[image] for image in group) or usual[folder]
        is_image_folder = listed or any(part.lower() in IMAGE_FOLDERS for part in folder.parts[-2:])
        for image in group:
            label = pairs[image]
            if label and owners.setdefault(label, image) != image:
                ledger.skip(image, "it shares its label file with another image of the same name")
            elif image in doubts:
                other = doubts[image]
                ledger.skip(image, f"its labels may be in an unused {other.suffix} file in {other.parent}")
            elif labelled or is_image_folder:
                kept[image] = label
            else:
                ledger.skip(image, "no image in its folder has a label file")
        if not labelled and any(image in kept for image in group):
            ledger.report(folder, "no image in this folder has a label file, so all are backgrounds", repaired=True)
    return {image: kept[image] for image in images if image in kept}


def _by_folder(images: Sequence[Path]) -> dict[Path, list[Path]]:
    groups = defaultdict(list)
    for image in images:
        groups[image.parts[:-1]].append(image)
    return {group[0].parent: group for group in groups.values()}


def _usual_labels(folder: Path, suffix: str, inventory: Inventory) -> dict[str, Path]:
    """The label files of a folder's images by stem: in the matching folder of labels, or beside the images."""
    places = reversed(list(label_folders(folder, inventory)))
    files = (file for place in places for file in inventory.listing(place).texts)
    labels = {file.stem: file for file in files if file.name.lower().endswith(suffix)}
    stems = {image.stem for image in inventory.listing(folder).images}
    # On the computer where the labels were made, IMG_1.JPG may have found img_1.txt.
    spare = {folded(stem): file for stem, file in labels.items() if stem not in stems}
    found = ((stem, labels.get(stem) or (spare.get(folded(stem)) if spare else None)) for stem in stems)
    return {stem: file for stem, file in found if file}


def label_folders(folder: Path, inventory: Inventory) -> Iterator[Path]:
    """Where the labels of a folder's images are looked for, in order."""

    def inside(parent: Path) -> list[Path]:
        return [path for path in reversed(inventory.listing(parent).folders) if path.name.lower() in LABEL_FOLDERS]

    parts = folder.parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in IMAGE_FOLDERS:
            places = (labels.joinpath(*parts[index + 1 :]) for labels in inside(Path(*parts[:index])))
            yield from filter(None, map(inventory.find, places))
    yield folder
    yield from inside(folder)


def _pair_the_rest(
    pairs: Pairs, usual: dict[Path, dict[str, Path]], suffix: str, ledger: Ledger, listed: bool
) -> dict[Path, Path]:
    """Pair images with label files that have an unusual name or folder. Return the files that only may be theirs."""
    inventory = ledger.inventory
    taken = {inventory.key(label) for labels in usual.values() for label in labels.values()}
    labelled = {folded(stem) for labels in usual.values() for stem in labels}
    spare = defaultdict(list)
    for file in inventory.texts:
        if file.name.lower().endswith(LABEL_SUFFIXES) and inventory.key(file) not in taken:
            spare[image_stem(file)].append(file)
    lonely = [image for image, label in pairs.items() if not label and folded(image.stem) in spare]
    homes = {folder: set(label_folders(folder, inventory)) for folder in usual} if lonely else {}
    occupied = set().union(*homes.values())

    def split(file: Path) -> str | None:
        return split_in(inventory.names_below(file.parts[:-1]))

    def fitting(image: Path) -> list[Path]:
        files = [file for file in spare[folded(image.stem)] if file.suffix.lower() == suffix]
        near = [file for file in files if file.parent in homes[image.parent]]
        if near or usual[image.parent]:
            return [file for file in near if folded(file.stem) == folded(image.name)] or near
        # A folder of labels with a name of its own, such as `xml`, must not be another split's or folder's.
        files = [file for file in files if file.parent not in occupied and split(file) in (None, split(image))]
        shared = {file: sum(takewhile(bool, map(str.__eq__, file.parts, image.parts, strict=False))) for file in files}
        files = [file for file in files if not all(split_in(p.parts[shared[file] : -1][:1]) for p in (file, image))]
        return [file for file in files if shared[file] == max(shared.values())]

    candidates = {image: fitting(image) for image in lonely}
    claims = Counter(file for files in candidates.values() for file in files)
    for image, files in candidates.items():
        if len(files) == 1 and claims[label := files[0]] == 1:
            pairs[image] = label
            if folded(label.stem) != folded(image.stem):
                ledger.report(label, f"should be called {image.stem}{suffix}, but is used", repaired=True)
            elif listed:
                ledger.report(label.parent, "should be called `labels`, but its files are used", repaired=True)
    paired, doubts = set(pairs.values()), {}
    for image in lonely:
        for file in spare[folded(image.stem)] if not pairs[image] else ():
            # A file in another format, far from this image, more likely belongs to a labelled image of the same name.
            is_anothers = file.suffix.lower() != suffix and folded(image.stem) in labelled
            if file not in paired and (file.parent in homes[image.parent] or not is_anothers):
                doubts[image] = file
    return doubts
