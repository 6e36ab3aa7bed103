"""The choices that a recipe leaves open, made from the model, the number of images and the device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import nn

from yolov1.core.parallel import usable_cores
from yolov1.core.recipe import BaseRecipe, Recipe
from yolov1.core.spec import ModelSpec
from yolov1.datasets.dataset import Sample
from yolov1.datasets.splits import TOO_FEW_TO_SPLIT
from yolov1.nn.backbones import has_fixed_size
from yolov1.nn.devices import has_bfloat16
from yolov1.nn.model import Model
from yolov1.training.distributed import ProcessGroup

R = TypeVar("R", bound=BaseRecipe)
PAPER_RATE = 0.005  # the paper's 0.01 at batch 64, halved as Darknet's gradient is half that of its loss


def input_size(
    recipe: Recipe, start: ModelSpec, samples: Sequence[Sample], group: ProcessGroup, say: Callable[[str], object]
) -> int | None:
    return None


def detection_defaults(recipe: Recipe, model: Model, images: int, group: ProcessGroup, teaches_grid: bool) -> Recipe:
    spec = model.spec
    if spec.output == "sigmoid-all" or teaches_grid:
        recipe = replace(recipe, early_size=1)
    on_gpu, transformer = group.device.type == "cuda", not spec.plain and has_fixed_size(spec.backbone)
    preset = None if spec.architecture == "darknet" else spec.architecture
    recipe = filled(recipe, preset=preset, optimiser="sgd" if spec.plain else "muon")
    fine_tunes = spec.training.known_classes is not None
    if spec.plain:
        batch = min(64, max(4, images // 16))
        # From random weights a handful of images can only be memorised, which augmentation would just slow.
        memorises = images < TOO_FEW_TO_SPLIT and not (recipe.init or recipe.backbone)
        samples = max(135 * images, 800 if memorises else 2400)
        recipe = filled(recipe, augment="none" if memorises else "paper", freeze=0, early_size=1.0)
    else:
        batch = min(32 if transformer else 64, max(16, images // 32)) if on_gpu else 8 if usable_cores() <= 4 else 16
        gpu_samples, cpu_samples = min(max(100 * images, 16_000), 1_600_000), max(min(50 * images, 16_000), 2400)
        samples = gpu_samples if on_gpu else max(cpu_samples, 2 * images)
        recipe = filled(
            recipe,
            augment="modern",
            freeze=0 if on_gpu else 8 if transformer else 3,
            # A smaller input leaves classic 5×5 cells, on which it forgets what it knew.
            early_size=1.0 if transformer or (fine_tunes and spec.size / spec.grid > 32) else 0.7,
        )
    recipe = _shared_defaults(recipe, spec, model, images, group, batch, samples)
    if recipe.optimiser == "sgd":
        rate = PAPER_RATE * max(0.1, (recipe.batch or batch) / 64)  # clipping makes the floor safe
    else:  # these normalise their steps, and the few steps of a small batch's short run need the full rate
        rate = 1e-4 if spec.plain else 1e-3 if transformer or recipe.optimiser == "adamw" else 2e-3
        if spec.start_knew_all_classes and images < 10_000:
            rate /= 4  # at the full rate, a start that knows every class forgets more than so few images teach
    # The statistics of a few images are so noisy that they undo a trained detector.
    norms = "fixed" if fine_tunes and not spec.plain and (recipe.chunk or batch) <= 16 else "batch"
    return filled(recipe, rate=rate, norms=norms, loss="modern" if spec.logits else "paper")


def pretraining_defaults(
    recipe: BaseRecipe, spec: ModelSpec, model: nn.Module, images: int, group: ProcessGroup
) -> BaseRecipe:
    recipe = filled(recipe, preset=spec.architecture, optimiser="adamw", augment="paper")
    batch = min(256, max(32, images // 200)) if group.device.type == "cuda" else 16
    recipe = _shared_defaults(recipe, spec, model, images, group, batch, samples=90 * images)
    scale = (recipe.batch or batch) / 64
    return filled(recipe, rate=PAPER_RATE * scale if recipe.optimiser == "sgd" else 5e-4 * math.sqrt(scale))


def _shared_defaults(
    recipe: R, spec: ModelSpec, model: nn.Module, images: int, group: ProcessGroup, batch: int, samples: int
) -> R:
    """What detection and pretraining decide alike, given the batch and the number of samples that they suggest."""
    batch = group.world_size * math.ceil((recipe.batch or batch) / group.world_size)
    if recipe.minutes is None:
        recipe = filled(recipe, epochs=math.ceil(samples / images))
    # About 250 MB of activations for a image of 448 pixels; on a CPU, larger chunks gain nothing.
    room = 4e9
    if on_cuda := group.device.type == "cuda":
        # The weights are there five times over: with their gradients, two optimiser states and the EMA. Validation
        # and a teacher need the rest of what is free.
        room = 0.6 * (torch.cuda.mem_get_info()[0] - 5 * sum(weight.nbytes for weight in model.parameters()))
    return filled(
        replace(recipe, batch=batch, size=spec.size),
        chunk=min(batch // group.world_size, max(1, int(room / (250e6 * (spec.size / 448) ** 2)))),
        weight_decay=5e-4 if recipe.optimiser == "sgd" else 0.05,
        precision="bfloat16" if has_bfloat16(group.device) else "float16" if on_cuda else "float32",
        compile=False,
        cuda_graphs=False,
    )


def filled(recipe: R, **choices: Any) -> R:
    """The recipe with each choice made that it had left open."""
    return replace(recipe, **{name: choice for name, choice in choices.items() if getattr(recipe, name) is None})
