"""The files that describe a YOLO dataset: data.yaml, Darknet's obj.data, and lists of class names."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from yolov1.core.errors import FileError
from yolov1.core.files import read_lines, read_text
from yolov1.core.names import clean_name
from yolov1.core.spec import MAX_CLASSES
from yolov1.datasets.formats import start_of
from yolov1.datasets.ledger import Ledger
from yolov1.datasets.paths import is_split_name, split_named

MAX_CONFIG_BYTES = 1 << 20
CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
_CLASS_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt", "_classes.txt")
_USUAL_FOLDERS = {"train": ["train"], "val": ["valid", "val"], "test": ["test"]}
_NOT_A_PATH = re.compile(r"|~|null|none|true|false|[\d.]+%?", re.I)


class ClassList(NamedTuple):
    """What the numbers in a label file mean. Without names, the classes are called by their numbers."""

    file: Path | None
    names: tuple[str, ...] = ()
    keypoints: int = 0
    """How many numbers for keypoints follow each box."""
    first_id: int = 0
    complete: bool = True
    """False if the configuration states more classes than it names."""


class Config(NamedTuple):
    layout: str
    classes: ClassList
    subsets: list[tuple[str, Path]]
    """Each subset's name, and its folder or list of images."""
    bases: list[Path]
    """The folders from which relative paths may start."""


def is_config(path: Path) -> bool:
    """Whether a YAML or .data file describes a dataset, rather than a model or a training run."""
    if path.suffix.lower() == ".data":
        return bool(re.search(r"(?m)^\s*(train|valid)\s*=", start_of(path)))
    start = start_of(path)
    has_classes = re.search(r"\b(names|nc)\W*:", start)
    if not (has_classes or path.stem.lower() in ("data", "dataset") or re.search(r"(?im)^\W*train\W*:", start)):
        return False
    try:
        config = _parse_yaml(path)
    except FileError:
        if (has_classes and "train" in start) or path.name == "data.yaml":
            raise
        return False
    subsets = [value for key, value in config.items() if _is_subset(key, value)]
    return bool(subsets) and bool(has_classes or path.stem.lower() in ("data", "dataset") or "val" in config)


def read_config(path: Path, ledger: Ledger) -> Config:
    ledger.use(path)
    return (_read_darknet if path.suffix.lower() == ".data" else _read_yaml)(path, ledger)


def _read_yaml(path: Path, ledger: Ledger) -> Config:
    """The layout of Ultralytics, Roboflow and CVAT."""
    config, inventory, bases = _parse_yaml(path), ledger.inventory, [path.parent]
    if isinstance(stated := config.get("path"), str):
        moved = inventory.relocate(stated, bases)
        bases = [path.parent / stated.replace("\\", "/"), *filter(None, [moved]), path.parent]
    classes = _counted(_yaml_classes(path, config), "nc", config.get("nc"), path, ledger)
    subsets = []
    for key, value in config.items():
        if _is_subset(key, value):
            entries = dict.fromkeys(_texts(path, key, value if isinstance(value, list) else [value]))
            subsets += [(key, place) for entry in entries if (place := _locate(path, key, entry, bases, ledger))]
    for split, folders in _USUAL_FOLDERS.items():
        if not any(split_named(key) == split for key, _ in subsets):
            usual = (path.parent / form.format(folder) for folder in folders for form in ("{}/images", "images/{}"))
            named = [place for _, place in subsets]
            subsets += [(split, place) for place in filter(None, map(inventory.find, usual)) if place not in named][:1]
    return Config("YOLO", classes, subsets, bases)


def _is_subset(key: str, value: object) -> bool:
    """CVAT writes a key for every subset, whatever its name: `Validation: Validation.txt`, `default: default.txt`."""
    if isinstance(value, list):
        return bool(split_named(key))
    if not isinstance(value, str) or _NOT_A_PATH.fullmatch(value):
        return False
    is_own = value.removeprefix("./") in (f"{key}.txt", f"images/{key}", f"{key}/images") and key != "names"
    return is_own or is_split_name(key) or bool(split_named(key) and "label" not in key and "ann" not in key)


