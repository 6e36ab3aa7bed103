"""YOLO text labels, found through a data.yaml, through Darknet's obj.data, or in bare folders."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from yolov1.core.errors import FileError
from yolov1.core.files import read_lines, read_text, walk
from yolov1.core.names import clean_name
from yolov1.core.spec import MAX_CLASSES
from yolov1.datasets.builder import Builder, Row
from yolov1.datasets.paths import LabelFinder, is_picture, pair_up, relocate, split_named, split_of

MAX_CONFIG_BYTES = 1 << 20
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt", "_classes.txt")
_FOLDERS = {"train": ["train"], "val": ["valid", "val"], "test": ["test"]}


def parse_yaml(path: Path) -> dict[str, Any]:
    """A data.yaml with every scalar as text, so that classes called `no` or `1` keep their names."""
    try:
        config = yaml.load(read_text(path, MAX_CONFIG_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", error)
        raise FileError(path, f"is not valid YAML: {problem}", mark and mark.line + 1) from None
    if config is None:
        raise FileError(path, "is empty")
    return config if isinstance(config, dict) else {}


def read_yaml(path: Path, builder: Builder) -> None:
    """Ultralytics' and Roboflow's layout."""
    config = parse_yaml(path)
    names, stated = _yaml_names(path, config), config.get("path")
    bases = [path.parent / stated.replace("\\", "/"), path.parent] if isinstance(stated, str) else [path.parent]
    builder.declare(names or [])
    places: dict[str, list[Path]] = {}
    for key, value in config.items():
        if key not in ("train", "val", "valid", "validation", "test") or value in ("", "null", "~"):
            continue
        for entry in dict.fromkeys(_texts(path, key, value if isinstance(value, list) else [value])):
            if place := relocate(entry, bases):
                places.setdefault(split_named(key) or key, []).append(place)
            else:
                builder.report(path, f"names {entry[:200]} for {key}, which does not exist")
    for split, folders in _FOLDERS.items():
        usual = (path.parent / form.format(folder) for folder in folders for form in ("{}/images", "images/{}"))
        for place in places.get(split) or [folder for folder in usual if folder.is_dir()][:1]:
            _add_all(_pictures_at(place, bases, builder), split, names, builder)


def _texts(path: Path, key: str, values: Iterable[object]) -> list[str]:
    texts = list(values)
    if not all(isinstance(text, str) for text in texts):
        raise FileError(path, f"`{key}` must hold plain text, not nested lists")
    return texts  # type: ignore[return-value]


def _yaml_names(path: Path, config: dict[str, Any]) -> list[str] | None:
    names = config.get("names")
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise FileError(path, f"`names` must be numbered from 0 to {len(names) - 1}")
        names = [names[str(number)] for number in range(len(names))]
    if not names:
        return names_near(path.parent, [])
    if not isinstance(names, list) or len(names) > MAX_CLASSES or max(map(len, _texts(path, "names", names))) > 1000:
        raise FileError(path, f"`names` must be a list of at most {MAX_CLASSES} class names")
    return [clean_name(name) for name in names]


def read_darknet(path: Path, builder: Builder) -> None:
    """Darknet's obj.data, which names the class list and the picture lists."""
    pairs = (line.partition("=") for _, line in read_lines(path) if not line.startswith("#"))
    config = {key.strip(): value.strip() for key, _, value in pairs}
    bases = [path.parent, path.parent.parent if path.parent.name not in ("", "..") else path.parent / ".."]
    if "train" not in config and "valid" not in config:
        raise FileError(path, "has no `train =` line")
    found = {key: relocate(config[key], bases) for key in ("names", "train", "valid", "test") if config.get(key)}
    for key in [key for key, place in found.items() if place is None]:
        builder.report(path, f"names {config[key][:200]} for {key}, which does not exist")
    names = _read_names(listing) if (listing := found.pop("names", None)) else None
    builder.declare(names or [])
    for key, place in found.items():
        if place:
            _add_all(_pictures_at(place, bases, builder), split_named(key) or key, names, builder)


