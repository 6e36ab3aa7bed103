"""From what a user calls a model to its file."""

import os
from pathlib import Path

from yolov1.core.catalogue import CHECKPOINTS, DEFAULT_MODEL, ShippedName
from yolov1.core.errors import FileError
from yolov1.core.files import AnyPath
from yolov1.core.presets import PRESETS

PACKAGE = Path(__file__).parents[1]
SUFFIXES = (".onnx", ".safetensors", ".xml")


def model_file(source: AnyPath, suffix: str) -> Path:
    """The file of a shipped model's name or of a run's folder, with `suffix` if there is one; or the file itself."""
    try:
        return _model_file(source, suffix)
    except OSError as error:
        raise FileError(source, error) from None


def _model_file(source: AnyPath, suffix: str) -> Path:
    path = Path(source).expanduser()
    if isinstance(source, str) and source in CHECKPOINTS:
        if not isinstance(source, ShippedName) and any(path.glob("model.*")):
            raise FileError(
                source,
                f"names both a shipped model and a folder here. For the folder, write ./{source}; "
                f"for the shipped model, rename the folder or run from another one",
            )
        # A model that is too large for the wheel is in a source checkout, or below the current folder.
        folders = [PACKAGE] if CHECKPOINTS[source].in_wheel else [PACKAGE.parents[1], Path()]
        stems = [folder / "weights" / source for folder in folders]
        cause = f"is not in the wheel; give the path of weights/{source}.safetensors in the yolov1 repository"
    elif path.is_dir():
        stems, cause = [path / "model"], "holds no model.safetensors, model.onnx or model.xml"
    elif not path.exists() and str(path) in PRESETS:
        advice = "`yolov1 import-darknet` reads the authors' weights, and `classic` has the paper's grid and loss"
        advice = advice if PRESETS[str(path)].plain else f"the default model is `{DEFAULT_MODEL}`"
        raise FileError(source, f"no weights ship for this network, but `yolov1 train --preset` trains it; {advice}")
    elif not path.exists():
        raise FileError(path, f"no such model; give a run's folder, a model file, or one of {', '.join(CHECKPOINTS)}")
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
