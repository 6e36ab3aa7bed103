"""Reading a dataset from its folder, its .zip file or one of its files.

The steps are the same in every layout:

1. `inventory.py` lists the files, and `recognition.py` tells the layout from them.
2. `layouts.py` ties each image to its labels, which the module of their format reads.
3. `subsets.py` gives each image its split.
4. `builder.py` checks the boxes against the image.
5. `ledger.py` reports every file that was not used.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.files import RESULTS_MARK, AnyPath
from yolov1.core.names import folded
from yolov1.datasets import layouts
from yolov1.datasets.builder import Builder
from yolov1.datasets.config import CONFIG_SUFFIXES, is_class_file, read_config
from yolov1.datasets.csvfile import read_csv
from yolov1.datasets.dataset import Dataset
from yolov1.datasets.finder import ImageFinder
from yolov1.datasets.formats import UNSUPPORTED, format_of
from yolov1.datasets.inventory import Inventory
from yolov1.datasets.labels import Entry
from yolov1.datasets.layouts import ANNOTATION_READERS, PER_IMAGE_SUFFIXES
from yolov1.datasets.ledger import Ledger
from yolov1.datasets.pairing import image_stem, label_folders
from yolov1.datasets.paths import IMAGE_FOLDERS, LABEL_FOLDERS, is_image_name, most_held_out, split_in, split_named
from yolov1.datasets.recognition import CONFIGURED, layout_of, main_config, no_labels
from yolov1.datasets.subsets import ImageList, assign_splits, find_lists, is_list, listed_splits, read_list, voc_folder

_NOT_ANNOTATED = "no annotation file names it"


def load_dataset(source: AnyPath) -> Dataset:
    """Read a YOLO, Darknet, VOC, COCO, LabelMe, CVAT or CSV dataset from a folder, a .zip file or its main file.

    Every image, label file and list that is not used is in `left_out`, and `problems` gives the reasons.
    """
    path = Path(source).expanduser()
    try:
        if not path.exists():
            raise FileError(path, "no such file or folder")
        return _read_folder(path, path) if path.is_dir() else _read_file(path)
    except OSError as error:
        raise FileError(error.filename or path, error) from None


def _read_file(path: Path) -> Dataset:
    suffix, kind = path.suffix.lower(), format_of(path)
    if suffix == ".zip":
        return _read_archive(path)
    if suffix in CONFIG_SUFFIXES:
        return _read_configured(path, path, Builder(Ledger(Inventory(path.parent))))
    if kind in UNSUPPORTED:
        raise FileError(path, UNSUPPORTED[kind])
    layout = kind or {".json": "COCO", ".csv": "CSV"}.get(suffix)  # if it is neither, its reader says what it lacks
    if layout in ANNOTATION_READERS:
        builder = _builder_around(path)
        entries = layouts.annotated_entries(layout, [path], builder.inventory.images, builder)
        return _build(path, layout, assign_splits(entries, [], builder.ledger), builder, whole=False)
    if suffix == ".txt" and not is_class_file(path):
        file = path if voc_folder(path) or not voc_folder(path.resolve()) else path.resolve()
        if _is_chosen_list(file, (builder := _builder_around(file)).inventory):
            return _read_list(file, builder)
    if suffix in (".txt", ".names", ".xml", ".json"):
        return _read_folder(path.parent, path)
    raise FileError(path, "is not a dataset; give its folder, a .zip file, data.yaml, obj.data or an annotation file")


def _read_archive(path: Path) -> Dataset:
    from yolov1.datasets.archive import unpacked

    folder = unpacked(path)
    listing = Inventory(folder).listing(folder)
    root = listing.folders[0] if len(listing.folders) == 1 and not listing.images + listing.texts else folder

    @cache
    def in_archive(problem: FileError) -> FileError:
        """Users know the file by its place in the archive, not in the cache."""
        file, cause = (text.replace(str(folder), str(path)) for text in (problem.file, problem.cause))
        return FileError(file, cause, problem.line)

    try:
        dataset = _read_folder(root, folder, may_climb=root != folder)
    except FileError as error:
        raise in_archive(error) from None
    dataset.problems = list(map(in_archive, dataset.problems))
    inside = {file: problem for file, problem in dataset.left_out.items() if file.is_relative_to(folder)}
    dataset.left_out = {path / file.relative_to(folder): in_archive(problem) for file, problem in inside.items()}
    return dataset


def _builder_for(root: Path) -> Builder:
    inventory = Inventory(root)
    if error := inventory.listing(root).error:
        raise FileError(root, error)
    inventory.add(root)
    return Builder(Ledger(inventory))


def _builder_around(file: Path) -> Builder:
    """For a list or annotation file: its folder or, if that is only for such files, the folder above."""
    builder = _builder_for(voc_folder(file) or file.parent)
    name = builder.inventory.root.resolve().name.lower()
    if name in LABEL_FOLDERS or (not builder.inventory.images and name in ("data", "lists", "splits", "csv", "meta")):
        return _builder_for(_above(builder.inventory.root))
    return builder


def _above(folder: Path) -> Path:
    return folder.parent if folder.name not in ("", "..") else folder.resolve().parent


def _is_chosen_list(path: Path, inventory: Inventory) -> bool:
    """Whether a text file that the user named is a list of images, rather than one image's labels."""
    finder = ImageFinder(inventory, inventory.images)
    if finder.knows(path.stem) and not voc_folder(path):
        return False
    return is_list(path) or any(finder.knows(name) for _, name in read_list(path).lines[:10])


