"""YOLOv1 object detection. Each public name is loaded on first use, so that detection never imports torch."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolov1.core.detections import Detections as Detections
    from yolov1.core.errors import Yolov1Error as Yolov1Error
    from yolov1.datasets.checks import check as check
    from yolov1.datasets.discovery import load_dataset as load_dataset
    from yolov1.evaluation.evaluator import evaluate as evaluate
    from yolov1.explainer.explain import explain as explain
    from yolov1.export.exporter import export_model as export_model
    from yolov1.inference.detector import Detector as Detector
    from yolov1.inference.result import Result as Result
    from yolov1.nn.modelfile import load_model as load_model
    from yolov1.tracking.counting import LineCounter as LineCounter
    from yolov1.tracking.tracker import Tracker as Tracker
    from yolov1.training.detection import train as train
    from yolov1.training.pretraining import pretrain as pretrain

# These libraries report usage over the network unless told otherwise before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Detections": "core.detections",
    "Detector": "inference.detector",
    "LineCounter": "tracking.counting",
    "Result": "inference.result",
    "Tracker": "tracking.tracker",
    "Yolov1Error": "core.errors",
    "check": "datasets.checks",
    "evaluate": "evaluation.evaluator",
    "explain": "explainer.explain",
    "export_model": "export.exporter",
    "load_dataset": "datasets.discovery",
    "load_model": "nn.modelfile",
    "pretrain": "training.pretraining",
    "train": "training.detection",
}
__all__ = sorted(_HOMES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'yolov1' has no attribute {name!r}")
    with import_module("yolov1.core.errors").optional_imports():
        return getattr(import_module(f"yolov1.{_HOMES[name]}"), name)
