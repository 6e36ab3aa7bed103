"""The engines that need no torch: ONNX Runtime and OpenVINO."""

import platform
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from yolov1.core.detections import Outputs
from yolov1.core.errors import FileError
from yolov1.core.parallel import threads_for_one_image, usable_cores
from yolov1.core.spec import METADATA_KEY, ModelSpec


class Engine(Protocol):
    """Maps (N, size, size, 3) uint8 RGB to the grid, boxes and scores. Threads may share one."""

    spec: ModelSpec
    name: str
    batch: int
    """The number of images that it runs best at once."""

    def run(self, images: np.ndarray, shared: bool = False) -> Outputs[np.ndarray]:
        """`shared` says that other threads are running images too, so this one should keep to one core."""


def _damaged(path: Path, error: Exception) -> FileError:
    return FileError(path, f"is damaged or not a model file ({str(error).strip().splitlines()[-1][-160:]})")


def _checked(spec: ModelSpec, shapes: Mapping[str, Sequence[object]], path: Path) -> ModelSpec:
    """The spec, if the graph agrees with it. A side that is not a number is dynamic in the graph."""
    ends = {"pictures": [spec.size, spec.size, 3], "grid": [spec.grid, spec.grid, spec.depth]}
    ends["scores"] = [len(spec.names)]
    sides = (pair for name, end in ends.items() for pair in zip(shapes[name][::-1], end[::-1], strict=False))
    if {*ends, *Outputs._fields} - set(shapes) or any(isinstance(got, int) and got != wanted for got, wanted in sides):
        raise FileError(path, "is damaged: its graph does not fit its yolov1 entry")
    return spec


class OnnxEngine:
    name = "ONNX Runtime"
    batch = 1

    def __init__(self, path: Path, threads: int | None) -> None:
        self._path, self._threads = path, threads or threads_for_one_image(usable_cores())
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()
        session = self._session(self._threads)
        spec = ModelSpec.from_json(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)
        self.spec = _checked(spec, {end.name: end.shape for end in session.get_inputs() + session.get_outputs()}, path)

    def _session(self, threads: int) -> Any:
        import onnxruntime

        with self._lock:
            if threads not in self._sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads, options.log_severity_level = threads, 4
                options.add_session_config_entry("session.force_spinning_stop", "1")  # frees the cores between runs
                try:
                    self._sessions[threads] = onnxruntime.InferenceSession(
                        self._path, options, ["CPUExecutionProvider"]
                    )
                except Exception as error:  # its errors share no base class
                    raise _damaged(self._path, error) from None
            return self._sessions[threads]

    def run(self, images: np.ndarray, shared: bool = False) -> Outputs[np.ndarray]:
        return Outputs(*self._session(1 if shared else self._threads).run(Outputs._fields, {"pictures": images}))


@cache
def openvino_core() -> Any:
    """One for the whole process, and never freed.

    Each core gives signal handlers a stack of its own, and puts the one before it back when it is freed. If two are
    freed in the order in which they were made, the next Ctrl-C runs on freed memory and crashes the process.
    """
    import openvino

    return openvino.Core()


class OpenVinoEngine:
    """Computes in bfloat16 on x86 processors that have it, unless `exact`. It keeps compiled graphs in `cache`."""

    name = "OpenVINO"
    batch = 1
    _lock = threading.Lock()

    def __init__(self, path: Path, threads: int | None, exact: bool = False, cache: Path | None = None) -> None:
        self._core, self._caching = openvino_core(), {"CACHE_DIR": str(cache)} if cache else {}
        self._threads = {True: threads or usable_cores(), False: threads or threads_for_one_image(usable_cores())}
        # On ARM the quick mode is float16, whose accuracy has not been measured.
        self._exact = exact or platform.machine().lower() not in ("x86_64", "amd64")
        self._compiled: dict[bool, Any] = {}
        self._local = threading.local()
        try:
            self._model = self._core.read_model(path)
        except RuntimeError as error:
            raise _damaged(path, error) from None
        key, model = ["framework", METADATA_KEY], self._model
        spec = ModelSpec.from_json(model.get_rt_info(key).astype(str) if model.has_rt_info(key) else None, path)
        try:
            model.reshape([1, spec.size, spec.size, 3])
        except RuntimeError as error:
            raise _damaged(path, error) from None
        shapes = {
            name: [side.get_length() if side.is_static else None for side in end.partial_shape]
            for end in model.inputs + model.outputs
            for name in end.names
        }
        self.spec = _checked(spec, shapes, path)

    def _request(self, shared: bool) -> Any:
        """This thread's own request."""
        with self._lock:
            if shared not in self._compiled:
                settings = {
                    "INFERENCE_NUM_THREADS": self._threads[shared],
                    "NUM_STREAMS": str(self._threads[shared] if shared else 1),
                    "ENABLE_CPU_PINNING": False,
                    "EXECUTION_MODE_HINT": "ACCURACY" if self._exact else "PERFORMANCE",
                }
                self._compiled[shared] = self._core.compile_model(self._model, "CPU", settings | self._caching)
                # The bindings set themselves up in a process's first run, and deadlock if two threads make it at once.
                blank = np.zeros((1, self.spec.size, self.spec.size, 3), np.uint8)
                self._compiled[shared].create_infer_request().infer([blank], share_inputs=True)
        requests = vars(self._local).setdefault("requests", {})
        if shared not in requests:
            requests[shared] = self._compiled[shared].create_infer_request()
        return requests[shared]

    def run(self, images: np.ndarray, shared: bool = False) -> Outputs[np.ndarray]:
        request = self._request(shared)
        results = [request.infer([image[None]], share_inputs=True) for image in images]
        return Outputs(*(np.concatenate([result[name] for result in results]) for name in Outputs._fields))
