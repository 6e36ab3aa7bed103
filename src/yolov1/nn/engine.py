"""The torch engine, for CUDA and MPS."""

import threading
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from yolov1.core.detections import Outputs
from yolov1.nn.devices import Replayed
from yolov1.nn.model import Model


class TorchEngine:
    """Runs a model where it is. On CUDA, unless `exact`: half precision, and one CUDA graph a batch."""

    def __init__(self, model: Model, device: torch.device, exact: bool = False) -> None:
        self.spec, self.name = model.spec, f"torch on {device}"
        self.batch = {"cuda": 32, "mps": 8}.get(device.type, 1)
        self._model = model.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self._device, self._lock = device, threading.Lock()
        self._fast = device.type == "cuda" and not exact
        self._forward: Callable[[Tensor], Outputs[Tensor]] = Replayed(self._plain) if self._fast else self._plain

    def _plain(self, pictures: Tensor) -> Outputs[Tensor]:
        with torch.autocast("cuda" if self._fast else "cpu", enabled=self._fast, cache_enabled=False):
            return self._model(pictures)

    def run(self, pictures: np.ndarray, shared: bool = False) -> Outputs[np.ndarray]:
        with self._lock, torch.no_grad(), self._selected():
            outputs = self._forward(torch.tensor(pictures, device=self._device))
            return Outputs(*(output.cpu().numpy() for output in outputs))

    def _selected(self) -> torch.cuda.device:
        """Each thread has its own current CUDA device; a negative index leaves it alone."""
        return torch.cuda.device(self._device.index if self._device.type == "cuda" else -1)
