"""Every export is run beside its source before it is handed over."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import torch
from PIL import Image

from yolov1.core.detections import Outputs
from yolov1.core.errors import Yolov1Error
from yolov1.core.nms import select
from yolov1.export.final_boxes import STRETCHED, hard_selection, with_final_boxes
from yolov1.export.onnx import INPUT
from yolov1.inference.engines import Engine
from yolov1.media.images import stretch
from yolov1.nn.model import Model

MAX_PIXELS_APART, MAX_SCORE_APART = 1.0, 0.001
MAX_LEVELS_APART = 2  # one for each of a resize's two passes


def probes() -> list[Image.Image]:
    """A wide and a tall image of random blotches, and an empty one."""
    blotches = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8))
    return [blotches.resize((1280, 360)), blotches.resize((300, 900)), Image.new("RGB", (640, 480))]


def verify(model: Model, engine: Engine) -> tuple[float, float]:
    """The largest difference from torch over all boxes, in pixels and in score."""
    images = probes()
    pixels = np.stack([stretch(image, model.spec.size) for image in images])
    with torch.no_grad():
        expected = model(torch.from_numpy(pixels))
    got = engine.run(pixels)
    sizes = np.array([image.size * 2 for image in images])[:, None]
    return _within_bounds((got.boxes - expected.boxes.numpy()) * sizes, got.scores - expected.scores.numpy())


def verify_final_boxes(network: onnx.ModelProto, model: Model) -> None:
    """The graph's own resize and NMS against the package's, at a threshold low enough to let boxes through.

    The two resizes round differently, which a network can magnify, so torch is given the graph's own pixels.
    """
    spec = replace(model.spec, selection=replace(model.spec.selection, threshold=1e-4, limit=10_000))
    whole = with_final_boxes(network, spec)
    whole.graph.output.add().name = STRETCHED
    session = onnxruntime.InferenceSession(whole.SerializeToString(), providers=["CPUExecutionProvider"])
    for image in probes():
        wanted = ["detections", STRETCHED, *Outputs._fields]
        rows, pixels, *raw = session.run(wanted, {INPUT: np.asarray(image)[None]})
        if (levels := np.abs(pixels.astype(int) - stretch(image, spec.size)).max()) > MAX_LEVELS_APART:
            raise Yolov1Error(f"the export's resize is off by {levels} of 255 levels, so it was not kept")
        got = Outputs(*raw)
        with torch.no_grad():
            expected = model(torch.tensor(pixels))
        _within_bounds((got.boxes - expected.boxes.numpy()) * (image.size * 2), got.scores - expected.scores.numpy())
        best = select(got.boxes[0], got.scores[0], got.confidence[0], replace(hard_selection(spec), limit=10))
        for box, score in zip(best.boxes * (image.size * 2), best.scores, strict=True):
            nearest = rows[(np.abs(rows[:, :4] - box).sum(1) + 1000 * np.abs(rows[:, 4] - score)).argmin()]
            _within_bounds(nearest[:4] - box, nearest[4] - score)


def _within_bounds(boxes: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    pixels, score = float(np.abs(boxes).max()), float(np.abs(scores).max())
    if not (pixels <= MAX_PIXELS_APART and score <= MAX_SCORE_APART):
        raise Yolov1Error(
            f"the export differs from its source by {pixels:.2f} pixels and {score:.4f} of score, so it was not kept"
        )
    return pixels, score
