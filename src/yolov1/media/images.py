"""Images as a viewer shows them: upright, 8-bit sRGB, and on white where they are transparent."""

import io
import os
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from yolov1.core.errors import Yolov1Error
from yolov1.core.files import AnyPath
from yolov1.media.arrays import Tensor, checked_array, tensor_as_array, to_8_bits
from yolov1.media.decoding import decoded, jpeg_as_array, naming_errors, open_image
from yolov1.media.resize import stretch as stretch
from yolov1.media.resize import stretch_bytes
from yolov1.media.size_limit import check_size

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

SUFFIXES = frozenset([
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff",
    ".avif", ".heic", ".heif", ".ppm", ".pgm", ".jp2",
])  # fmt: skip
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Header(NamedTuple):
    """An image's upright size, and the EXIF orientation (1 to 8) that makes it upright."""

    width: int
    height: int
    orientation: int = 1


class DecodedImage:
    """An upright RGB image, which may have been decoded at a fraction of its true `width` and `height`."""

    name = "<image>"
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
        """The network's input: (size, size, 3) uint8."""
        return stretch(self.image, size)


class _Photo(DecodedImage):
    """RGB pixels that may have yet to be turned upright or converted to sRGB. Both are quicker after the resize."""

    def __init__(self, stored: DecodedImage, header: Header, stored_profile: bytes | None) -> None:
        self.width, self.height, self._orientation = header
        self._stored = stored
        self._stored_profile = stored_profile if stored_profile and _to_srgb(stored_profile, "RGB") else None

    def _finished(self, image: Image.Image) -> Image.Image:
        return turned(_in_srgb(image, self._stored_profile), self._orientation)

    @cached_property
    def image(self) -> Image.Image:
        return self._finished(self._stored.image)

    def stretched(self, size: int) -> np.ndarray:
        pixels = self._stored.stretched(size)
        if self._stored_profile or self._orientation > 1:
            return np.asarray(self._finished(Image.fromarray(pixels)))
        return pixels


class _Pixels(DecodedImage):
    """A copy of a (height, width, 3) uint8 array."""

    def __init__(self, array: np.ndarray, bgr: bool) -> None:
        self.height, self.width = array.shape[:2]
        # `frame[..., ::-1]` is a view that NumPy copies byte by byte. The frame behind it is copied in one go.
        reversed_view = array.strides[2] < 0
        self._bytes = (array[..., ::-1] if reversed_view else array).tobytes()
        self._order = "BGR" if bgr != reversed_view else "RGB"

    @property
    def image(self) -> Image.Image:
        return Image.frombytes("RGB", (self.width, self.height), self._bytes, "raw", self._order)

    def stretched(self, size: int) -> np.ndarray:
        pixels = stretch_bytes(self._bytes, self.width, self.height, size)
        return (
            pixels if self._order == "RGB" else np.asarray(Image.frombytes("RGB", (size, size), pixels, "raw", "BGR"))
        )


class _FileContent(bytes):
    name: str


Source = AnyPath | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray | Tensor | DecodedImage
SINGLE = (str, os.PathLike, bytes, bytearray, memoryview, Image.Image, np.ndarray, DecodedImage)


def is_batch(source: Any) -> bool:
    """Whether a source is a list, a tuple, or an array or tensor of four dimensions."""
    is_array = not isinstance(source, memoryview) and getattr(source, "ndim", 0) == 4
    return is_array or isinstance(source, list | tuple)


def is_single(source: object) -> bool:
    """Whether a source is one image or one name, and not a collection of them."""
    return not is_batch(source) and (isinstance(source, (*SINGLE, Tensor)) or hasattr(source, "read"))


def name_of(source: Source) -> str:
    """What results and errors call a source."""
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else f"<{type(source).__name__}>"


