"""Training images a second, beside Ultralytics' yolo26n at its defaults, on a YOLO dataset with train/ and valid/.

python benchmarks/train.py DATASET
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import cyclopts
from harness import OFFLINE, hardware, peer_python

from yolov1 import load_dataset, train

GOAL = 3.0
# Times the last epoch's steps alone: no start-up, no validation.
PEER = """
import sys, time
from ultralytics import YOLO
model, marks = YOLO("yolo26n.yaml"), []
for event in ("on_train_epoch_start", "on_train_epoch_end"):
    model.add_callback(event, lambda _: marks.append(time.perf_counter()))
model.train(data="data.yaml", epochs=2, close_mosaic=0, val=False, plots=False, project="runs")
open("seconds", "w").write(str(marks[-1] - marks[-2]))
"""


def main(data: Path, /, *, epochs: int = 6, python: Path | None = None) -> None:
    """`python` is an interpreter that already has Ultralytics."""
    dataset = load_dataset(data)
    images = len(dataset.splits["train"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(
            shutil.copytree(data, Path(scratch) / "data", copy_function=shutil.copyfile)
        )  # the peer writes into it
        config = {"train": str(folder / "train/images"), "val": str(folder / "valid/images"), "names": dataset.names}
        Path(scratch, "data.yaml").write_text(json.dumps(config))
        subprocess.run(
            [peer_python(python), "-c", PEER],
            cwd=scratch,
            env=os.environ | OFFLINE,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        theirs = images / float(Path(scratch, "seconds").read_text())
        print(f"{hardware()}\nyolo26n, defaults: {theirs:.1f} pictures/s")
        for title, options in {
            "defaults at 448": {},
            "nothing frozen, full size throughout": {"freeze": 0, "early_size": 1},
        }.items():
            run = train(data, out=Path(scratch) / title, epochs=epochs, size=448, quiet=True, **options)
            ours = epochs * images / run.metrics["seconds"]  # validation and saving included
            print(f"small, {title}: {ours:.1f} pictures/s, {ours / theirs:.1f}x (goal {GOAL}x)")


if __name__ == "__main__":
    cyclopts.run(main)
