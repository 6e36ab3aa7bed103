"""Eight-bit convolutions, and what they cost in accuracy and gain in speed."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from yolov1.core.spec import ModelSpec
from yolov1.datasets.checks import drop_undecodable
from yolov1.datasets.dataset import Sample
from yolov1.datasets.splits import spread
from yolov1.evaluation.matching import match
from yolov1.evaluation.summary import mean_ap
from yolov1.export.onnx import set_spec
from yolov1.inference.detector import Detector
from yolov1.inference.engines import Engine
from yolov1.media.pictures import read_picture
from yolov1.scoring import detect_samples

CALIBRATION_PICTURES = 64


class Measured(NamedTuple):
    map_voc12: float
    milliseconds: float
    """The network alone, for one picture."""


class _Pictures(CalibrationDataReader):
    def __init__(self, samples: Sequence[Sample], size: int) -> None:
        chosen = drop_undecodable(spread(samples, CALIBRATION_PICTURES), [])
        self._feeds = ({"pictures": read_picture(sample.path, size).stretched(size)[None]} for sample in chosen)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantise(source: Path, spec: ModelSpec, samples: Sequence[Sample]) -> onnx.ModelProto:
    """An ONNX file's graph with its dense convolutions in int8, in the standard quantise-dequantise form.

    Depthwise convolutions, the earliest ones and the last stay in floating point: they hold little of the arithmetic,
    and lose the most. Scratch files go beside the source.
    """
    folded, quantised = source.with_name("folded.onnx"), source.with_name("quantised.onnx")
    options = onnxruntime.SessionOptions()
    # This level folds casts and batch norms, and adds no operator that only ONNX Runtime has.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    graph = onnx.load(folded).graph
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    pooled = {node.output[0] for node in graph.node if node.op_type == "GlobalAveragePool"}
    for node in graph.node:  # squeeze-and-excite branches work on single values
        if node.op_type in ("Conv", "Relu") and node.input[0] in pooled:
            pooled.update(node.output)
    convolutions = [node for node in graph.node if node.op_type == "Conv" and node.input[0] not in pooled]
    chosen = [node.name for node in convolutions[: None if spec.plain else -1] if shapes[node.input[1]][1] >= 40]
    logging.disable(logging.WARNING)
    try:
        quantize_static(
            folded,
            quantised,
            _Pictures(samples, spec.size),
            op_types_to_quantize=["Conv"],
            nodes_to_quantize=chosen or ["none"],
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
    result = onnx.load(quantised)
    set_spec(result, spec)
    return result


def measure(engine: Engine, samples: Sequence[Sample], names: tuple[str, ...]) -> Measured:
    score = mean_ap(match(samples, names, detect_samples(Detector(engine), samples)))["map_voc12"]
    pixels, times = read_picture(samples[0].path).stretched(engine.spec.size)[None], []
    for _ in range(30):
        began = time.perf_counter()
        engine.run(pixels)
        times.append(time.perf_counter() - began)
    return Measured(score, 1000 * float(np.median(times)))
