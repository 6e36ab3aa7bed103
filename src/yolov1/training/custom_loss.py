"""Choosing a run's loss, which may be the user's own."""

import runpy

import numpy as np
import torch
from torch import Tensor

from yolov1.core.errors import FileError, Yolov1Error, require
from yolov1.core.recipe import Recipe
from yolov1.nn.assign import Targets
from yolov1.nn.losses import Loss, PaperLoss, modern_loss
from yolov1.nn.model import Model
from yolov1.training.data import Labels

BUILT_IN = ("modern", "paper")


def load_custom_loss(loss: str | Loss | None) -> tuple[str | None, Loss | None]:
    """What the recipe records for the `loss` option, and the user's function if the option names one."""
    if callable(loss):
        return f"<{getattr(loss, '__name__', type(loss).__name__)}>", loss
    if loss is None or loss in BUILT_IN:
        return loss, None
    file, _, name = loss.rpartition(":")
    require(file.endswith(".py") and name, f"loss must be modern, paper or file.py:name, not {loss}")
    try:
        function = runpy.run_path(file).get(name)
    except Exception as error:  # whatever the user's file raises
        raise FileError(file, error if isinstance(error, OSError) else f"{type(error).__name__}: {error}") from None
    if not callable(function):
        raise FileError(file, f"defines no function called {name}")
    return loss, function


def chosen_loss(recipe: Recipe, custom: Loss | None, model: Model, labels: Labels, device: torch.device) -> Loss:
    """A saved recipe may name a file, but code is run only when the user names it again."""
    require(custom or recipe.loss in BUILT_IN, f"this run uses your own loss, {recipe.loss}; give it again to resume")
    paper = PaperLoss(*recipe.loss_weights, recipe.object_target)
    if recipe.loss == "paper":
        return paper
    advice = "in your own loss, give them to PaperLoss(...)" if custom else "add --preset classic or --loss paper"
    require(paper == PaperLoss(), f"those options belong to the paper's loss; {advice}")
    if not custom:
        return modern_loss

    # One call shows a mistake before images are decoded and a folder is taken.
    side, picks = model.spec.grid, np.resize(np.flatnonzero(labels.counts), 2)
    grid = torch.full((2, side, side, model.spec.depth), 0.1, device=device, requires_grad=True)
    terms = custom(model.split(grid), Targets(*(t.to(device) for t in labels.targets(picks, fixed_shape=False))))
    values = terms.values() if isinstance(terms, dict) else ()
    if not values or not all(isinstance(value, Tensor) and value.ndim == 0 for value in values):
        raise Yolov1Error(f"the loss {recipe.loss} must return a dict of names to scalar tensors")
    if not any(value.requires_grad for value in values):
        raise Yolov1Error(f"no term of the loss {recipe.loss} has a gradient, so nothing would be learnt")
    return custom
