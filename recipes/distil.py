"""Teach the int8 network to repeat the maps and the grid of the MobileNetV3 detector that it was converted from.

usage: python recipes/distil.py STUDENT TEACHER OUT.safetensors IMAGES... [--steps 9000]

The teacher sees the same augmented image as the student, so no labels are needed, and any photos will serve.
OUT is written every 1,000 steps.
"""

import copy
import math
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cyclopts
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from yolov1.cli.process import prepare_process
from yolov1.core.files import walk
from yolov1.core.recipe import Recipe
from yolov1.media.images import SUFFIXES, read_image
from yolov1.nn.assign import Targets
from yolov1.nn.model import Model
from yolov1.nn.modelfile import load_model, save_model
from yolov1.nn.transfer import size_factor
from yolov1.training import cpu
from yolov1.training.augment import AUGMENTATIONS
from yolov1.training.distillation import grid_terms
from yolov1.training.optimisers import Optimiser

Draw = Callable[[int, int], Tensor]
"""Gives a number of augmented images with a given side."""

FULL_SIZE = 448
MAP_WEIGHTS = torch.tensor([0.5, 0.5, 1, 1, 1, 2])  # four stages of the backbone, the coarse map and the fine map
GRID_WEIGHT = 0.03  # its gradient is noisy: at ten times this weight, even the grid is matched less well


def image_sampler(folders: Iterable[Path]) -> Draw:
    paths = [path for folder in folders for path in walk(folder) if path.suffix in SUFFIXES]
    augmentation = AUGMENTATIONS["modern"]

    def draw(count: int, size: int) -> Tensor:
        images = np.stack([read_image(path, FULL_SIZE).stretched(FULL_SIZE) for path in random.sample(paths, count)])
        draws = augmentation.draw(count, torch.default_generator)
        draws[:, 1] += 0.5 * math.log(size / FULL_SIZE, augmentation.zoom)  # a small view is half crop, half resize
        return augmentation(torch.from_numpy(images), Targets.pad([[]] * count, [[]] * count), draws, size)[0]

    return draw


def outputs_of(model: Model, modules: list[nn.Module], pixels: Tensor) -> list[Tensor]:
    """What each of a model's modules emits for some images."""
    seen = {}
    hooks = [module.register_forward_hook(lambda m, _, y: seen.__setitem__(m, y.float())) for module in modules]
    with torch.autocast("cpu", torch.bfloat16):
        model.network(model.normalise(pixels))
    for hook in hooks:
        hook.remove()
    return [seen[module] for module in modules]


def unexplained(guess: Tensor, wanted: Tensor) -> Tensor:
    """The share of a map's variance that a guess misses."""
    guess, wanted = (maps.float().permute(0, 2, 3, 1).flatten(0, 2) for maps in (guess, wanted))
    return mse_loss(guess, wanted) / (wanted - wanted.mean(0)).square().mean()


def learning_rates(peak: float, steps: int) -> Iterator[float]:
    return (peak * min(1, (step + 1) / 20) * (1 - step / steps) for step in range(steps))


def distil(student: Model, teacher: Model, draw: Draw, steps: int, batch: int, peak: float, out: Path) -> None:
    """Train the whole network, with its batch norms' statistics fixed. The input grows as the run goes on."""
    quick = copy.deepcopy(student)
    cpu.speed_up(quick)
    new, old = quick.network, teacher.network
    ours = [*new.backbone.stages[2:6], new.coarse, new.fine, new.out]
    theirs = [*old.backbone.blocks[2:6], old.coarse, old.fine, old.out]
    optimiser, recent = Optimiser(quick, Recipe(optimiser="muon"), {}), []
    for step, rate in enumerate(learning_rates(peak, steps), 1):
        size = 320 if step < 0.7 * steps else 384 if step < 0.85 * steps else FULL_SIZE
        pixels = draw(batch, size)
        (*guesses, grid), (*maps, wanted) = outputs_of(quick, ours, pixels), outputs_of(teacher, theirs, pixels)
        wanted[:, 2:4] *= size_factor(teacher.spec, size)
        terms = grid_terms(quick.split(grid.permute(0, 2, 3, 1)), teacher.split(wanted.permute(0, 2, 3, 1)))
        errors = torch.stack(list(map(unexplained, guesses, maps, strict=True)))
        (errors @ MAP_WEIGHTS + GRID_WEIGHT * sum(terms.values())).backward()
        nn.utils.clip_grad_norm_(optimiser.weights, 1)
        optimiser.set_lr(rate)
        optimiser.step()
        optimiser.zero_grad()
        recent.append(errors.detach().numpy())
        if step % 100 == 0:
            print(f"step {step}: unexplained variance by map {np.mean(recent[-100:], 0).round(3)}", flush=True)
        if step % 1000 == 0:
            save_model(quick, out)
    student.load_state_dict(quick.state_dict())
    measure_statistics(student, draw)
    save_model(student, out)


@torch.no_grad()
def measure_statistics(student: Model, draw: Draw) -> None:
    """Give each batch norm the true statistics of its input, and the weights that leave its output as it is."""
    norms = [module for module in student.modules() if isinstance(module, nn.BatchNorm2d)]
    moments: dict[nn.Module, list[Tensor]] = {norm: [] for norm in norms}
    for norm in norms:
        norm.register_forward_pre_hook(lambda m, x: moments[m].append(torch.stack(torch.var_mean(x[0], (0, 2, 3)))))
    for _ in range(24):
        student.predict(draw(8, 384))
    for norm in norms:
        variances, means = torch.stack(moments[norm]).unbind(1)
        mean, variance = means.mean(0), variances.mean(0) + means.var(0)
        slope = norm.weight / (norm.running_var + norm.eps).sqrt()
        norm.bias += slope * (mean - norm.running_mean)
        norm.weight.copy_(slope * (variance + norm.eps).sqrt())
        norm.running_mean, norm.running_var = mean, variance


def main(student: str, teacher: str, out: Path, /, *images: Path, steps: int = 9000) -> None:
    random.seed(1)
    torch.manual_seed(1)
    prepare_process()
    models = [load_model(name).to(memory_format=torch.channels_last) for name in (student, teacher)]
    distil(models[0], models[1].requires_grad_(False), image_sampler(images), steps, 16, 2.5e-4, out)


if __name__ == "__main__":
    cyclopts.run(main)
