"""One training step: augment, forward, backward, clip, update. On one GPU all of it is a single CUDA graph."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from yolov1.nn.assign import Targets
from yolov1.nn.devices import Replayed
from yolov1.training.optimisers import Optimiser
from yolov1.training.task import Task
from yolov1.training.world import World


class Step:
    def __init__(self, task: Task, optimiser: Optimiser, world: World) -> None:
        self._task, self._optimiser, self._device = task, optimiser, world.device
        self._objective: nn.Module = task
        self._augment: Callable[..., tuple[Tensor, Targets]] = task.augmentation
        if world.size > 1:
            unused = bool(getattr(task.recipe, "backbone", None))  # timm may leave layers past the last map
            self._objective = DistributedDataParallel(task, find_unused_parameters=unused)
        if task.recipe.compile:
            task.compile(dynamic=False)
            self._augment = torch.compile(task.augmentation, dynamic=False)
        self.graphed = world.device.type == "cuda" and world.size == 1 and task.graphable
        self._by_size: dict[int, Callable[..., Tensor]] = {}
        self.names: list[str] = []
        """The loss terms, in the order in which a call returns them."""

    def __call__(self, pictures: Tensor, targets: Targets, draws: Tensor, size: int) -> Tensor:
        if size not in self._by_size:
            run = partial(self._run, size)
            self._by_size = {size: Replayed(run) if self.graphed else run}  # an earlier size's graph is let go
        labels = [tensor.to(self._device, non_blocking=True) for tensor in (draws, *targets)]
        return self._by_size[size](pictures, *labels)

    def _run(self, size: int, *batch: Tensor) -> Tensor:
        recipe, totals = self._task.recipe, []
        count, half = math.ceil(len(batch[0]) / (recipe.chunk or len(batch[0]))), recipe.precision == "bfloat16"
        pieces = zip(*(tensor.tensor_split(count) for tensor in batch), strict=True)
        for number, (pictures, draws, *targets) in enumerate(pieces, 1):
            pixels, moved = self._augment(pictures, Targets(*targets), draws, size)
            holds_back = isinstance(self._objective, DistributedDataParallel) and number < count
            with self._objective.no_sync() if holds_back else nullcontext():  # type: ignore[operator]
                with torch.autocast(self._device.type, torch.bfloat16, half, cache_enabled=False):
                    terms = self._objective(pixels, moved)
                values = torch.stack(list(terms.values())) * (len(pictures) / len(batch[0]))
                values.sum().backward()
            self.names = list(terms)
            totals.append(values.detach())
        if recipe.clip:
            nn.utils.clip_grad_norm_(self._optimiser.weights, recipe.clip)
        self._optimiser.step()
        return torch.stack(totals).sum(0)
