"""The torch engine, for CUDA and MPS."""

import threading

import numpy as np
import torch

from yolov1.core.detections import Outputs
from yolov1.core.errors import Yolov1Error
from yolov1.nn.devices import to_device
from yolov1.nn.model import Model


class TorchEngine:
    """Runs a model eagerly in float32, one batch at a time."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self.spec, self.name = model.spec, f"torch on {device}"
        self.batch = {"cuda": 16, "mps": 8}.get(device.type, 1)
        self._model, self._device, self._lock = to_device(model, device).eval(), device, threading.Lock()

    def run(self, images: np.ndarray, shared: bool = False) -> Outputs[np.ndarray]:
        with self._lock, torch.no_grad():
            try:
                outputs = self._model(torch.tensor(images, device=self._device))
            except torch.OutOfMemoryError:
                advice = "use a smaller --size, or --device cpu"
                raise Yolov1Error(f"the {self._device.type} device ran out of memory; {advice}") from None
            return Outputs(*(output.cpu().numpy() for output in outputs))
