"""Pictures as a viewer shows them: upright, 8-bit sRGB, on white where they are transparent."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from yolov1.core.errors import FileError, Yolov1Error, optional_imports
from yolov1.core.files import AnyPath

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

SUFFIXES = frozenset([
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff",
    ".avif", ".heic", ".heif", ".ppm", ".pgm", ".jp2",
])  # fmt: skip
MAX_PIXELS = 256_000_000
_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000"]
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow's own guard is process-wide, and stops short of a 200-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")


class Header(NamedTuple):
    """A picture's upright size, and the EXIF orientation (1 to 8) that makes it so."""

    width: int
    height: int
    orientation: int = 1


class Picture:
    """An upright RGB image, which may have been decoded at a fraction of the picture's `width` and `height`."""

    name = "<Picture>"
    frame: int | None = None
    time: float | None = None
    profile: bytes | None = None
    """The colour profile of the image, if it was left in its own colours."""

    def __init__(self, image: Image.Image, width: int, height: int) -> None:
        self._image, self.width, self.height = image, width, height

    @property
    def image(self) -> Image.Image:
        return self._image

    def stretched(self, size: int) -> np.ndarray:
        return stretch(self.image, size)


Source = AnyPath | bytes | Image.Image | np.ndarray | Picture
SINGLE = (str, os.PathLike, bytes, Image.Image, np.ndarray, Picture)


def name_of(source: Source) -> str:
    """What results and errors call a source."""
    if isinstance(source, Picture):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"<{type(source).__name__}>"


def read_header(path: Path) -> Header:
    """The size of a picture, without decoding it."""
    with _opened(path) as image:
        return _header(image)


def read_picture(source: Source, at_least: int | None = None, own_colours: bool = False) -> Picture:
    """Decode a picture (the first frame, if it has several). A large JPEG is decoded only to `at_least` a side.

    `own_colours` spares an RGB picture its conversion to sRGB, which takes longer than decoding it.
    """
    if isinstance(source, Picture):
        return source
    with _opened(source) as image:
        width, height, orientation = _header(image)
        if at_least and image is not source:
            image.draft(None, (at_least, at_least))
        image.load()
        profile = image.info.get("icc_profile")
        kept = profile if own_colours and image.mode == "RGB" else None
        picture = Picture(turned(_to_rgb(image, None if kept else profile), orientation), width, height)
        picture.profile = kept
        return picture


def turned(image: Image.Image, orientation: int) -> Image.Image:
    """An image made upright, given its EXIF orientation."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def stretch(image: Image.Image, size: int) -> np.ndarray:
    """(size, size, 3) uint8. The one resize of training, evaluation and detection."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3))


@contextmanager
def _opened(source: Source) -> Iterator[Image.Image]:
    name = name_of(source)
    too_large = f"is larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with _image(source) as image:
            if image.width * image.height > MAX_PIXELS:
                raise FileError(name, too_large)
            if not image.width or not image.height:
                raise FileError(name, "has no pixels")
            yield image
    except FileError:
        raise
    except Image.DecompressionBombError:
        raise FileError(name, too_large) from None
    except UnidentifiedImageError:
        raise FileError(name, "is not a picture, or is damaged") from None
    except (Yolov1Error, FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise FileError(name, error) from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data
        raise FileError(name, f"cannot be decoded: {error}") from None


@contextmanager
def _image(source: Source) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        yield source
    elif isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (1,), (3,), (4,)):
            raise Yolov1Error(f"must be uint8 RGB of shape (height, width, 3), not {source.dtype} {source.shape}")
        yield Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)
    elif isinstance(source, bytes | bytearray | memoryview | str | os.PathLike):
        with Path(source).open("rb") if isinstance(source, str | os.PathLike) else io.BytesIO(source) as file:
            brand = file.read(12)[4:]
            heif = brand.startswith((b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1"))
            yield Image.open(file, formats=[*_FORMATS, _heif()] if heif else _FORMATS)
    else:
        raise Yolov1Error("is not a path, bytes, a PIL image or an array")


@cache
def _heif() -> str:
    with optional_imports():
        import pillow_heif
    pillow_heif.register_heif_opener()
    return "HEIF"


def _header(image: Image.Image) -> Header:
    # Pillow turns a TIFF itself. The base class's getexif spares a PNG from being decoded.
    orientation = 1 if image.format == "TIFF" else Image.Image.getexif(image).get(0x0112, 1)
    if orientation in (5, 6, 7, 8):
        return Header(image.height, image.width, orientation)
    return Header(image.width, image.height, orientation if orientation in _TURNS else 1)


def _to_rgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        values = np.asarray(image)
        grey = values * (255 if values.max() <= 1 else 1) if image.mode == "F" else values >> 8
        if "transparency" in image.info:
            grey = np.where(values == image.info["transparency"], 255, grey)
        image = Image.fromarray(np.nan_to_num(grey).clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK") and (transform := _to_srgb(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" in ImageCms.getProfileDescription(embedded).lower():
            return None
        flags = ImageCms.Flags.NOCACHE  # which makes a transform safe to share between threads
        return ImageCms.buildTransform(embedded, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except (OSError, ImageCms.PyCMSError):  # viewers ignore a damaged profile too
        return None
