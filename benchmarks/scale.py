"""Time every verb and every public Python call, on small and on large inputs, beside Ultralytics' yolo26n.

python benchmarks/scale.py FOLDER_OF_IMAGES [--only WORD] [--no-peer]
"""

import contextlib
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cyclopts
from harness import HERE, hardware, peer_python, timed_process
from inputs import class_folders, clip, coco_set, darknet_files, images, phone_photos, yolo_set

import yolov1
from yolov1.media.sources import expand

LARGE = str(HERE.resolve().parent / "weights/large.safetensors")
TINY = str(HERE.resolve().parent / "tests/fixtures/format1.safetensors")
PEER_IMPORTS = """
from ultralytics import YOLO
from ultralytics.data import YOLODataset
from ultralytics.data.converter import convert_coco
from ultralytics.data.utils import check_det_dataset
"""


class Job(NamedTuple):
    """One job in three forms. In each, {} stands for the input."""

    name: str
    command: str = ""
    python: str = ""
    peer: str = ""


DETECT = Job(
    "`detect --json`, `Detector.stream`",
    "detect {} --json",
    "for _ in Detector().stream('{}'): pass",
    "for _ in YOLO('peer.pt')('{}', stream=True): pass",
)
DRAW = Job("`detect`, drawing too", "detect {}", peer="for _ in YOLO('peer.pt')('{}', stream=True, save=True): pass")
ONE = Job(
    "`detect`, `Detector(…).save`",
    "detect {}/0.jpg",
    "Detector()('{}/0.jpg').save('drawn.jpg')",
    "YOLO('peer.pt')('{}/0.jpg')[0].save('drawn.jpg')",
)
CROWD = Job("`detect`, drawing 500 boxes in each", "detect {} --threshold 0.00001 --limit 500")
TILE = Job("`detect --tile`", "detect {}/0.jpg --tile --json", "Detector(tile=True)('{}/0.jpg')")
RECORD = Job("`detect`, drawing, with a tiny model", f"detect {{}} --model {TINY}")
EXPLAIN = Job("`explain`", "explain {}/0.jpg", "explain('{}/0.jpg').save('page.html')")
LOAD = Job(
    "`load_dataset`",
    python="load_dataset('{}')",
    peer="data = check_det_dataset('{}'); [YOLODataset(data[s], data=data) for s in ('train', 'val')]",
)
LOAD_COCO = LOAD._replace(peer="convert_coco('{}', 'converted', cls91to80=False)")
CHECK = Job("`check`", "check {}", "check('{}')")
CHECK_PAGE = Job("`check --out`", "check {} --out pages")
EVAL = Job(
    "`eval`, `evaluate`",
    "eval {} --split train",
    "evaluate('{}', split='train')",
    "YOLO('peer.pt').val(data='{}', split='train', plots=False)",
)
EVAL_PAGE = Job("`eval --out` of that run", "eval {} --split train --model latest --out pages")
TRAIN = Job(
    "`train`, one epoch",
    "train {} --epochs 1 --out latest",
    "train('{}', epochs=1)",
    "YOLO('peer.pt').train(data='{}', epochs=1, plots=False)",
)
PRETRAIN = Job(
    "`pretrain` of `fast`, one epoch",
    "pretrain {} --preset fast --epochs 1",
    "pretrain('{}', preset='fast', epochs=1)",
)
EXPORT = Job("`export`, `export_model`", "export {}", "export_model('{}')")
LOAD_MODEL = Job("`load_model`", python="load_model('{}')")
DARKNET = Job("`import-darknet`", "import-darknet {}.cfg {}.weights")

