"""Arrays, tensors and images of more than 8 bits, as 8-bit pixels."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from yolov1.core.errors import Yolov1Error

_CHANNELS = (1, 3, 4)


@runtime_checkable
class Tensor(Protocol):
    """A torch tensor, described without importing torch."""

    def cpu(self) -> Any: ...


def checked_array(array: np.ndarray) -> np.ndarray:
    """An array as uint8 of shape (height, width), or with 3 or 4 channels last."""
    if array.dtype.str[1:] not in ("u1", "u2") or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise Yolov1Error(f"must be uint8 of shape (height, width, 3), not {array.dtype} of shape {array.shape}")
    if not array.size:
        raise Yolov1Error("has no pixels")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.dtype == np.uint8:
        return array
    return to_8_bits(array if array.ndim == 2 else array[..., :3])


def tensor_as_array(tensor: Any) -> np.ndarray:
    """A tensor with its channels first, as torchvision makes them, or last. Floats must run from 0 to 1."""
    tensor = tensor.detach()
    if tensor.is_floating_point() and tensor.numel():
        low, high = float(tensor.min()), float(tensor.max())
        if not (low >= -0.25 and high <= 1.25):  # a bicubic resize overshoots a little
            raise Yolov1Error(
                f"must be uint8, or floats from 0 to 1 without normalisation, not {low:.3g} to {high:.3g}"
            )
        tensor = (255 * tensor.float()).round().clamp(0, 255).byte()
    if tensor.ndim == 3 and tensor.shape[0] in _CHANNELS:
        tensor = tensor.permute(1, 2, 0)
    return np.asarray(tensor.cpu().contiguous())


def to_8_bits(values: np.ndarray) -> np.ndarray:
    """Integers or floats of any range as uint8, with their contrast kept. docs/detect.md states the rule."""
    low, high = _range(values)
    for full in (1, 255, 65535) if values.dtype.kind == "f" else (255, 65535):
        if low >= -0.1 * full and high <= 1.1 * full:
            if high - low >= full / 4 or high == low:
                low, high = 0, full
            break
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (values - np.float64(low)).astype(np.float32) * np.float32(255 / ((high - low) or 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def _range(values: np.ndarray) -> tuple[float, float]:
    """The lowest and highest finite values, without the one in 10,000 at each end that may be a faulty pixel."""
    step = max(1, round((values.size / 1e6) ** 0.5))
    sample = values[::step, ::step].ravel()
    sample = np.sort(sample[np.isfinite(sample)])
    if not sample.size:
        return 0, 0
    faulty = -(-sample.size // 10_000) if sample.size >= 100 else 0
    low, high = sample[[faulty, -1 - faulty]].tolist()
    return (low, high) if low < high else (float(sample[0]), float(sample[-1]))
