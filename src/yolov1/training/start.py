"""The model that a run starts from: shipped weights, another model, a timm backbone, or chance."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from yolov1.core.errors import OptionError, require
from yolov1.core.names import class_numbers
from yolov1.core.presets import PRESETS
from yolov1.core.recipe import Recipe
from yolov1.core.spec import ModelSpec, Selection, overridden
from yolov1.nn.backbones import expected_input, timm_backbone
from yolov1.nn.model import Model
from yolov1.nn.modelfile import read_weights
from yolov1.nn.modern import input_step
from yolov1.training.progress import Reporter


def starting_model(recipe: Recipe, names: tuple[str, ...], reporter: Reporter) -> Model:
    preset = PRESETS[recipe.preset or "small"]
    source = recipe.init or (None if preset.plain or recipe.backbone else preset.architecture)
    old, tensors, _ = read_weights(source) if source else (preset, {}, None)
    require(
        recipe.preset in (None, old.architecture), f"{source} is a {old.architecture} model, not a {recipe.preset} one"
    )
    spec = _spec(recipe, old, names)
    model = Model(spec, pretrained=bool(recipe.backbone), drop_path=drop_path(spec))
    if not spec.plain:
        model.spec = replace(spec, grid=_grid_side(model))
    model.reset_output()
    provenance: dict[str, object] = {"start": Path(source or recipe.backbone or "random").name}
    if source:
        known = _transfer(model, old, tensors)
        if old.task == "detect":
            provenance["known_classes"] = known
    elif recipe.backbone and spec.plain:
        _take_convolutions(model, recipe.backbone)
    elif not recipe.backbone:
        reporter.say(
            f"warning: {spec.architecture} starts from random weights. On a real dataset it will need hours or days, "
            "and fall well short of the paper, which pretrains: see `yolov1 pretrain` and --init. "
            "The small and classic presets start trained."
        )
    model.spec = replace(model.spec, provenance=provenance)
    return model


def drop_path(spec: ModelSpec) -> float:
    return 0.1 if spec.architecture == "large" and (spec.backbone or "").startswith("vit") else 0


def _spec(recipe: Recipe, old: ModelSpec, names: tuple[str, ...]) -> ModelSpec:
    """The starting spec with the dataset's classes and the recipe's changes."""
    spec = replace(old, names=names, task="detect")
    if old.task == "pretrain" and old.architecture in PRESETS:
        spec = replace(spec, size=PRESETS[old.architecture].size)  # the paper doubles the input for detection
    if recipe.backbone:
        require(
            not old.plain or old.architecture == "vgg16", f"{old.architecture} has no backbone; see `yolov1 pretrain`"
        )
        spec = replace(spec, backbone=None if old.plain else recipe.backbone, input=expected_input(recipe.backbone))
    output = recipe.output or ("modern" if recipe.loss == "modern" else None)
    require(recipe.loss != "modern" or output == "modern", "the modern loss needs the modern output")
    spec = overridden(spec, boxes=recipe.boxes, output=output, input=recipe.input)
    # Soft-NMS pays where many cells answer for each object.
    spec = replace(
        spec, selection=Selection(nms="linear", iou=0.3, vote=0.8) if spec.output == "modern" else Selection(vote=0.7)
    )
    if spec.plain:
        fixed = recipe.init and recipe.batch_norm not in (None, old.batch_norm)
        require(not fixed, f"{recipe.init} was trained {'with' if old.batch_norm else 'without'} batch norm")
        return overridden(spec, size=recipe.size, grid=recipe.grid, batch_norm=recipe.batch_norm)
    require(
        recipe.grid is None and not recipe.batch_norm,
        f"{spec.architecture} has batch norm, and a grid that follows --size",
    )
    step = input_step(spec)
    return replace(spec, size=step * math.ceil((recipe.size or spec.size) / step))


@torch.no_grad()
def _grid_side(model: Model) -> int:
    try:
        side = model.eval().network(torch.zeros(1, 3, model.spec.size, model.spec.size)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise OptionError(
            f"{model.spec.backbone} does not work as a backbone at size {model.spec.size}: {error}"
        ) from None
    model.train()
    return side


@torch.no_grad()
def _transfer(model: Model, old: ModelSpec, tensors: Mapping[str, Tensor]) -> int:
    """Copy every tensor that fits. Of the last layer, keep the boxes and the classes of the same name; count those."""
    new, known = model.spec, 0
    numbers = class_numbers(new.names, old.names)
    for name, target in model.network.state_dict().items():
        source = tensors.get(name)
        if source is None:
            continue
        if name.startswith("out."):
            if old.output != new.output or source.shape[1:] != target.shape[1:] or (new.plain and old.grid != new.grid):
                continue
            source, target = source.unflatten(0, (-1, old.depth)), target.unflatten(0, (-1, new.depth))
            target[:, : 5 * new.boxes] = source[:, torch.arange(5 * new.boxes) % (5 * old.boxes)]
            for row, number in enumerate(numbers.tolist(), 5 * new.boxes):
                if number >= 0:
                    target[:, row] = source[:, 5 * old.boxes + number]
            known = int((numbers >= 0).sum())
        elif source.shape == target.shape:
            target.copy_(source)
        elif name.endswith("pos_embed") and source.ndim == 3:
            side = math.isqrt(target.shape[1])
            target.copy_(resample_abs_pos_embed(source, [side, side], num_prefix_tokens=target.shape[1] - side**2))
    return known


def _take_convolutions(model: Model, name: str) -> None:
    """Fill vgg16's trunk from timm's VGG-16."""
    require(name.partition(".")[0] == "vgg16", "the backbone of vgg16 must be timm's vgg16")
    ours, theirs = (
        [m for m in net.modules() if isinstance(m, nn.Conv2d)] for net in (model, timm_backbone(name, 224, True))
    )
    for target, source in zip(ours[:13], theirs[:13], strict=True):
        target.load_state_dict(source.state_dict(), strict=False)
