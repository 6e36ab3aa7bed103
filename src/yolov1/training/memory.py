"""Sharing a device's memory between the weights, the activations of a step and the training images."""

import torch
from torch import nn

from yolov1.core.recipe import BaseRecipe
from yolov1.training.distributed import ProcessGroup

CPU_ACTIVATION_BYTES = 4e9  # on a CPU, larger chunks gain nothing
ACTIVATION_SHARE = 0.6  # of a card's free memory; validation and a teacher need the rest


def largest_chunk(size: int, model: nn.Module, device: torch.device) -> int:
    room = ACTIVATION_SHARE * _free_bytes(model) if device.type == "cuda" else CPU_ACTIVATION_BYTES
    return max(1, int(room / _activation_bytes(size)))


def room_for_images(recipe: BaseRecipe, model: nn.Module, group: ProcessGroup) -> float:
    """The bytes of a single CUDA card that the training steps will not need."""
    if group.device.type != "cuda" or group.world_size > 1:
        return 0
    activations = (
        (recipe.chunk or 1) * _activation_bytes(recipe.size or 448) * (1 if recipe.precision == "float32" else 0.6)
    )
    return _free_bytes(model) - activations / ACTIVATION_SHARE


def _activation_bytes(size: int) -> float:
    """For one image."""
    return 250e6 * (size / 448) ** 2


def _free_bytes(model: nn.Module) -> int:
    """The weights will be on the card five times over: with their gradients, two optimiser states and the EMA."""
    return torch.cuda.mem_get_info()[0] - 5 * sum(weight.nbytes for weight in model.parameters())
