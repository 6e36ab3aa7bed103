"""The model that a run starts from: shipped weights, another model, a timm backbone, or random weights."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from yolov1.core.catalogue import CHECKPOINTS, DEFAULT_MODEL, ShippedName
from yolov1.core.errors import require
from yolov1.core.names import class_numbers
from yolov1.core.presets import PRESETS
from yolov1.core.recipe import Recipe
from yolov1.core.spec import ModelSpec, TrainingRecord, overridden
from yolov1.core.words import listed
from yolov1.nn.backbones import expected_input, timm_backbone
from yolov1.nn.model import Model
from yolov1.nn.modelfile import read_weights
from yolov1.nn.transfer import new_model, transfer_weights
from yolov1.training.progress import Reporter


class Start(NamedTuple):
    """The spec and tensors of the model that a run starts from. A preset with no weights has no `source`."""

    spec: ModelSpec
    tensors: dict[str, Tensor]
    source: str | None


def read_start(recipe: Recipe) -> Start:
    name = recipe.preset or DEFAULT_MODEL
    source = recipe.init or (ShippedName(name) if name in CHECKPOINTS and not recipe.backbone else None)
    if not source:
        return Start(PRESETS[name], {}, None)
    spec, tensors, _ = read_weights(source)
    same = not recipe.init or recipe.preset in (None, spec.architecture)
    require(same, f"{source} is a {spec.architecture} model, not a {recipe.preset} one")
    return Start(spec, tensors, source)


def starting_model(recipe: Recipe, names: tuple[str, ...], reporter: Reporter, start: Start | None = None) -> Model:
    old, tensors, source = start or read_start(recipe)
    spec = _spec(recipe, old, names)
    model = new_model(spec, pretrained=bool(recipe.backbone), drop_path=drop_path(spec))
    record = TrainingRecord(images=old.training.images)
    if source:
        known = transfer_weights(model, old, tensors)
        if old.task == "detect":
            record = replace(record, known_classes=known)
            _announce_classes(names, old.names, Path(source).name, reporter)
    elif recipe.backbone and spec.plain:
        _take_convolutions(model, recipe.backbone)
    elif not recipe.backbone:
        reporter.say(
            f"warning: {spec.architecture} starts from random weights. On a real dataset it will need hours or days, "
            "and fall well short of the paper, which pretrains: see `yolov1 pretrain` and --init. "
            "The small and classic presets start trained."
        )
    notes = {"start": Path(source or recipe.backbone or "random").name}
    model.spec = replace(model.spec, training=record, provenance=notes)
    return model


def _announce_classes(names: tuple[str, ...], old_names: tuple[str, ...], source: str, reporter: Reporter) -> None:
    lost = [name for name, number in zip(old_names, class_numbers(old_names, names), strict=True) if number < 0]
    if lost:
        reporter.say(
            f"The new model will know only {listed(names)}. It will not keep these classes of {source}: "
            f'{listed(lost, 3)}. To keep them, see "Add a class" in docs/train.md.'
        )


def drop_path(spec: ModelSpec) -> float:
    return 0.1 if (spec.backbone or "").startswith("vit") else 0


def _spec(recipe: Recipe, old: ModelSpec, names: tuple[str, ...]) -> ModelSpec:
    """The starting spec with the dataset's classes and the recipe's changes."""
    spec = replace(old, names=names, task="detect")
    if old.task == "pretrain" and old.architecture in PRESETS:
        spec = replace(spec, size=PRESETS[old.architecture].size)  # the paper doubles the input for detection
    if recipe.backbone:
        require(
            not old.plain or old.architecture == "vgg16", f"{old.architecture} has no backbone; see `yolov1 pretrain`"
        )
        spec = replace(
            spec, backbone=None if old.plain else recipe.backbone, stages=(), input=expected_input(recipe.backbone)
        )
    output = recipe.output or ("modern" if recipe.loss == "modern" and not old.logits else None)
    spec = overridden(spec, boxes=recipe.boxes, output=output, input=recipe.input)
    require(recipe.loss != "modern" or spec.logits, "the modern loss needs the modern output")
    if spec.plain:
        fixed = recipe.init and recipe.batch_norm not in (None, old.batch_norm)
        require(not fixed, f"{recipe.init} was trained {'with' if old.batch_norm else 'without'} batch norm")
        return overridden(spec, size=recipe.size, grid=recipe.grid, batch_norm=recipe.batch_norm)
    require(
        recipe.grid is None and not recipe.batch_norm,
        f"{spec.architecture} has batch norm, and a grid that follows --size",
    )
    return overridden(spec, size=recipe.size)


def _take_convolutions(model: Model, name: str) -> None:
    """Fill vgg16's trunk from timm's VGG-16."""
    require(name.partition(".")[0] == "vgg16", "the backbone of vgg16 must be timm's vgg16")
    ours, theirs = (
        [m for m in net.modules() if isinstance(m, nn.Conv2d)] for net in (model, timm_backbone(name, 224, True))
    )
    for target, source in zip(ours[:13], theirs[:13], strict=True):
        target.load_state_dict(source.state_dict(), strict=False)
