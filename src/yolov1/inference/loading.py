"""Choosing and loading an engine. No other module of `inference` may reach torch, and this one does so lazily."""

import atexit
import ctypes
import hashlib
import os
import shutil
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

import numpy as np

from yolov1.core.catalogue import CHECKPOINTS, ShippedName
from yolov1.core.detections import Outputs
from yolov1.core.errors import FileError, optional_imports, require
from yolov1.core.files import AnyPath
from yolov1.core.locate import cache_folder, model_file
from yolov1.core.spec import FORMAT, MAX_SIZE, EngineName, ModelSpec
from yolov1.inference.engines import Engine, OnnxEngine, OpenVinoEngine


@dataclass(frozen=True)
class _Request:
    model: AnyPath
    engine: EngineName
    device: str
    threads: int | None
    size: int | None

    @property
    def shipped(self) -> bool:
        return isinstance(self.model, ShippedName)

    @property
    def has_tensors(self) -> bool:
        """Whether torch can load the model."""
        return self.shipped or model_file(self.model, ".safetensors").suffix.lower() == ".safetensors"


def load_engine(
    model: AnyPath,
    engine: EngineName = "auto",
    device: str = "auto",
    threads: int | None = None,
    size: int | None = None,
) -> PortableEngine:
    """Open a model, for an input of `size` pixels a side if that is given. docs/detect.md says what `auto` chooses."""
    require(engine in get_args(EngineName), f"engine must be one of {get_args(EngineName)}")
    require(threads is None or threads >= 1, "threads must be at least 1")
    whole = isinstance(size, Integral) and 1 <= int(size) <= MAX_SIZE
    require(size is None or whole, f"size must be one whole number from 1 to {MAX_SIZE}; the input is square")
    require(device in ("auto", "cpu") or engine in ("auto", "torch"), f"only the torch engine runs on {device}")
    model_file(model, ".onnx")  # so that an error names the model as it was given
    model = (
        ShippedName(model) if isinstance(model, str) and model in CHECKPOINTS else Path(model).expanduser().absolute()
    )
    return PortableEngine(_Request(model, engine, device, threads, size))


class PortableEngine:
    """An engine that can be pickled, and used after a fork. In another process it opens its model again."""

    def __init__(self, request: _Request) -> None:
        self._request, self._lock = request, threading.Lock()
        self._engine: Engine | None = None
        self._may_move = request.engine == request.device == "auto"
        self._use(_open(request))
        _ENGINES.add(self)

    def _use(self, engine: Engine) -> Engine:
        self._engine, self.spec, self.name, self.batch = engine, engine.spec, engine.name, engine.batch
        return engine

    def run(self, images: np.ndarray, shared: bool = False) -> Outputs[np.ndarray]:
        with self._lock:
            engine = self._engine or self._use(_unchanged(_open(self._request), self.spec, self._request))
        return engine.run(images, shared)

    def expect_many(self) -> None:
        """Move to a GPU, if the choice was left open and there is one. Importing torch pays only for a long job."""
        with self._lock:
            request = self._request
            may_move, self._may_move = self._may_move, False
            if may_move and "torch" not in _inherited and _has_gpu() and request.has_tensors:
                self._use(_open(replace(request, device="cuda")))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._request, self.spec.to_json())

    def _forget(self) -> None:
        # A fork copies a runtime without its threads. Running it would wait for them for ever, and so would destroying
        # it, even at exit. The extra reference keeps it from being destroyed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._engine))
        self._engine, self._lock = None, threading.Lock()


_ENGINES: weakref.WeakSet[PortableEngine] = weakref.WeakSet()
_inherited: set[str] = set()
"""The runtimes that a parent process had imported before it forked this one."""


def _after_fork() -> None:
    _inherited.update({"openvino", "torch"} & sys.modules.keys())
    for engine in _ENGINES:
        engine._forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@lru_cache(4)