def _read_darknet(path: Path, ledger: Ledger) -> Config:
    pairs = (line.partition("=") for _, line in read_lines(path) if not line.startswith("#"))
    config = {key.strip(): value.strip() for key, _, value in pairs if value.strip()}
    bases = [path.parent, path.parent.parent if path.parent.name not in ("", "..") else path.parent / ".."]
    keys = [key for key in config if is_split_name(key) and key != "eval"]  # Darknet's `eval` names a metric
    if not keys:
        raise FileError(path, "has no `train =` line")
    names = _locate(path, "names", config["names"], bases, ledger) if "names" in config else None
    classes = _counted(
        read_class_list(names) if names else ClassList(None), "classes", config.get("classes"), path, ledger
    )
    subsets = [(key, place) for key in keys if (place := _locate(path, key, config[key], bases, ledger))]
    return Config("Darknet", classes, subsets, bases)


def _locate(path: Path, key: str, written: str, bases: list[Path], ledger: Ledger) -> Path | None:
    if not (place := ledger.inventory.relocate(written, bases)):
        ledger.report(path, f"names {written[:200]} for {key[:40]}, which does not exist")
    return place


def _counted(classes: ClassList, key: str, stated: object, path: Path, ledger: Ledger) -> ClassList:
    """Compare the number of classes that a configuration states with the names that it gives."""
    count = len(classes.names)
    if not (count and isinstance(stated, str) and re.fullmatch("[0-9]{1,9}", stated)) or int(stated) == count:
        return classes
    ledger.report(path, f"`{key}` is {stated}, but the number of class `names` is {count}; only those names are used")
    return classes._replace(complete=int(stated) < count)


def _parse_yaml(path: Path) -> dict[str, Any]:
    """Every scalar is read as text, so that classes called `no` or `1` keep their names."""
    try:
        config = yaml.load(read_text(path, MAX_CONFIG_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", error)
        raise FileError(path, f"is not valid YAML: {problem}", mark and mark.line + 1) from None
    if config is None:
        raise FileError(path, "is empty")
    return config if isinstance(config, dict) else {}


def _texts(path: Path, key: str, values: Iterable[object]) -> list[str]:
    texts = list(values)
    if not all(isinstance(text, str) for text in texts):
        raise FileError(path, f"`{key}` must hold plain text, not nested lists")
    return texts  # type: ignore[return-value]


def _yaml_classes(path: Path, config: dict[str, Any]) -> ClassList:
    names, shape = config.get("names") or [], config.get("kpt_shape") or ["0", "0"]
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise FileError(path, f"`names` must be numbered from 0 to {len(names) - 1}, as YOLO's ids start at 0")
        names = [names[str(number)] for number in range(len(names))]
    if (
        not isinstance(names, list)
        or len(names) > MAX_CLASSES
        or any(len(n) > 1000 for n in _texts(path, "names", names))
    ):
        raise FileError(path, f"`names` must be a list of at most {MAX_CLASSES} class names")
    if not isinstance(shape, list) or not re.fullmatch("[0-9]{1,6} [0-3]", " ".join(_texts(path, "kpt_shape", shape))):
        raise FileError(path, "`kpt_shape` must be two whole numbers, such as [17, 3]")
    classes = ClassList(path, tuple(map(clean_name, names)), int(shape[0]) * int(shape[-1]))
    beside = [] if names else [file for name in _CLASS_FILES if (file := path.parent / name).is_file()]
    return read_class_list(beside[0])._replace(keypoints=classes.keypoints) if beside else classes


def is_class_file(path: Path) -> bool:
    name = path.name.lower()
    return name in _CLASS_FILES or name == "data.yaml" or name.endswith(".names")


def read_class_list(path: Path) -> ClassList:
    if path.suffix.lower() == ".yaml":
        return _yaml_classes(path, _parse_yaml(path))
    if lines := read_lines(path):
        return ClassList(path, tuple(clean_name(line) for _, line in lines))
    raise FileError(path, "is an empty list of classes")


def class_list_near(folder: Path, levels: int = 1) -> ClassList | None:
    """The class list in a folder or just above it, for a folder that is one split of a dataset."""
    places = (folder, *folder.resolve().parents[:levels])
    files = (place / name for place in places for name in ("data.yaml", *_CLASS_FILES))
    return next((one for one in map(read_class_list, filter(Path.is_file, files)) if one.names), None)
