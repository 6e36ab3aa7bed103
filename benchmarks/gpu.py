"""Time detection and the training step on a GPU, on generated images. `pytest -m gpu` checks their results.

python benchmarks/gpu.py [--device cuda]
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
import torch
from PIL import Image

from yolov1 import Detector
from yolov1.core.presets import PRESETS
from yolov1.core.recipe import Recipe
from yolov1.nn.devices import to_device
from yolov1.nn.losses import PaperLoss, modern_loss
from yolov1.nn.transfer import new_model
from yolov1.training.data import Batch
from yolov1.training.defaults import detection_defaults
from yolov1.training.distributed import ProcessGroup
from yolov1.training.objective import DetectionObjective
from yolov1.training.optimisers import ModelEma, Optimiser
from yolov1.training.step import TrainStep

BATCHES = {"nano": 128, "fast": 64, "paper": 64}
MODES = {
    "eager": {"cuda_graphs": False},
    "CUDA graphs": {"cuda_graphs": True},
    "CUDA graphs and torch.compile": {"cuda_graphs": True, "compile": True},
}
COCO_CLASSES, COCO_MOST_OBJECTS = 80, 90


def training_rate(preset: str, count: int, device: str, **options: Any) -> float:
    """Images a second, in steps on a batch of `count` images."""
    spec, group = PRESETS[preset], ProcessGroup(torch.device(device))
    spec = replace(spec, batch_norm=True) if spec.plain else replace(spec, names=tuple(map(str, range(COCO_CLASSES))))
    model = new_model(spec)
    recipe = detection_defaults(Recipe(batch=count, chunk=count, epochs=1, **options), model, 100_000, group, False)
    loss = PaperLoss() if spec.plain else modern_loss
    objective = to_device(DetectionObjective(model, recipe, loss, None), group.device)
    step = TrainStep(objective, Optimiser(objective, recipe, objective.lr_scales()), recipe, group)
    ema, corners = ModelEma(model), torch.rand(count, COCO_MOST_OBJECTS, 2) / 2
    batch = Batch(
        torch.randint(256, (count, spec.size, spec.size, 3), dtype=torch.uint8, device=device),
        torch.empty(count, 0, 0, 0),
        torch.cat([corners, corners + 0.3], -1),
        torch.zeros(corners.shape[:2], dtype=torch.long),
        torch.rand(corners.shape[:2]) < 0.1,
    )

    def run(steps: int) -> float:
        began = time.perf_counter()
        for _ in range(steps):
            terms = step(batch, objective.augmentation.draw(count, torch.default_generator), spec.size, 1e-4)
            ema.update(0.1)
        assert sum(terms.values()).isfinite()  # this also waits for the device
        return steps * count / (time.perf_counter() - began)

    run(5)  # warms up, compiles and records
    return run(10)


def time_detection(model: str, device: str, images: int) -> None:
    """From 640×480 JPEG files to boxes: one at a time, and as one list."""
    detector, random = Detector(model, engine="torch", device=device), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jpg") for number in range(images)]
        for path in paths:
            Image.fromarray(random.integers(0, 200, (12, 16, 3), np.uint8)).resize((640, 480)).save(path)
        detector(paths[:64])
        times = [time.perf_counter()]
        for source in [*paths[:100], paths]:
            detector(source)
            times.append(time.perf_counter())
    *single, whole = np.diff(times)
    print(f"detect, {model}: {1000 * np.median(single):.1f} ms, {images / whole:,.0f} images/s", flush=True)


def main(*models: str, device: str = "cuda", images: int = 512) -> None:
    """Detection is timed for `models`, or for small."""
    print(torch.cuda.get_device_name(device) if device.startswith("cuda") else device, "with torch", torch.__version__)
    for model in models or ["small"]:
        time_detection(model, device, images)
    for preset, count in BATCHES.items():
        for mode, options in list(MODES.items())[: None if device.startswith("cuda") else 1]:
            rate = training_rate(preset, count, device, **options)
            print(f"train, {preset}, {mode}: {rate:,.0f} images/s", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
