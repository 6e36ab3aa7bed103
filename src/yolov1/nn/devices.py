"""What the machine's processors can do."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

from yolov1.core.errors import OptionError

T = TypeVar("T")


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or the best there is."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"the device {name} is not available: {str(error).splitlines()[0]}") from None


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


class Replayed(Generic[T]):
    """A function of CUDA tensors, recorded as one CUDA graph for each set of input shapes.

    Every call does the function's work exactly once: the first few run it directly, which also lets it allocate
    its state. The tensors that a replay returns are overwritten by the next.
    """

    DIRECT_CALLS = 3

    def __init__(self, function: Callable[..., T]) -> None:
        self._function = function
        self._calls: dict[tuple[torch.Size, ...], int] = {}
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], T]] = {}

    def __call__(self, *inputs: Tensor) -> T:
        shapes = tuple(tensor.shape for tensor in inputs)
        self._calls[shapes] = self._calls.get(shapes, 0) + 1
        if self._calls[shapes] <= self.DIRECT_CALLS:
            side = torch.cuda.Stream()  # warming up before a capture must happen off the default stream
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                result = self._function(*inputs)
            torch.cuda.synchronize()
            return result
        if shapes not in self._graphs:
            graph, fixed = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._graphs[shapes] = graph, fixed, self._function(*fixed)
        graph, fixed, result = self._graphs[shapes]
        for slot, tensor in zip(fixed, inputs, strict=True):
            slot.copy_(tensor, non_blocking=True)
        graph.replay()
        return result
