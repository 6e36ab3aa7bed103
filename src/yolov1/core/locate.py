"""From what a user calls a model to its file."""

import os
from pathlib import Path

from yolov1.core.errors import FileError
from yolov1.core.files import AnyPath

PACKAGE = Path(__file__).parents[1]
SHIPPED = ("small", "classic", "large")
SUFFIXES = (".onnx", ".safetensors", ".xml")


def model_file(source: AnyPath, suffix: str) -> Path:
    """The file of a shipped model's name or of a run's folder, with `suffix` if there is one; or the file itself."""
    path = Path(source).expanduser()
    if source in SHIPPED:
        # `large` is too big for the wheel: look in a source checkout, and below the current folder.
        stems = [folder / "weights" / source for folder in (PACKAGE, PACKAGE.parents[1], Path())]
        cause = "is not in the wheel; give the path of weights/large.safetensors in the yolov1 repository"
    elif path.is_dir():
        stems, cause = [path / "model"], "holds no model.safetensors, model.onnx or model.xml"
    elif not path.exists():
        raise FileError(path, f"no such model; give a run's folder, a model file, or one of {', '.join(SHIPPED)}")
    elif path.suffix.lower() not in SUFFIXES:
        raise FileError(path, f"is not a model file: those end in {', '.join(SUFFIXES)}")
    else:
        return path
    for candidate in (stem.with_suffix(ending) for stem in stems for ending in (suffix, *SUFFIXES)):
        if candidate.is_file():
            return candidate
    raise FileError(source, cause)


def cache_folder() -> Path:
    """Where models exported on demand are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "yolov1"
