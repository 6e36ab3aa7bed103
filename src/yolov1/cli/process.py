"""Settings for a process that does nothing but train. They last as long as the process, so only commands make them."""

import ctypes
import os
import platform


def prepare_process() -> None:
    """Call this before torch is imported."""
    # By default OpenMP's idle threads spin for so long that one other busy process slows training several times.
    os.environ.setdefault("GOMP_SPINCOUNT", "500")
    # By default glibc hands each large tensor back to the kernel, only to fault it in again on the next step.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**31 - 1)


def is_main_process() -> bool:
    """Whether this process should print: it is alone, or the first of torchrun's."""
    return os.environ.get("RANK", "0") == "0"