CROWDED = "100 images of 500 boxes, 1,000 classes", partial(yolo_set, 100, 500, 1000)
CASES: list[tuple[Job, str, Callable[[], str]]] = [
    (ONE, "an image", partial(images, 100)),
    (ONE, "a 12-megapixel photo", partial(phone_photos, 20)),
    (DETECT, "100 images", partial(images, 100)),
    (DETECT, "1,000 images", partial(images, 1000)),
    (DETECT._replace(python="", peer=""), "10,000 images", partial(images, 10_000)),
    (DETECT, "20 12-megapixel photos", partial(phone_photos, 20)),
    (DRAW, "100 images", partial(images, 100)),
    (DRAW, "20 12-megapixel photos", partial(phone_photos, 20)),
    (CROWD, "100 images", partial(images, 100)),
    (TILE, "a 12-megapixel photo", partial(phone_photos, 20)),
    (DETECT, "200 frames of 720p", partial(clip, 200, 1280, 720)),
    (DRAW, "200 frames of 720p", partial(clip, 200, 1280, 720)),
    (DRAW, "200 frames of 4K", partial(clip, 200, 3840, 2160)),
    (RECORD, "200 small frames", partial(clip, 200, 320, 240)),
    (RECORD, "20,000 small frames", partial(clip, 20_000, 320, 240)),
    (EXPLAIN, "an image", partial(images, 100)),
    (EXPLAIN, "a 12-megapixel photo", partial(phone_photos, 20)),
    (LOAD, "5,500 label files", partial(yolo_set, 5000)),
    (LOAD, "55,000 label files", partial(yolo_set, 50_000)),
    (LOAD_COCO, "a 500 MB COCO file", partial(coco_set, 20_000)),
    (CHECK, "5,500 label files", partial(yolo_set, 5000)),
    (CHECK, "55,000 label files", partial(yolo_set, 50_000)),
    (CHECK, "a 500 MB COCO file", partial(coco_set, 20_000)),
    (CHECK_PAGE, *CROWDED),
    (EVAL, "100 images", partial(yolo_set, 100)),
    (EVAL, "1,000 images", partial(yolo_set, 1000)),
    (TRAIN, "100 images", partial(yolo_set, 100)),
    (TRAIN, "1,000 images", partial(yolo_set, 1000)),
    (TRAIN, *CROWDED),
    (EVAL_PAGE, *CROWDED),
    (PRETRAIN, "200 images", partial(class_folders, 200)),
    (PRETRAIN, "2,000 images", partial(class_folders, 2000)),
    (EXPORT._replace(peer="YOLO('peer.pt').export(format='onnx')"), "`small`", lambda: "small"),
    (EXPORT, "`large`", lambda: LARGE),
    (LOAD_MODEL, "`small`", lambda: "small"),
    (LOAD_MODEL, "`large`", lambda: LARGE),
    (DARKNET, "`fast`, 180 MB", partial(darknet_files, "fast")),
    (DARKNET, "`paper`, 1.1 GB", partial(darknet_files, "paper")),
]


def timed_call(python: str | Path, imports: str, call: str) -> tuple[float, float, float]:
    """A script's seconds in all, those of its call alone, and its peak memory."""
    script = f"import time\n{imports}\nbegan = time.perf_counter()\n{call}\n"
    timing = timed_process([python, "-c", script + "open('seconds', 'w').write(str(time.perf_counter() - began))"])
    return timing.seconds, float(Path("seconds").read_text()), timing.megabytes


def row(job: Job, source: str, peer: Path | None) -> list[str]:
    command, call, theirs = (form.replace("{}", source) for form in job[1:])
    cells, peaks = ["", "", "", ""], []
    if command:
        if "--out latest" in command:
            shutil.rmtree("latest", ignore_errors=True)
        timing = timed_process([sys.executable, "-m", "yolov1", *command.split()])
        cells[0], peaks = f"{timing.seconds:.1f}", [timing.megabytes]
    if call:
        names = ", ".join(set(re.findall(r"\w+(?=\()", call)) & set(yolov1.__all__))
        _, seconds, megabytes = timed_call(sys.executable, f"from yolov1 import {names}", call)
        cells[1], peaks = f"{seconds:.1f}", [*peaks, megabytes]
    cells[2] = f"{max(peaks):.0f}"
    if theirs and peer:
        cells[3] = "{:.1f} / {:.1f} / {:.0f}".format(*timed_call(peer, PEER_IMPORTS, theirs))
    return cells


def main(photos: Path, /, *, only: str = "", peer: bool = True, python: Path | None = None) -> None:
    """Run the rows that match the pattern `only`. `python` is an interpreter that already has Ultralytics."""
    files = [Path(str(file)).resolve() for file in list(expand([photos]))[:200]]
    python = peer_python(python) if peer else None
    print(f"{hardware()}\n\n| job | input | command, s | Python call, s | MB | yolo26n: process, s / call, s / MB |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("photos").mkdir()
        for file in files:
            shutil.copy(file, "photos")
        for model in ("small", TINY):  # fills the caches of compiled and exported models
            timed_process([sys.executable, "-m", "yolov1", "detect", "photos", "--json", "--model", model])
        if python:
            timed_call(python, PEER_IMPORTS, "YOLO('yolo26n.yaml').save('peer.pt')")
        for job, size, make in CASES:
            if re.search(only, f"{job.name} {size}"):
                print("|", " | ".join([job.name, size, *row(job, make(), python)]), "|", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