def _unpickled(request: _Request, spec: str) -> Engine:
    """Cached, because a process pool sends the Detector again with every task."""
    return _unchanged(PortableEngine(request), ModelSpec.from_json(spec, request.model), request)


def _unchanged(engine: Engine, spec: ModelSpec, request: _Request) -> Engine:
    if engine.spec != spec:
        raise FileError(request.model, "has changed since the Detector was made; make a new Detector")
    return engine


def _open(request: _Request) -> Engine:
    path = model_file(request.model, ".onnx")
    with optional_imports():
        if request.engine == "torch" or request.device not in ("auto", "cpu"):
            return _torch_engine(request)
        if path.suffix.lower() == ".safetensors":
            return _graph_engine(_exported(request), request)
        opened = _graph_engine(path, request)
        if request.size in (None, opened.spec.size):
            return opened
        if not request.has_tensors:
            raise FileError(path, f"is fixed at size {opened.spec.size}; another size needs its .safetensors file")
        return _graph_engine(_exported(request), request)


def _graph_engine(path: Path, request: _Request) -> Engine:
    shipped, only_openvino = request.shipped, path.suffix.lower() == ".xml"
    # `auto` allows bfloat16 only for the models that are known to keep their mAP in it. Without bfloat16, OpenVINO is
    # hardly quicker than ONNX Runtime, and it takes longer to start.
    bfloat16 = shipped and CHECKPOINTS[str(request.model)].bfloat16
    if "openvino" in _inherited:  # its thread pools belong to the process, so even a new model would hang
        if only_openvino:
            raise FileError(path, "needs OpenVINO, which cannot run after a fork; load it in each worker, or use ONNX")
    elif request.engine == "openvino" or (
        request.engine == "auto" and (only_openvino or (bfloat16 and find_spec("openvino")))
    ):
        exact = request.engine == "auto" and not bfloat16
        # Caching halves the time to load. Other models are not cached, or every run would leave a copy behind.
        return OpenVinoEngine(path, request.threads, exact, _cache("openvino") if shipped else None)
    return OnnxEngine(path, request.threads)


def _torch_engine(request: _Request) -> Engine:
    from yolov1.nn.devices import choose_device
    from yolov1.nn.engine import TorchEngine
    from yolov1.nn.modelfile import load_model

    if "torch" in _inherited:
        sys.modules["torch"].set_num_threads(1)  # OpenMP's threads do not survive a fork
    return TorchEngine(load_model(request.model, request.size), choose_device(request.device))


def _has_gpu() -> bool:
    """Importing torch takes seconds, so it is asked only on a machine that has NVIDIA's driver."""
    if not (shutil.which("nvidia-smi") and find_spec("torch") and find_spec("timm")):
        return False
    from yolov1.nn.devices import choose_device

    return choose_device().type == "cuda"


def _exported(request: _Request) -> Path:
    """A model's tensors as ONNX. They are exported once, into a cache whose key is their content and the size."""
    tensors, size = model_file(request.model, ".safetensors"), request.size
    try:
        with tensors.open("rb") as file:
            name = f"{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}{f'-{size}' if size else ''}-{FORMAT}.onnx"
    except OSError as error:
        raise FileError(tensors, error) from None
    with suppress(OSError, RuntimeError):  # a cache that was filled earlier may be read-only now
        if (path := cache_folder() / name).exists():
            return path
    if not (path := (_cache() or _temporary_cache()) / name).exists():
        from yolov1.export.onnx import export_onnx
        from yolov1.nn.modelfile import load_model

        export_onnx(load_model(request.model, size), path)
    return path


def _cache(subfolder: str = "") -> Path | None:
    """A writable folder in the user's cache. A server's account may have none."""
    try:
        (folder := cache_folder() / subfolder).mkdir(parents=True, exist_ok=True)
    except OSError, RuntimeError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@cache
def _temporary_cache() -> Path:
    """A private folder that lasts as long as this process. Forked workers share it, and leave it in place."""
    folder, owner = Path(tempfile.mkdtemp(prefix="yolov1-")), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return folder
