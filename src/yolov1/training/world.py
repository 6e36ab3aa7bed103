"""The processes that train together under `torchrun`. A lone process is a world of one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from yolov1.core.errors import Yolov1Error, require
from yolov1.core.parallel import usable_cores
from yolov1.nn.devices import choose_device

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_rank: int = 0

    @property
    def leads(self) -> bool:
        """Whether this is the process that reports, validates and writes."""
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values / self.size

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def by_leader(self, work: Callable[[], T]) -> T:
        """Do something once, and give every process its result or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome[0] = work()
            except Yolov1Error as error:
                outcome[0] = error
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], Yolov1Error):
            raise outcome[0]
        return outcome[0]


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    rank, size, local_rank = (int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    device = choose_device(device_name)
    if device.type == "cuda":
        device = torch.device("cuda", local_rank) if size > 1 else device
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    if size <= 1:
        yield World(device)
        return
    require(device.type != "mps", "processes cannot share an Apple GPU; run without torchrun, or with --device cpu")
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"  # Windows has no NCCL
    distributed.init_process_group(backend, timeout=timedelta(hours=12))  # the others wait while one decodes pictures
    try:
        yield World(device, rank, size, local_rank)
    finally:
        distributed.destroy_process_group()
