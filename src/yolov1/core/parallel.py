"""Threads, sized to the cores that this process may really use."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that the affinity mask allows, and the CPU quotas of this process's cgroup and of those above it."""
    cores = os.process_cpu_count() or 1
    groups = {Path()}
    with suppress(OSError):
        for _, controllers, group in (line.split(":", 2) for line in os.fsdecode(membership.read_bytes()).splitlines()):
            if not controllers or "cpu" in controllers.split(","):
                own = Path(group.lstrip("/"))
                groups |= {own, *own.parents}
    for path in groups:
        version_1 = [cgroup / "cpu" / path / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in ([cgroup / path / "cpu.max"], version_1):
            with suppress(OSError, ValueError):  # no such file, or a quota of "max"
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def threads_for_one_image(cores: int) -> int:
    """How many of the usable cores should share one image.

    Every layer waits for its slowest thread. On a larger machine about half of the logical cores are hyperthreads or
    efficiency cores, and one image has too little work for more than eight.
    """
    return min(cores, max(4, cores // 2), 8)


def ordered_map[A, B](function: Callable[[A], B], items: Iterable[A], workers: int) -> Iterator[B]:
    """`map` on threads: results come in order, and only a few are ever held."""
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(function, items, buffersize=2 * workers)
