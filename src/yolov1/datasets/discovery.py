"""Finding a dataset's layout from a folder or from one of its files."""

from collections.abc import Sequence
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.files import AnyPath, walk
from yolov1.core.names import folded
from yolov1.datasets import coco, voc, yolo
from yolov1.datasets.builder import Builder
from yolov1.datasets.dataset import Dataset
from yolov1.datasets.paths import LABEL_FOLDERS, PICTURE_FOLDERS, is_picture


def load_dataset(source: AnyPath) -> Dataset:
    """Read a VOC, YOLO, COCO or Darknet dataset. What is unusable is left out, and listed in `problems`."""
    path = Path(source).expanduser()
    try:
        if not path.exists():
            raise FileError(path, "no such file or folder")
        return (_read_folder(path) if path.is_dir() else _read_file(path)).finish(path)
    except OSError as error:
        raise FileError(error.filename or path, error) from None


def _read_file(path: Path) -> Builder:
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        yolo.read_yaml(path, builder := Builder("YOLO"))
    elif suffix == ".data":
        yolo.read_darknet(path, builder := Builder("Darknet"))
    elif suffix == ".json":
        root = path.resolve().parents[1] if path.resolve().parent.name.lower() == "annotations" else path.parent
        coco.read_coco(root, [path], list(walk(root)), builder := Builder("COCO"))
    elif suffix in (".txt", ".names", ".xml"):
        folder = path.resolve().parent
        builder = _read_folder(folder.parents[1] if folder.parts[-2:] == ("ImageSets", "Main") else folder)
    else:
        raise FileError(path, "is not a dataset; give its folder, data.yaml, obj.data or COCO JSON file")
    return builder


def _read_folder(root: Path) -> Builder:
    files = list(walk(root))
    by_suffix: dict[str, list[Path]] = {}
    for file in files:
        by_suffix.setdefault(file.suffix.lower().replace(".yml", ".yaml"), []).append(file)
    stems = {folded(file.stem) for file in files if is_picture(file)}
    has = {suffix: sum(folded(f.stem) in stems for f in by_suffix.get(suffix, [])) for suffix in (".xml", ".txt")}

    configs = [f for f in by_suffix.get(".yaml", []) if _mentions(f, b"train:") and _mentions(f, b"names:", b"nc:")]
    configs = configs or [file for file in by_suffix.get(".data", []) if _mentions(file, b"train")]
    if configs and (has[".txt"] or not stems):
        return _read_file(_only(root, configs))
    jsons = [file for file in by_suffix.get(".json", []) if folded(file.stem) not in stems]
    keys = (b'"images"', b'"annotations"', b'"categories"')
    jsons = [file for file in jsons if file.name.endswith(".coco.json") or _mentions(file, *keys)]
    if jsons := [file for file in jsons if file.name.startswith("instances")] or jsons:
        coco.read_coco(root, jsons, files, builder := Builder("COCO"))
    elif has[".xml"] and has[".xml"] >= has[".txt"]:
        voc.read_voc(root, files, builder := Builder("VOC"))
    elif has[".txt"]:
        yolo.read_folders(root, files, builder := Builder("YOLO"))
    elif root.resolve().name.lower() in (*PICTURE_FOLDERS, *LABEL_FOLDERS):
        builder = _read_folder(root.resolve().parent)  # one half of a pictures-and-labels pair
    else:
        raise FileError(root, f"has {len(stems)} pictures and no labels for them: no VOC XML, YOLO text or COCO JSON")
    return builder


def _mentions(path: Path, *words: bytes) -> bool:
    """Whether the start of a file has any of the words, which tells a dataset's files from others of their suffix."""
    with path.open("rb") as file:
        start = file.read(1 << 18).replace(b"\0", b"")  # UTF-16 has one beside each letter
    return any(word in start for word in words)


def _only(root: Path, configs: Sequence[Path]) -> Path:
    depth = min(len(config.parts) for config in configs)
    nearest = [config for config in configs if len(config.parts) == depth]
    usual = [config for config in nearest if config.name in ("data.yaml", "obj.data")]
    if len(usual or nearest) > 1:
        raise FileError(root, f"holds several datasets; name the one you mean: {', '.join(map(str, nearest[:5]))}")
    return (usual or nearest)[0]
