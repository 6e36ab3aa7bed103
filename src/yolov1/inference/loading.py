"""Choosing and loading an engine. No other module of `inference` may reach torch, and this one does so lazily."""

import hashlib
import os
import platform
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

from yolov1.core.errors import FileError, optional_imports, require
from yolov1.core.files import AnyPath
from yolov1.core.locate import SHIPPED, cache_folder, model_file
from yolov1.core.parallel import usable_cores
from yolov1.core.spec import FORMAT, EngineName
from yolov1.inference.engines import Engine, OnnxEngine, OpenVinoEngine


def load_engine(
    model: AnyPath, engine: EngineName = "auto", device: str = "auto", threads: int | None = None
) -> Engine:
    """Open a model. docs/detect.md says what `auto` chooses."""
    require(engine in get_args(EngineName), f"engine must be one of {get_args(EngineName)}")
    require(threads is None or threads >= 1, "threads must be at least 1")
    require(device in ("auto", "cpu") or engine in ("auto", "torch"), f"only the torch engine runs on {device}")
    threads = threads or usable_cores()
    tensors = model_file(model, ".safetensors")
    exact = engine == "auto" and model not in SHIPPED  # only the shipped models are known to keep their mAP in 16 bits
    with optional_imports():
        if engine == "auto":
            if device not in ("auto", "cpu") or (device == "auto" and tensors.suffix == ".safetensors" and _has_gpu()):
                engine = "torch"
            elif tensors.suffix == ".xml" or (model in SHIPPED and find_spec("openvino")):
                engine = "openvino"
        if engine == "torch":
            from yolov1.nn.devices import choose_device
            from yolov1.nn.engine import TorchEngine
            from yolov1.nn.modelfile import load_model

            return TorchEngine(load_model(tensors), choose_device(device), exact)
        path = model_file(model, ".onnx")
        if path.suffix.lower() == ".safetensors":
            path = _exported(path)
        if engine == "openvino":  # other models are not cached, or every run would leave a copy behind
            return OpenVinoEngine(path, threads, exact, _compiled_graphs() if model in SHIPPED else None)
        return OnnxEngine(path, threads)


def _compiled_graphs() -> Path | None:
    """A folder for OpenVINO's cache, which halves the time to load a model. A server's account may have none."""
    try:
        (folder := cache_folder() / "openvino").mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None


def _has_gpu() -> bool:
    """Importing torch takes seconds, so ask it only on a machine that shows signs of a GPU."""
    likely = shutil.which("nvidia-smi") or (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not (likely and find_spec("torch") and find_spec("timm")):
        return False
    from yolov1.nn.devices import choose_device

    return choose_device().type != "cpu"


def _exported(tensors: Path) -> Path:
    """The ONNX form of a safetensors file, exported once into a cache keyed by content."""
    try:
        with tensors.open("rb") as file:
            path = cache_folder() / f"{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}-{FORMAT}.onnx"
    except OSError as error:
        raise FileError(tensors, error) from None
    if not path.exists():
        from yolov1.export.onnx import export_onnx
        from yolov1.nn.modelfile import load_model

        export_onnx(load_model(tensors), path)
    return path
