"""Write a trained model into the package, with its matrices in float16.

usage: python recipes/ship.py MODEL NAME THRESHOLD [--int8 CALIBRATION_IMAGES] [--seen-by OTHER_MODEL]
"""

from dataclasses import replace
from pathlib import Path

import cyclopts

from yolov1.core.files import walk
from yolov1.core.locate import PACKAGE
from yolov1.core.selection import DEFAULT
from yolov1.datasets.splits import spread
from yolov1.export.onnx import save_onnx, to_onnx
from yolov1.export.quantise import CALIBRATION_IMAGES, quantise
from yolov1.media.images import read_image
from yolov1.nn.modelfile import load_model, read_weights, save_weights


def main(source: str, name: str, threshold: float, /, *, int8: Path | None = None, seen_by: str | None = None) -> None:
    """Write NAME.onnx.

    Parameters
    ----------
    int8
        Quantise the graph, calibrating it on this folder's images, and keep the float tensors as NAME.safetensors.
    seen_by
        Record this model's training images as the ones that were seen. The hashes of resized copies serve nobody.
    """
    spec, tensors, _ = read_weights(source)
    if seen_by:
        spec = replace(spec, training=replace(spec.training, images=read_weights(seen_by)[0].training.images))
    spec, file = replace(spec, selection=replace(DEFAULT, threshold=threshold)), PACKAGE / "weights" / name
    halves = {key: tensor.half() if tensor.ndim > 1 else tensor for key, tensor in tensors.items()}
    save_weights(float_file := file.with_suffix(".safetensors"), spec, halves)
    graph = to_onnx(load_model(float_file))
    if int8:
        paths = spread(list(walk(int8)), CALIBRATION_IMAGES)
        graph = quantise(graph, spec, [read_image(path, spec.size).stretched(spec.size) for path in paths])
    else:
        float_file.unlink()  # a float graph holds the tensors itself
    save_onnx(graph, file.with_suffix(".onnx"))


if __name__ == "__main__":
    cyclopts.run(main)
