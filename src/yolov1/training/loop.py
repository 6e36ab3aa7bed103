"""The training loop, for detection and pretraining alike."""

import math
from typing import Protocol

import numpy as np
import torch
from markupsafe import Markup
from torch import nn

from yolov1.nn.devices import to_device
from yolov1.training import cpu
from yolov1.training.checkpoint import Stateful
from yolov1.training.data import TrainingSet, batch_indices, load_batches
from yolov1.training.image_cache import ImageCache
from yolov1.training.memory import room_for_images
from yolov1.training.monitor import Monitor
from yolov1.training.objective import Objective
from yolov1.training.optimisers import ModelEma, Optimiser, ema_share, lr_factor
from yolov1.training.run import Run
from yolov1.training.step import TrainStep

LAST_MOSAIC = 0.88  # of the run


class Validator(Protocol):
    """Scores the EMA of the weights, and writes the run's model files."""

    images: int
    """How many images a validation during the run looks at."""
    finishing_seconds: float
    """A guess at how long `finish` takes."""
    gallery: Markup | None
    """Predictions from the last validation, for the run's page."""

    def validate_start(self, model: nn.Module) -> None:
        """Called before the first step."""

    def validate(self, model: nn.Module) -> dict[str, float]:
        """Called up to nine times during the run."""

    def finish(self, model: nn.Module) -> dict[str, float]:
        """Called after the last step."""


def fit(run: Run, objective: Objective, data: TrainingSet, validator: Validator) -> None:
    """Train from the run's checkpoint, or from the start, to the end of its schedule."""
    recipe, state, group = run.recipe, run.state, run.group
    to_device(objective, group.device)
    ema = ModelEma(objective.model)
    optimiser = Optimiser(objective, recipe, objective.lr_scales())
    checkpoint: dict[str, Stateful] = {"live": objective, "average": ema.model, "optimiser": optimiser}
    run.restore(checkpoint)
    if group.device.type == "cpu":
        cpu.speed_up(objective)
    step = TrainStep(objective, optimiser, recipe, group)

    room = room_for_images(recipe, objective, group)
    images = ImageCache(run.cache, data.paths, state.spec.size, group, run.reporter.say, room, data.sides)
    run.reporter.warn_of(images.problems)
    if not len(images.usable):
        raise images.problems[0]
    teacher = objective.teacher if recipe.cache_teacher else None
    teacher_maps = teacher.stored_maps(images, group, run.reporter.say) if teacher else None
    order = batch_indices(images.usable, recipe.batch, recipe.seed, state.step, group)
    batches = load_batches(order, images, data.labels, teacher_maps, step.needs_fixed_shapes)
    steps = math.ceil((recipe.epochs or 0) * len(images.usable) / recipe.batch)  # 0 if the clock ends the run

    if not state.step:
        group.on_main(lambda: validator.validate_start(ema.model))
    with Monitor(run, objective, validator, checkpoint, steps, len(images.usable)) as monitor:
        while not monitor.done:
            seed = np.random.SeedSequence([recipe.seed, state.step, group.rank]).generate_state(1)[0]
            batch, generator = next(batches), torch.manual_seed(int(seed))
            draws = objective.augmentation.draw(len(batch.images), generator, mosaics=state.progress < LAST_MOSAIC)
            lr = recipe.rate * lr_factor(recipe, state.step + 1, state.progress)
            losses = step(batch, draws, objective.size_at(state.progress), lr)
            ema.update(ema_share(recipe, state.step + 1, state.progress))

            monitor.count_step(losses, lr)
            if monitor.validation_due:
                monitor.log_scores(group.on_main(lambda: validator.validate(ema.model)))
            if monitor.checkpoint_due:
                monitor.save_checkpoint()
    monitor.finish(group.on_main(lambda: validator.finish(ema.model)))
