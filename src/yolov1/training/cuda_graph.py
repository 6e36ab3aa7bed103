"""Recording a function as a CUDA graph, which launches all of its kernels at once."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_CALLS = 3


class CudaGraph[T]:
    """A function of CUDA tensors of fixed shapes. Call it from one thread only.

    Every call does the function's work exactly once. The first few run it directly, which lets it allocate its
    state. The tensors that a replay returns are overwritten by the next one.
    """

    def __init__(self, function: Callable[..., T]) -> None:
        self._function, self._calls = function, 0
        self._stream = torch.cuda.Stream()  # warm-up and capture must happen off the default stream

    def __call__(self, *inputs: Tensor) -> T:
        self._calls += 1
        if self._calls <= WARM_UP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._function(*inputs)
            torch.cuda.synchronize()
            return result
        if self._calls == WARM_UP_CALLS + 1:
            self._graph, self._inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = self._function(*self._inputs)
        for slot, tensor in zip(self._inputs, inputs, strict=True):
            slot.copy_(tensor)
        self._graph.replay()
        return self._result
