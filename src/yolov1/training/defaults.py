"""The choices that a recipe leaves open, made from the model, the number of images and the device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from yolov1.core.boxes import area
from yolov1.core.errors import require
from yolov1.core.parallel import usable_cores
from yolov1.core.recipe import BaseRecipe, Recipe
from yolov1.core.spec import ModelSpec
from yolov1.datasets.dataset import Sample
from yolov1.datasets.splits import TOO_FEW_TO_SPLIT, spread
from yolov1.nn.backbones import has_fixed_size
from yolov1.nn.devices import has_bfloat16
from yolov1.nn.model import Model
from yolov1.nn.modern import input_step
from yolov1.training.distributed import ProcessGroup
from yolov1.training.memory import largest_chunk

SMALL_OBJECT_PIXELS = 32  # two cells of the grid
LEAST_RAISE = 1.1  # of the input size
LARGEST_DEFAULT_SIZE = {False: 768, True: 1024}  # on a CPU, and on a GPU
IMAGES_PER_CORE_SECOND = 15  # at 448 pixels
# Darknet's gradient is half that of the paper's loss. So half of the paper's learning rate of 0.01 takes the same
# steps, and twice its weight decay of 0.0005 then shrinks the weights as much.
PAPER_RATE, PAPER_WEIGHT_DECAY = 0.005, 0.001
PAPER_BATCH, PAPER_EPOCHS = 64, 135


def fitted_to_objects(
    recipe: Recipe, start: ModelSpec, samples: Sequence[Sample], group: ProcessGroup, say: Callable[[str], object]
) -> Recipe:
    """Small objects get a larger input. Unless the time is limited, they also get all layers and no smaller input."""
    if start.plain or has_fixed_size(start.backbone):
        return recipe
    boxes = np.concatenate([sample.objects()[0] for sample in spread(samples, 2000)])
    side = float(np.quantile(np.sqrt(area(boxes)), 0.25)) if len(boxes) else 1  # as a fraction of the image
    if side * start.size * LEAST_RAISE > SMALL_OBJECT_PIXELS:
        return recipe
    recipe = replace(recipe, size=recipe.size or _raised_size(recipe, start, side, samples, group, say))
    return recipe if recipe.minutes else filled(recipe, freeze=0, early_size=1.0)


def _raised_size(
    recipe: Recipe,
    start: ModelSpec,
    side: float,
    samples: Sequence[Sample],
    group: ProcessGroup,
    say: Callable[[str], object],
) -> int | None:
    """An input size for objects with this `side`, as far as the images and the time allow; None to keep the start's."""
    step, on_gpu = input_step(start), group.device.type == "cuda"
    limits = {
        "": SMALL_OBJECT_PIXELS / max(side, 1e-6),
        ", as far as the images have detail": 1.5 * float(np.median([max(s.width, s.height) for s in samples])),
        ", the most that is chosen for you": LARGEST_DEFAULT_SIZE[on_gpu],
    }
    if recipe.minutes and not on_gpu:
        images = 60 * recipe.minutes * IMAGES_PER_CORE_SECOND * min(usable_cores(), 8)
        limits[", as far as the time allows"] = 448 * math.sqrt(images / max(2400, 10 * len(samples)))
    limit = min(limits, key=limits.__getitem__)
    size = step * round(limits[limit] / step)
    if size < LEAST_RAISE * start.size:
        return None
    say(
        f"A quarter of the objects would be under {side * start.size:.0f} pixels wide at {start.size} px, "
        f"so the input is raised to {size} px{limit}. --size overrides this."
    )
    return size


def detection_defaults(recipe: Recipe, model: Model, images: int, group: ProcessGroup, teaches_grid: bool) -> Recipe:
    spec = model.spec
    if recipe.as_published:
        recipe = _as_published(filled(recipe, epochs=None if recipe.minutes else PAPER_EPOCHS, batch=PAPER_BATCH), spec)
    if spec.output == "sigmoid-all" or teaches_grid:
        recipe = replace(recipe, early_size=1)
    on_gpu, transformer = group.device.type == "cuda", not spec.plain and has_fixed_size(spec.backbone)
    preset = None if spec.architecture == "darknet" else spec.architecture
    recipe = filled(recipe, preset=preset, optimiser="sgd" if spec.plain else "muon")
    fine_tunes = spec.training.known_classes is not None
    if spec.plain:
        batch = min(PAPER_BATCH, max(4, images // 16))
        # From random weights a handful of images can only be memorised, which augmentation would just slow.
        memorises = images < TOO_FEW_TO_SPLIT and not (recipe.init or recipe.backbone)
        samples = max(PAPER_EPOCHS * images, 800 if memorises else 2400)
        recipe = filled(recipe, augment="none" if memorises else "paper", freeze=0, early_size=1.0)
    else:
        batch = min(32 if transformer else 64, max(16, images // 32)) if on_gpu else 8 if usable_cores() <= 4 else 16
        most_on_cpu = round(16_000 * min(1, 448 / spec.size) ** 2)  # a larger input does not lengthen a long run
        gpu_samples, cpu_samples = min(max(100 * images, 16_000), 1_600_000), max(min(50 * images, most_on_cpu), 2400)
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
        rate = PAPER_RATE * max(0.1, (recipe.batch or batch) / PAPER_BATCH)  # clipping makes the floor safe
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
    if recipe.as_published:
        recipe = _as_published(recipe, spec)
    recipe = filled(recipe, preset=spec.architecture, optimiser="adamw", augment="paper")
    batch = min(256, max(32, images // 200)) if group.device.type == "cuda" else 16
    recipe = _shared_defaults(recipe, spec, model, images, group, batch, samples=90 * images)
    scale = (recipe.batch or batch) / PAPER_BATCH
    return filled(recipe, rate=PAPER_RATE * scale if recipe.optimiser == "sgd" else 5e-4 * math.sqrt(scale))


def _as_published[R: BaseRecipe](recipe: R, spec: ModelSpec) -> R:
    """The paper's choices, for a dataset of any size. The schedule and the validator read the switch too."""
    require(spec.plain, f"as_published is for the paper's networks (paper, fast and vgg16), not {spec.architecture}")
    return filled(recipe, optimiser="sgd", augment="paper", clip=0.0, precision="float32")


def _shared_defaults[R: BaseRecipe](
    recipe: R, spec: ModelSpec, model: nn.Module, images: int, group: ProcessGroup, batch: int, samples: int
) -> R:
    """What detection and pretraining decide alike, given the batch and the number of samples that they suggest."""
    batch = group.world_size * math.ceil((recipe.batch or batch) / group.world_size)
    if recipe.minutes is None:
        recipe = filled(recipe, epochs=math.ceil(samples / images))
    on_cuda = group.device.type == "cuda"
    return filled(
        replace(recipe, batch=batch, size=spec.size),
        chunk=min(batch // group.world_size, largest_chunk(spec.size, model, group.device)),
        weight_decay=PAPER_WEIGHT_DECAY if recipe.optimiser == "sgd" else 0.05,
        precision="bfloat16" if has_bfloat16(group.device) else "float16" if on_cuda else "float32",
        clip=0.0 if spec.plain and recipe.optimiser == "sgd" and batch >= PAPER_BATCH else 10.0,
        compile=False,
        cuda_graphs=False,
    )


def filled[R: BaseRecipe](recipe: R, **choices: Any) -> R:
    """The recipe with each choice made that it had left open."""
    return replace(recipe, **{name: choice for name, choice in choices.items() if getattr(recipe, name) is None})
