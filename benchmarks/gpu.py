"""Time every GPU path on generated images, in a few minutes. Run `pytest -m gpu` first, which checks their results.

python benchmarks/gpu.py [--device cuda]
"""

import csv
import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np
import torch
from PIL import Image

from yolov1 import Detector, train

TRAINING = {
    "the defaults": {},
    "float32": {"precision": "float32"},
    "float16": {"precision": "float16"},
    "CUDA graphs": {"cuda_graphs": True},
    "torch.compile": {"compile": True},
}


def make_dataset(folder: Path, count: int) -> list[Path]:
    """Blotches with one white box each."""
    random = np.random.default_rng(0)
    for number in range(count):
        image = Image.fromarray(random.integers(0, 200, (12, 16, 3), np.uint8)).resize((640, 480))
        x, y = random.integers(0, 380, 2).tolist()
        image.paste("white", (x, y, x + 96, y + 96))
        image.save(folder / f"{number}.jpg")
        (folder / f"{number}.txt").write_text(f"0 {(x + 48) / 640} {(y + 48) / 480} 0.15 0.2\n")
    return sorted(folder.glob("*.jpg"))


def main(*, device: str = "cuda", images: int = 1000, epochs: int = 6) -> None:
    print(torch.cuda.get_device_name(device) if device.startswith("cuda") else device, "with torch", torch.__version__)
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as runs:
        paths = make_dataset(Path(data), images)
        for title, detector in {
            "the CPU's default engine": Detector(device="cpu"),
            "torch": Detector(engine="torch", device=device),
        }.items():
            detector(paths[:64])
            began = time.perf_counter()
            detector(paths)
            print(f"detect, {title}: {len(paths) / (time.perf_counter() - began):,.0f} images/s", flush=True)
        for title, options in list(TRAINING.items())[: None if device.startswith("cuda") else 1]:
            batch = min(64, images // 8)
            run = train(
                data,
                out=Path(runs, title),
                device=device,
                epochs=epochs,
                batch=batch,
                early_size=1,
                quiet=True,
                **options,
            )
            with (run.folder / "metrics.csv").open() as file:
                rows = [(int(row["step"]), float(row["seconds"])) for row in csv.DictReader(file)]
            # The median leaves out compilation, validation and saving.
            steps, seconds = np.diff(rows, axis=0).T
            print(f"train, {title}: {np.median(batch * steps / seconds):,.0f} images/s", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
