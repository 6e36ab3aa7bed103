"""Times one side's forms on request. It runs in that side's environment, and imports nothing of the other's.

A form is `model/engine` for yolov1, and `model/format/size` for Ultralytics.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any


@cache
def ours(form: str) -> Any:
    from yolov1 import Detector

    model, engine = form.split("/")
    return Detector(model, engine=engine, device="auto" if engine == "torch" else "cpu")  # type: ignore[arg-type]


def peer_file(form: str) -> str:
    """The peer, built from its YAML. Its random weights find nothing, which spares it the cost of NMS."""
    from ultralytics import YOLO

    name, kind, size = form.split("/")
    stem = f"{name}-{size}"
    if not Path(f"{stem}.pt").exists():
        YOLO(f"{name}.yaml").save(f"{stem}.pt")
    path = {
        "torch": f"{stem}.pt",
        "onnx": f"{stem}.onnx",
        "openvino": f"{stem}_openvino_model",
        "int8": f"{stem}_int8_openvino_model",
    }[kind]
    if not Path(path).exists():
        options = (
            {"format": "openvino", "int8": True, "data": "calibration.yaml"} if kind == "int8" else {"format": kind}
        )
        YOLO(f"{stem}.pt").export(imgsz=int(size), **options)
    return path


@cache
def peer(form: str) -> Any:
    from ultralytics import YOLO

    model = YOLO(peer_file(form), task="detect")
    return lambda source, **options: model(source, imgsz=int(form.split("/")[2]), verbose=False, **options)


def results(side: str, task: str, form: str, source: Any) -> Iterable[object]:
    if side == "peer":
        return map(peer(form), source) if task == "single" else peer(form)(source, stream=True)
    if task == "single":
        return map(ours(form), source)
    return ours(form).stream(source)


def calibration_set(folder: str) -> None:
    """The unlabelled dataset that the peer's int8 export asks for."""
    images = Path("calibration/images")
    images.mkdir(parents=True, exist_ok=True)
    for image in sorted(Path(folder).iterdir())[:32]:
        shutil.copyfile(image, images / image.name)
    Path("calibration.yaml").write_text(f"train: {images.resolve()}\nval: {images.resolve()}\nnames: [a]\n")


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries' own printing must not be taken for an answer
    for request in sys.stdin:
        task, form, source = json.loads(request)
        started, count = time.perf_counter(), 1
        if task == "calibration":
            calibration_set(source)
        else:
            count = sum(1 for _ in results(sys.argv[1], task, form, source))
        print(1000 * (time.perf_counter() - started) / count, file=answers, flush=True)
