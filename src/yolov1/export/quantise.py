"""Post-training quantisation to int8, calibrated on a few images."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from yolov1.core.spec import ModelSpec
from yolov1.datasets.checks import drop_undecodable
from yolov1.datasets.dataset import Sample
from yolov1.datasets.splits import spread
from yolov1.export.integer import is_built_for_int8, to_integers
from yolov1.export.onnx import INPUT, set_spec
from yolov1.media.images import read_image

CALIBRATION_IMAGES = 32


def network_inputs(samples: Sequence[Sample], count: int, size: int) -> list[np.ndarray]:
    """Up to `count` evenly spaced images, as a network takes them."""
    return [read_image(sample.path, size).stretched(size) for sample in drop_undecodable(spread(samples, count), [])]


class _Calibration(CalibrationDataReader):
    def __init__(self, images: Sequence[np.ndarray]) -> None:
        self._feeds = ({INPUT: image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantise(source: onnx.ModelProto, spec: ModelSpec, images: Sequence[np.ndarray]) -> onnx.ModelProto:
    """The graph in int8: all through if the network is built for that, and otherwise in its dense convolutions."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        model = _folded(source, Path(scratch))
        if is_built_for_int8(spec):
            to_integers(model, spec, images)
        else:
            model = _with_integer_convolutions(model, spec, images, Path(scratch))
    del model.graph.value_info[:]
    set_spec(model, replace(spec, provenance=spec.provenance | {"precision": "int8"}))
    return model


def _folded(source: onnx.ModelProto, scratch: Path) -> onnx.ModelProto:
    options = onnxruntime.SessionOptions()
    # This level folds casts and batch norms, and adds no operator that only ONNX Runtime has.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(scratch / "folded.onnx")
    onnxruntime.InferenceSession(source.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load(scratch / "folded.onnx")


def _dense_convolutions(graph: onnx.GraphProto, spec: ModelSpec) -> list[str]:
    """Depthwise convolutions, the earliest ones and the last are left out: they compute little, and lose the most."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    pooled = {node.output[0] for node in graph.node if node.op_type == "GlobalAveragePool"}
    for node in graph.node:  # squeeze-and-excite branches work on single values
        if node.op_type in ("Conv", "Relu") and node.input[0] in pooled:
            pooled.update(node.output)
    convolutions = [node for node in graph.node if node.op_type == "Conv" and node.input[0] not in pooled]
    return [node.name for node in convolutions[: None if spec.plain else -1] if shapes[node.input[1]][1] >= 40]


def _with_integer_convolutions(
    model: onnx.ModelProto, spec: ModelSpec, images: Sequence[np.ndarray], scratch: Path
) -> onnx.ModelProto:
    logging.disable(logging.WARNING)
    try:
        quantize_static(
            model,
            scratch / "int8.onnx",
            _Calibration(images),
            op_types_to_quantize=["Conv"],
            nodes_to_quantize=_dense_convolutions(model.graph, spec) or ["none"],
            per_channel=True,
            activation_type=QuantType.QUInt8,
            reduce_range=True,  # 7-bit weights cannot overflow on processors without VNNI
            extra_options={
                "OpTypesToExcludeOutputQuantization": ["Conv"],
                "QuantizeBias": False,
                "CalibMovingAverage": True,
            },
        )
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(scratch / "int8.onnx")
