"""The one resize of training, evaluation and detection: bilinear, with antialiasing."""

import threading
from importlib.util import find_spec

import numpy as np
from PIL import Image

# cykooz.resizer computes Pillow's filter, to within one level, in a quarter of the time. It has no wheels for Linux
# or Windows on ARM, so it is not installed there.
_HAS_SIMD_RESIZER = find_spec("cykooz_resizer") is not None
_per_thread = threading.local()


def stretch(image: Image.Image | np.ndarray, size: int) -> np.ndarray:
    """An RGB image or a (height, width, 3) uint8 array as (size, size, 3) uint8."""
    width, height = image.size if isinstance(image, Image.Image) else image.shape[1::-1]
    return stretch_bytes(image.tobytes(), width, height, size)


def stretch_bytes(pixels: bytes, width: int, height: int, size: int) -> np.ndarray:
    """The same for rows of three bytes a pixel."""
    if not _HAS_SIMD_RESIZER:
        image = Image.frombytes("RGB", (width, height), pixels)
        return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))
    from cykooz_resizer import FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

    if not vars(_per_thread):  # a Resizer keeps a buffer, and works on one image at a time
        _per_thread.resizer = Resizer()
        _per_thread.options = ResizeOptions(ResizeAlg.convolution(FilterType.bilinear), use_alpha=False)
    resized = ImageData(size, size, PixelType.U8x3)
    _per_thread.resizer.resize(ImageData(width, height, PixelType.U8x3, pixels), resized, _per_thread.options)
    return np.frombuffer(resized.get_buffer(), np.uint8).reshape(size, size, 3)