def read_folders(root: Path, files: Sequence[Path], builder: Builder) -> None:
    """Pictures and text files with no configuration. Splits come from lists such as train.txt, or from folder names."""
    pictures = [file for file in files if is_picture(file)]
    stems = {picture.stem for picture in pictures}
    texts = [file for file in files if file.suffix.lower() == ".txt" and file.name.lower() not in NAME_FILES]
    names = names_near(root, files)
    builder.declare(names or [])
    lists = [file for file in texts if file.parent == root and file.stem not in stems and split_named(file.stem)]
    listed = {
        picture.resolve(): split
        for split in _FOLDERS
        for file in lists
        if split_named(file.stem) == split
        for picture in _pictures_at(file, [root], builder)
    }
    labels = [file for file in texts if file not in lists and not file.name.lower().startswith(("readme", "licen"))]
    splits = {folder: split_of(folder, root) for folder in {picture.parent for picture in pictures}}
    for picture, label in pair_up(pictures, labels, ".txt", builder).items():
        _add(picture, (listed and listed.get(picture.resolve())) or splits[picture.parent], label, names, builder)


def names_near(root: Path, files: Sequence[Path]) -> list[str] | None:
    """The class list in the dataset or, when the root is one split of it, just above."""
    above = [folder / name for folder in (root, *root.resolve().parents[:1]) for name in (*NAME_FILES, "data.yaml")]
    inside = [file for file in files if file.name.lower() in NAME_FILES or file.suffix == ".names"]
    for file in [*sorted(inside, key=lambda file: len(file.parts)), *filter(Path.is_file, above)]:
        if file.suffix != ".yaml":
            return _read_names(file)
        if (config := parse_yaml(file)).get("names"):
            return _yaml_names(file, config)
    return None


def _read_names(path: Path) -> list[str]:
    if lines := read_lines(path):
        return [clean_name(line) for _, line in lines]
    raise FileError(path, "is an empty list of classes")


def _pictures_at(place: Path, bases: Sequence[Path], builder: Builder) -> Iterator[Path]:
    """The pictures in a folder, or on a list."""
    if place.is_dir():
        yield from filter(is_picture, walk(place))
        return
    for number, line in read_lines(place):
        if picture := relocate(line, [place.parent, *bases]):
            yield picture
        else:
            builder.report(place, f"names {line[:200]}, which is missing", number)


def _add_all(pictures: Iterable[Path], split: str, names: list[str] | None, builder: Builder) -> None:
    find = LabelFinder(".txt")
    for picture in pictures:
        _add(picture, split, find(picture), names, builder)


def _add(picture: Path, split: str, label: Path | None, names: list[str] | None, builder: Builder) -> None:
    try:
        rows = read_rows(label, names, builder) if label else []
    except FileError as error:
        builder.report(Path(error.file), f"{error.cause}; its picture is left out")
    else:
        builder.add(picture, split, label, rows, fractions=True)


def read_rows(path: Path, names: list[str] | None, builder: Builder) -> list[Row]:
    """One label file: `class x y w h` for a box (a score may follow), `class x1 y1 x2 y2 ...` for a polygon."""
    rows, lines = [], [(number, line) for number, line in read_lines(path) if not line.startswith("#")]
    for number, line in lines:
        try:
            label, values = _numbers(line, len(names) if names else MAX_CLASSES)
        except ValueError as error:
            builder.report(path, f"{error}; the row is left out", number)
        else:
            rows.append(Row(names[label] if names else str(label), _corners(values), number))
    if lines and not rows:  # as background, the picture would teach that its objects are not there
        raise FileError(path, "has no usable row")
    return rows


def _numbers(line: str, classes: int) -> tuple[int, list[float]]:
    try:
        label, *values = map(float, line.partition("#")[0].split())
    except ValueError:
        raise ValueError("expected numbers with spaces between them and decimal points") from None
    if len(values) < 4 or (len(values) > 5 and len(values) % 2):
        raise ValueError(f"{len(values)} numbers after the class are neither a box nor a polygon")
    if not (label.is_integer() and 0 <= label < classes):
        raise ValueError(f"class {label:g} is not one of 0 to {classes - 1}")
    if max(values) > 1.5:
        raise ValueError("the numbers look like pixels, not fractions of the picture")
    return int(label), values


def _corners(values: list[float]) -> tuple[float, float, float, float]:
    if len(values) > 5:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
