"""The choices that a recipe leaves open, made from the model, the number of pictures and the device."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import torch

from yolov1.core.parallel import usable_cores
from yolov1.core.recipe import Recipe, Schedule
from yolov1.core.spec import ModelSpec
from yolov1.datasets.splits import TOO_FEW_TO_SPLIT
from yolov1.nn.backbones import has_fixed_size
from yolov1.nn.devices import has_bfloat16
from yolov1.training.world import World

R = TypeVar("R", bound=Schedule)
PAPER_RATE = 0.005  # the paper's 0.01 at batch 64, halved as Darknet's gradient is half that of its loss


def plan_detection(recipe: Recipe, spec: ModelSpec, pictures: int, world: World) -> Recipe:
    on_gpu, transformer = world.device.type == "cuda", not spec.plain and has_fixed_size(spec.backbone or "")
    preset = None if spec.architecture == "darknet" else spec.architecture
    recipe = filled(recipe, preset=preset, optimiser="sgd" if spec.plain else "muon")
    fine_tunes = "known_classes" in spec.provenance
    if spec.plain:
        batch = min(64, max(4, pictures // 16))
        # From random weights a handful of pictures can only be memorised, which augmentation would just slow.
        memorises = pictures < TOO_FEW_TO_SPLIT and not (recipe.init or recipe.backbone)
        samples = max(135 * pictures, 800 if memorises else 2400)
        recipe = filled(recipe, augment="none" if memorises else "paper", freeze=0, early_size=1.0)
    else:
        batch = min(32 if transformer else 64, max(16, pictures // 32)) if on_gpu else 8 if usable_cores() <= 4 else 16
        if on_gpu:
            samples = min(max(100 * pictures, 16_000), 1_600_000)
        else:
            samples = max(min(50 * pictures, 16_000), 2400, 2 * pictures)
        recipe = filled(
            recipe,
            augment="modern",
            freeze=0 if on_gpu else 8 if transformer else 3,
            # A smaller input leaves classic 5×5 cells, on which it forgets what it knew.
            early_size=1.0 if transformer or (fine_tunes and spec.architecture == "classic") else 0.7,
        )
    recipe = plan_schedule(recipe, spec, pictures, world, batch, samples)
    if recipe.optimiser == "sgd":
        rate = PAPER_RATE * max(0.1, (recipe.batch or batch) / 64)  # clipping makes the floor safe
    else:  # these normalise their steps, and the few steps of a small batch's short run need the full rate
        rate = 1e-4 if spec.plain else 1e-3 if transformer or recipe.optimiser == "adamw" else 2e-3
        if knows_all_classes(spec) and pictures < 10_000:
            rate /= 4  # at the full rate, a start that knows every class forgets more than so few pictures teach
    # The statistics of a few pictures are so noisy that they undo a trained detector.
    norms = "fixed" if fine_tunes and not spec.plain and (recipe.chunk or batch) <= 16 else "batch"
    return filled(recipe, rate=rate, norms=norms, loss="modern" if spec.output == "modern" else "paper")


def knows_all_classes(spec: ModelSpec) -> bool:
    """Whether the detector that a run starts from has every class of its data."""
    return spec.provenance.get("known_classes") == len(spec.names)


def plan_pretraining(recipe: Schedule, spec: ModelSpec, pictures: int, world: World) -> Schedule:
    recipe = filled(recipe, preset=spec.architecture, optimiser="adamw", augment="paper")
    batch = min(256, max(32, pictures // 200)) if world.device.type == "cuda" else 16
    recipe = plan_schedule(recipe, spec, pictures, world, batch, samples=90 * pictures)
    scale = (recipe.batch or batch) / 64
    return filled(recipe, rate=PAPER_RATE * scale if recipe.optimiser == "sgd" else 5e-4 * math.sqrt(scale))


def plan_schedule(recipe: R, spec: ModelSpec, pictures: int, world: World, batch: int, samples: int) -> R:
    """What detection and pretraining decide alike, given the batch and the number of samples that they suggest."""
    batch = world.size * math.ceil((recipe.batch or batch) / world.size)
    if recipe.minutes is None:
        recipe = filled(recipe, epochs=math.ceil(samples / pictures))
    # About 250 MB of activations for a picture of 448 pixels; on a CPU, larger chunks gain nothing.
    room = torch.cuda.mem_get_info()[1] * 0.5 if world.device.type == "cuda" else 4e9
    long_run = (recipe.minutes or 0) >= 30 or (recipe.epochs or 0) * pictures >= 1_000_000
    return filled(
        replace(recipe, batch=batch, size=spec.size),
        chunk=min(batch // world.size, max(1, int(room / (250e6 * (spec.size / 448) ** 2)))),
        weight_decay=5e-4 if recipe.optimiser == "sgd" else 0.05,
        precision="bfloat16" if has_bfloat16(world.device) else "float32",
        compile=world.device.type == "cuda" and long_run,
    )


def filled(recipe: R, **choices: Any) -> R:
    """The recipe with each choice made that it had left open."""
    return replace(recipe, **{name: choice for name, choice in choices.items() if getattr(recipe, name) is None})
