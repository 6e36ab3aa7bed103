"""Making a model for other classes or another input size, and giving it the weights of an earlier one."""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor

from yolov1.core.errors import OptionError
from yolov1.core.names import class_numbers
from yolov1.core.spec import ModelSpec
from yolov1.nn.model import Model
from yolov1.nn.modern import input_step


def new_model(spec: ModelSpec, pretrained: bool = False, drop_path: float = 0) -> Model:
    """An untrained model. A convolutional one gets the next size that it can take, and the grid that follows."""
    if spec.plain:
        model = Model(spec)
    else:
        size = input_step(spec) * math.ceil(spec.size / input_step(spec))
        model = Model(replace(spec, size=size, grid=1), pretrained, drop_path)
        try:
            with torch.no_grad():
                side = model.eval().network(torch.zeros(1, 3, size, size)).shape[1]
        except (RuntimeError, AssertionError) as error:
            raise OptionError(f"{spec.backbone} does not work as a backbone at size {size}: {error}") from None
        model.spec = replace(model.spec, grid=side)
    model.reset_output()
    return model.train()


@torch.no_grad()
def transfer_weights(model: Model, old: ModelSpec, tensors: Mapping[str, Tensor]) -> int:
    """Copy every tensor that fits, and return the number of classes that the old model knew by name.

    Of the last layer, the rows of the boxes and of those classes are copied.
    """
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
            if not new.plain:
                target[:, : 5 * new.boxes].unflatten(1, (-1, 5))[:, :, 2:4] *= size_factor(old, new.size)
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


def size_factor(spec: ModelSpec, size: int) -> float:
    """The factor on a grid's w and h that keeps their meaning in pixels when the input's side becomes `size`."""
    if spec.output in ("modern-exp", "sigmoid-all"):  # the first needs none, and no factor would serve the second
        return 1
    return (spec.size / size) ** (0.5 if spec.roots else 1)
