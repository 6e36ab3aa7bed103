"""One training step: augment, forward, backward, clip, update."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from yolov1.core.errors import require
from yolov1.core.recipe import BaseRecipe
from yolov1.nn.assign import Targets
from yolov1.nn.devices import send
from yolov1.training.cuda_graph import CudaGraph
from yolov1.training.data import Batch
from yolov1.training.distributed import ProcessGroup
from yolov1.training.objective import Objective
from yolov1.training.optimisers import Optimiser


class TrainStep:
    """A step never reads a value back from the device, so that a CUDA graph can record it, except in float16."""

    def __init__(self, objective: Objective, optimiser: Optimiser, recipe: BaseRecipe, group: ProcessGroup) -> None:
        self._optimiser, self._recipe, self._device = optimiser, recipe, group.device
        self._objective: nn.Module = objective
        self._augmentation = objective.augmentation
        self._augment: Callable[..., tuple[Tensor, Targets]] = objective.augmentation
        self._scaler = torch.amp.GradScaler(group.device.type, 256, enabled=recipe.precision == "float16")
        if group.world_size > 1:
            unused = bool(getattr(recipe, "backbone", None))  # timm may leave layers past the last map
            self._objective = DistributedDataParallel(objective, find_unused_parameters=unused)
        if recipe.compile:
            objective.compile(dynamic=False)
            self._augment = torch.compile(objective.augmentation, dynamic=False)
        can_record = group.device.type == "cuda" and group.world_size == 1 and recipe.precision != "float16"
        require(can_record or not recipe.cuda_graphs, "CUDA graphs need one CUDA device, and a precision but float16")
        self.needs_fixed_shapes = bool(recipe.cuda_graphs or recipe.compile)
        self._graphs: dict[int, CudaGraph[dict[str, Tensor]]] = {}

    def __call__(self, batch: Batch, draws: Tensor, size: int, lr: float) -> dict[str, Tensor]:
        """Train on a batch at an input size and a learning rate, and return the loss terms."""
        self._optimiser.set_lr(lr)
        tensors = [send(tensor, self._device) for tensor in (draws, *batch)]
        if not self._recipe.cuda_graphs:
            return self.on_device(size, *tensors)
        if size not in self._graphs:
            self._graphs = {size: CudaGraph(partial(self.on_device, size))}  # this frees an earlier size's graph
        return self._graphs[size](*tensors)

    def on_device(self, size: int, all_draws: Tensor, *batch: Tensor) -> dict[str, Tensor]:
        recipe = self._recipe
        total: dict[str, Tensor] = {}
        count = math.ceil(len(all_draws) / (recipe.chunk or len(all_draws)))
        precision = getattr(torch, recipe.precision or "float32")
        # Gradient accumulation: the batch goes through the network in `count` chunks.
        chunks = zip(*(tensor.tensor_split(count) for tensor in (all_draws, *batch)), strict=True)
        for number, (draws, *tensors) in enumerate(chunks, 1):
            chunk = Batch(*tensors)
            pixels, targets = self._augment(chunk.images, chunk.targets, draws, size)
            teacher_maps = self._augmentation.warp(chunk.teacher_maps, draws) if chunk.teacher_maps.numel() else None
            waits = isinstance(self._objective, DistributedDataParallel) and number < count
            with self._objective.no_sync() if waits else nullcontext():  # type: ignore[operator]
                mixed = (
                    torch.autocast(self._device.type, precision, cache_enabled=False)
                    if precision.itemsize == 2
                    else None
                )
                with mixed or nullcontext():
                    terms = self._objective(pixels, targets, teacher_maps)
                values = torch.stack(list(terms.values())) * (len(draws) / len(all_draws))
                self._scaler.scale(values.sum()).backward()
            total = {name: total.get(name, 0) + value for name, value in zip(terms, values.detach(), strict=True)}
        self._scaler.unscale_(self._optimiser)  # type: ignore[arg-type]
        if recipe.clip:
            nn.utils.clip_grad_norm_(self._optimiser.weights, recipe.clip)
        self._scaler.step(self._optimiser)  # type: ignore[arg-type]
        self._scaler.update()
        self._optimiser.zero_grad()
        return total
