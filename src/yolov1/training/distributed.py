"""The processes that train together under `torchrun`. A lone process is a group of one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from yolov1.core.errors import Yolov1Error, require
from yolov1.core.parallel import usable_cores
from yolov1.nn.devices import choose_device


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0

    @property
    def is_main(self) -> bool:
        """Whether this is the process that reports, validates and writes."""
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values / self.world_size

    def barrier(self) -> None:
        if self.world_size > 1:
            distributed.barrier()

    def on_main[T](self, work: Callable[[], T]) -> T:
        """Do something in the main process only, and give every process its result or its error."""
        if self.world_size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.is_main:
            try:
                outcome[0] = work()
            except Yolov1Error as error:
                outcome[0] = error
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], Yolov1Error):
            raise outcome[0]
        return outcome[0]


@contextmanager
def process_group(device_name: str) -> Iterator[ProcessGroup]:
    rank, size, local_rank = (int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    device = choose_device(device_name)
    if size <= 1:
        with _torch_settings(device):
            yield ProcessGroup(device)
        return
    require(device.type != "mps", "processes cannot share an Apple GPU; run without torchrun, or with --device cpu")
    device = torch.device("cuda", local_rank) if device.type == "cuda" else device
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"  # Windows has no NCCL
    with _torch_settings(device):
        distributed.init_process_group(backend, timeout=timedelta(hours=12))  # the others wait while one decodes images
        try:
            yield ProcessGroup(device, rank, size, local_rank)
        finally:
            distributed.destroy_process_group()


@contextmanager
def _torch_settings(device: torch.device) -> Iterator[None]:
    """Set torch up for training, and afterwards give the caller's process its settings and random state back."""
    threads, benchmark = torch.get_num_threads(), torch.backends.cudnn.benchmark
    cards = range(torch.cuda.device_count()) if device.type == "cuda" else []
    with torch.random.fork_rng(cards), torch.cuda.device(device.index if device.type == "cuda" else -1):
        torch.set_num_threads(min(threads, usable_cores()))
        torch.backends.cudnn.benchmark = True
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            torch.backends.cudnn.benchmark = benchmark
