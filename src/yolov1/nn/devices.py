"""What the machine's processors can do."""

import warnings

import torch
from torch import Tensor, nn

from yolov1.core.errors import OptionError


def choose_device(name: str = "auto") -> torch.device:
    """The named device. `auto` is a CUDA card that works, and otherwise the CPU; an Apple GPU must be asked for."""
    if name != "auto":
        return _tested(name)
    try:
        return _tested("cuda") if torch.cuda.is_available() else torch.device("cpu")
    except OptionError as error:
        warnings.warn(f"{error}; using the CPU", stacklevel=2)
        return torch.device("cpu")


def _tested(name: str) -> torch.device:
    """Run a real kernel. torch reports a card as available even if this build of it has no kernels for the card."""
    try:
        ones = torch.ones(1, 1, 2, 2, device=name)
        torch.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"the device {name} is not available: {str(error).splitlines()[0]}") from None
    return ones.device


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is quicker, but on MPS it gives batch norm wrong gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def to_device[M: nn.Module](module: M, device: torch.device) -> M:
    return module.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor.to(device)`. A copy to a CUDA card goes through pinned memory, so that it does not wait for the card."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