def snapshot(source: Source, bgr: bool = False) -> Source:
    """A source that stays as it is now, even if its owner then reuses the array, seeks the image or closes the file.

    `bgr` says that an array's or tensor's channels are in OpenCV's order.
    """
    if isinstance(source, str | os.PathLike | bytes | DecodedImage):
        return source
    with naming_errors(name := name_of(source)):
        copy: DecodedImage | _FileContent
        if isinstance(source, Image.Image):
            check_size(*source.size)
            copy = _as_shown(source.copy(), _header(source))
        elif isinstance(source, np.ndarray | Tensor):
            copy = _from_array(source if isinstance(source, np.ndarray) else tensor_as_array(source), bgr)
        else:
            copy = _FileContent(source if isinstance(source, bytearray | memoryview) else _read_all(source))
        copy.name = name
        return copy


def _read_all(file: Any) -> bytes:
    if isinstance(file, int):
        raise Yolov1Error(f'is not an image; for a camera, use detector.stream("camera:{file}")')
    if not hasattr(file, "read"):
        raise Yolov1Error("is not a path, bytes, a binary file, a PIL image, an array or a tensor")
    with suppress(AttributeError, OSError):  # a pipe or a response cannot seek
        file.seek(0)
    if isinstance(file, io.TextIOBase) or not isinstance(content := file.read(), bytes | bytearray):
        raise Yolov1Error('must be opened in binary mode, "rb", and must not be asynchronous')
    return bytes(content)


def _from_array(array: np.ndarray, bgr: bool) -> DecodedImage:
    array = checked_array(array)
    check_size(*array.shape[:2])
    if array.shape[2:] == (3,):
        return _Pixels(array, bgr)
    image = Image.fromarray(array[..., [2, 1, 0, 3]] if bgr and array.ndim == 3 else array)
    return _as_shown(image, Header(*image.size))


def read_header(path: Path) -> Header:
    """The size of an image, without decoding it."""
    with naming_errors(name_of(path)), Path(path).open("rb") as file:
        return _header(open_image(file))


def read_image(source: Source, at_least: int | None = None, own_colours: bool = False) -> DecodedImage:
    """Decode an image (its first frame, if it has several). A large JPEG is decoded only to `at_least` a side.

    `own_colours` spares an RGB image its conversion to sRGB, which takes longer than decoding it.
    """
    fixed: Any = snapshot(source)
    if isinstance(fixed, DecodedImage):
        return fixed
    with naming_errors(name_of(fixed)), io.BytesIO(fixed) if isinstance(fixed, bytes) else open(fixed, "rb") as file:  # noqa: PTH123
        image = open_image(file)
        header = _header(image)
        if at_least:
            image.draft(None, (at_least, at_least))
            if not own_colours and (array := jpeg_as_array(image, file)) is not None:
                return _Photo(_Pixels(array, bgr=False), header, image.info.get("icc_profile"))
        return _as_shown(decoded(image, file), header, own_colours)


def turned(image: Image.Image, orientation: int) -> Image.Image:
    """An image made upright, given its EXIF orientation."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _header(image: Image.Image) -> Header:
    # Pillow turns a TIFF itself. The base class's getexif spares a PNG from being decoded.
    orientation = 1 if image.format == "TIFF" else Image.Image.getexif(image).get(0x0112, 1)
    if orientation in (5, 6, 7, 8):
        return Header(image.height, image.width, orientation)
    return Header(image.width, image.height, orientation if orientation in _TURNS else 1)


def _as_shown(image: Image.Image, header: Header, own_colours: bool = False) -> DecodedImage:
    profile = image.info.get("icc_profile")
    kept = profile if own_colours and image.mode == "RGB" else None
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        values = np.asarray(image)
        grey = to_8_bits(values)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if image.mode != "RGB":
        image, profile = _in_srgb(image, profile if image.mode == "CMYK" else None).convert("RGB"), None
    decoded = _Photo(DecodedImage(image, *image.size), header, None if kept else profile)
    decoded.profile = kept
    return decoded


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    transform = _to_srgb(profile, image.mode) if profile else None
    return transform.apply(image) if transform else image


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCmsTransform | None:
    from PIL import ImageCms

    try:
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" in ImageCms.getProfileDescription(embedded).lower():
            return None
        flags = ImageCms.Flags.NOCACHE  # which makes a transform safe to share between threads
        return ImageCms.buildTransform(embedded, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except OSError, ImageCms.PyCMSError:  # viewers ignore a damaged profile too
        return None