def _read_list(path: Path, builder: Builder) -> Dataset:
    """Only the images that one list names, in the split that the list is named after."""
    ledger, inventory, chosen = builder.ledger, builder.inventory, read_list(path)
    named = (inventory.find(path.parent / name) for _, name in chosen.lines if is_image_name(name))
    for folder in dict.fromkeys(image.parent for image in named if image):  # they may lie outside the list's folder
        layouts.add_surroundings(folder, inventory.root, builder)
    layout, files = layout_of(inventory.images, inventory.texts, use_config=False)
    if not layout:
        raise no_labels(path, inventory)
    listed = listed_splits(inventory.images, [chosen], ledger)
    images = [image for image in inventory.images if files or inventory.key(image) in listed]
    entries = [e for e in _entries(layout, files, images, inventory.texts, builder) if inventory.key(e.image) in listed]
    for image in set(images) - {entry.image for entry in entries} if files else ():
        if inventory.key(image) in listed:
            ledger.skip(image, _NOT_ANNOTATED)
    split = split_named(path.stem)
    pairs = [(entry, split) for entry in entries] if split else assign_splits(entries, [], ledger)
    return _build(path, layout, pairs, builder, whole=False)


def _read_configured(path: Path, source: Path, builder: Builder) -> Dataset:
    inventory, config = builder.inventory, read_config(path, builder.ledger)
    if written_by_detect := RESULTS_MARK in inventory.listing(path.parent).names:
        inventory.add(path.parent)
    pairs = list(layouts.configured_entries(config, path.parent, builder))
    if written_by_detect:  # each later `detect --out` to the same folder made a subfolder
        named = {inventory.key(entry.image) for entry, _ in pairs}
        pairs += [
            (entry, split) for entry, split in _model_labelled(builder) if inventory.key(entry.image) not in named
        ]
    return _build(source, config.layout, pairs, builder)


def _read_folder(root: Path, source: Path, may_climb: bool = True) -> Dataset:
    builder = _builder_for(root)
    ledger, inventory = builder.ledger, builder.inventory
    if root.parent.name.lower() in IMAGE_FOLDERS:  # `images/val` has its labels in `labels/val`
        for folder in label_folders(root, inventory):
            inventory.add(folder)
    images, texts = inventory.images, inventory.texts
    for folder in inventory.model_labelled:  # each of these has a data.yaml of its own
        images, texts = ([file for file in files if not inventory.is_inside(file, folder)] for files in (images, texts))
    layout, files = layout_of(images, texts)
    if layout == CONFIGURED:
        return _read_configured(main_config(root, files), source, builder)
    if not layout and not inventory.model_labelled:
        if may_climb and root.resolve().name.lower() in (*IMAGE_FOLDERS, *LABEL_FOLDERS):
            return _read_folder(_above(root), source, False)  # the root is one half of an images-and-labels pair
        raise no_labels(source, inventory)

    entries = _entries(layout, files, images, texts, builder) if layout else []
    lists = find_lists(texts, {entry.file for entry in entries}, ledger)
    if layout in PER_IMAGE_SUFFIXES and not lists:  # train_labels.csv and test_labels.csv, made from the label files
        tables = [
            file for file in texts if file.suffix == ".csv" and split_named(file.stem) and format_of(file) == "CSV"
        ]
        lists = [ImageList(file, [(one.place, one.name) for one in read_csv(file).records]) for file in tables]
    pairs = [*assign_splits(entries, lists, ledger), *_model_labelled(builder)]
    return _build(source, layout or "YOLO", pairs, builder)


def _model_labelled(builder: Builder) -> Iterator[tuple[Entry, str]]:
    inventory = builder.inventory
    for folder in list(inventory.model_labelled):
        around = split_in(inventory.names_below(folder.parts)) or inventory.own_split
        for entry, split in layouts.configured_entries(
            read_config(folder / "data.yaml", builder.ledger), folder, builder
        ):
            yield entry, most_held_out([split, around]) or split


def _entries(
    layout: str, files: Sequence[Path], images: Sequence[Path], texts: Sequence[Path], builder: Builder
) -> list[Entry]:
    if layout in ANNOTATION_READERS:
        return layouts.annotated_entries(layout, files, images, builder)
    return layouts.per_image_entries(layout, images, texts, builder)


def _build(
    source: Path, layout: str, pairs: Iterable[tuple[Entry, str]], builder: Builder, whole: bool = True
) -> Dataset:
    """Unless the `whole` dataset was asked for, files that the source does not name are not reported."""
    for entry, split in pairs:
        builder.add(entry, split)
    builder.samples()
    return builder.finish(source, layout, builder.ledger.close(_reasons(layout, builder.inventory) if whole else None))


def _reasons(layout: str, inventory: Inventory) -> Callable[[Path], str]:
    """Why a file that no reader mentioned is not used."""
    suffix = PER_IMAGE_SUFFIXES.get(layout.replace("Darknet", "YOLO"))
    stems = cache(lambda: {folded(image.stem) for image in inventory.images})

    def reason_for(file: Path) -> str:
        if is_image_name(file.name):
            return "no split of the configuration includes it" if suffix else _NOT_ANNOTATED
        if layout == "CSV" and file.suffix.lower() == ".csv" and not format_of(file):
            return "it has no header with filename, class, xmin, ymin, xmax and ymax"
        if file.suffix.lower() != suffix or is_class_file(file):
            return f"the dataset is read as {layout}, which does not use this file"
        if image_stem(file) in stems():
            return "no image that is used has it as its label file"
        return "there is no image of the same name"

    return reason_for
