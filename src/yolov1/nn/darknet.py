"""Darknet's .weights files as models."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from yolov1.core.errors import FileError, OptionError, require
from yolov1.core.presets import VOC_NAMES
from yolov1.core.spec import MAX_CLASSES, Layer, ModelSpec
from yolov1.nn.darknet_cfg import Config, Detection, read_cfg
from yolov1.nn.paper import PAPER_HEAD, dense
from yolov1.nn.plain import Map

Blocks = dict[str, tuple[int, ...]]


def import_darknet(cfg: Path, weights: Path, names: Sequence[str] | None = None) -> tuple[ModelSpec, dict[str, Tensor]]:
    """A detector's spec and tensors. A classifier, or a file of convolutions, gives a start for `train --init`."""
    config = read_cfg(cfg)
    blocks = [_blocks(layer, before) for layer, before in zip(config.layers, config.inputs, strict=True)]
    if not any(blocks):
        raise FileError(cfg, "has no layer with weights")
    with weights.open("rb") as file:
        header, transposed = _header(file.read(12), weights)
        ends = list(accumulate((4 * sum(map(math.prod, layer.values())) for layer in blocks), initial=header))[1:]
        length = weights.stat().st_size
        convolutions = list(takewhile(lambda layer: layer.kind in ("conv", "pool", "crop"), config.layers))
        if length != ends[-1] and (length == header or length not in ends[: len(convolutions)]):
            raise FileError(weights, f"has {length} bytes, and the network in {cfg.name} needs {ends[-1]}")
        file.seek(header)
        values = torch.from_numpy(np.fromfile(file, "<f4"))
    if not values.isfinite().all():
        raise FileError(weights, "holds values that are not finite numbers")

    present = blocks[: sum(end <= length for end in ends)]
    pieces = iter(values.split([math.prod(shape) for shapes in present for shape in shapes.values()]))
    parts = [
        _converted(layer, {name: next(pieces).view(shape) for name, shape in shapes.items()}, transposed)
        for layer, shapes in zip(config.layers, present, strict=False)
    ]
    if not all(tensor.isfinite().all() for part in parts for tensor in part.values()):
        raise FileError(weights, f"holds negative variances, so it is not for the network in {cfg.name}")
    try:
        if config.detection:
            return _detector(config, config.detection, parts, names)
        return _start(config, list(zip(convolutions, parts, strict=False)))
    except OptionError as error:
        raise FileError(cfg, error) from None


def _header(start: bytes, path: Path) -> tuple[int, bool]:
    """The header's length, and whether dense weights are stored transposed."""
    if len(start) < 12:
        raise FileError(path, f"has {len(start)} bytes, and a header alone needs 16")
    major, minor, _ = struct.unpack("<3i", start)
    wide_count = major * 10 + minor >= 2 and major < 1000 and minor < 1000
    return 20 if wide_count else 16, major > 1000 or minor > 1000


def _blocks(layer: Layer, before: Map) -> Blocks:
    """A layer's arrays, in the order of the file."""
    outputs, side = layer.width, before.after(layer).side
    norm: Blocks = dict.fromkeys(("scale", "mean", "variance"), (outputs,)) if layer.norm else {}
    if layer.kind == "conv":
        return {"bias": (outputs,), **norm, "weight": (outputs, before.channels, layer.size, layer.size)}
    if layer.kind == "dense":
        return {"bias": (outputs,), "weight": (outputs, before.values), **norm}
    if layer.kind == "local":
        return {"bias": (outputs, side, side), "weight": (side**2, outputs, before.channels * layer.size**2)}
    return {}


def _converted(layer: Layer, arrays: dict[str, Tensor], transposed: bool) -> dict[str, Tensor]:
    """A layer's arrays under the names that `plain.build` gives them."""
    if not arrays:
        return {}
    weight = arrays["weight"]
    if transposed and layer.kind == "dense":
        weight = weight.view(weight.shape[::-1]).T
    if not layer.norm:
        return {"0.weight": weight, "0.bias": arrays["bias"]}
    variance = arrays["variance"]
    return {
        "0.weight": weight,
        # Darknet divides by √variance + 1e-6, and torch by √(variance + 1e-5). The scale takes up the difference.
        "1.weight": arrays["scale"] * (variance + 1e-5).sqrt() / (variance.sqrt() + 1e-6),
        "1.bias": arrays["bias"],
        "1.running_mean": arrays["mean"],
        "1.running_var": variance,
        "1.num_batches_tracked": torch.tensor(0),
    }


def _named(parts: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {
        f"layers.{index}.{name}": tensor.clone() for index, part in enumerate(parts) for name, tensor in part.items()
    }


def _detector(
    config: Config, detection: Detection, parts: list[dict[str, Tensor]], names: Sequence[str] | None
) -> tuple[ModelSpec, dict[str, Tensor]]:
    side, boxes, classes, roots, softmax = detection
    require(classes <= MAX_CLASSES, f"a model has at most {MAX_CLASSES} classes")
    names = names or (VOC_NAMES if classes == len(VOC_NAMES) else [str(number) for number in range(classes)])
    require(len(names) == classes, f"has {classes} classes, and {len(names)} names were given")
    whole, count = len(parts) == len(config.layers), side**2 * (5 * boxes + classes)
    ends_plainly = config.layers[-1] == dense(count, "linear")
    require(ends_plainly or count <= 8192, "a grid this large must come from a linear [connected] layer")
    spec = ModelSpec(
        "darknet",
        tuple(names),
        config.size,
        side,
        boxes,
        layers=tuple(config.layers[: -1 if ends_plainly else None]),
        input=config.input,
        output="softmax" if softmax else "linear",
        roots=roots,
        task="detect" if whole else "pretrain",
        provenance={"start": "Darknet"},
    )
    if not whole:
        return spec, _named(parts)
    out = parts.pop() if ends_plainly else {"0.weight": torch.eye(count), "0.bias": torch.zeros(count)}
    # Darknet emits all classes, then all confidences, then all boxes. Reordering the last layer's rows gives the grid.
    lengths = [side**2 * values for values in (classes, boxes, 4 * boxes)]
    for_classes, for_confidence, for_boxes = torch.arange(count).split(lengths)
    slots = torch.cat([for_boxes.view(-1, boxes, 4), for_confidence.view(-1, boxes, 1)], -1)
    rows = torch.cat([slots.flatten(1), for_classes.view(-1, classes)], -1).flatten()
    return spec, _named(parts) | {"out.weight": out["0.weight"][rows], "out.bias": out["0.bias"][rows]}


def _start(config: Config, loaded: list[tuple[Layer, dict[str, Tensor]]]) -> tuple[ModelSpec, dict[str, Tensor]]:
    """A classifier's convolutions, without the one that scores its classes, followed by the paper's head."""
    loaded = [(layer, part) for layer, part in loaded if layer.kind != "crop"]
    while loaded and (loaded[-1][0].kind != "conv" or loaded[-1][0].activation == "linear"):
        loaded.pop()
    require(loaded, "has neither a [detection] section nor convolutions to start from")
    trunk, parts = zip(*loaded, strict=True)
    head = (replace(layer, norm=trunk[-1].norm and layer.kind == "conv") for layer in PAPER_HEAD)
    return ModelSpec("darknet", (), layers=(*trunk, *head), input=config.input, task="pretrain"), _named(parts)
