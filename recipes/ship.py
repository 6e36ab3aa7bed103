"""Write a trained int8 network into the package, as NAME.safetensors and NAME.onnx.

usage: python recipes/ship.py MODEL NAME THRESHOLD CALIBRATION_IMAGES
"""

import sys
from dataclasses import replace
from pathlib import Path

from yolov1.core.files import walk
from yolov1.core.locate import PACKAGE
from yolov1.core.selection import DEFAULT
from yolov1.datasets.splits import spread
from yolov1.export.onnx import save_onnx, to_onnx
from yolov1.export.quantise import CALIBRATION_IMAGES, quantise
from yolov1.media.images import read_image
from yolov1.nn.modelfile import load_model, read_weights, save_weights


def main(source: str, name: str, threshold: str, folder: str) -> None:
    spec, tensors, _ = read_weights(source)
    spec, file = replace(spec, selection=replace(DEFAULT, threshold=float(threshold))), PACKAGE / "weights" / name
    halves = {key: tensor.half() if tensor.ndim > 1 else tensor for key, tensor in tensors.items()}
    save_weights(file.with_suffix(".safetensors"), spec, halves)
    paths = spread(list(walk(Path(folder))), CALIBRATION_IMAGES)
    images = [read_image(path, spec.size).stretched(spec.size) for path in paths]
    graph = to_onnx(load_model(file.with_suffix(".safetensors")))
    save_onnx(quantise(graph, spec, images), file.with_suffix(".onnx"))


if __name__ == "__main__":
    main(*sys.argv[1:])
