"""A decoded video frame, and its conversion to upright RGB."""

import threading
from collections.abc import Callable
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from yolov1.core.errors import FileError
from yolov1.media.images import DecodedImage, turned

# Values of FFmpeg's AVColorSpace.
_SCALER_KNOWS = {1, 4, 5, 6, 7, 9}
_YCGCO = 8
_LIKE_BT2020 = {10, 14}
_YCGCO_TO_RGB = np.array([[1, 1, 1], [-1, 1, -1], [1, 0, -1]], np.float32)
# The signs of a display matrix's four rotation entries, as EXIF orientations.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_COMMON_FORMATS = ("yuv420p", "yuv422p", "nv12")
_scalers = threading.local()


def scaled(frame: av.VideoFrame, width: int, height: int, format: str, **colours: Any) -> av.VideoFrame:
    """A frame in another size and format. A scaler is slow to change its job, so each thread keeps one per kind."""
    scalers, job = vars(_scalers), format + " resized" * ((width, height) != (frame.width, frame.height))
    if job not in scalers:
        scalers[job] = VideoReformatter()
    return scalers[job].reformat(frame, width, height, format, threads=1, **colours)


def orientation_of(raw: av.VideoFrame) -> int:
    """How a player turns the frame, as an EXIF orientation."""
    matrix = raw.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    return _ORIENTATIONS.get(tuple((entries / max(1, np.abs(entries).max())).round().astype(int).tolist()), 1)


class Frame(DecodedImage):
    """A decoded frame. It is converted to RGB only when it is needed, and only at the size that is needed."""

    frame: int
    time: float
    reread: Callable[[int], Frame] | None = None
    """Decodes a frame of the same file again, given its number."""

    def __init__(
        self, raw: av.VideoFrame, name: str, number: int, time: float, orientation: int = 1, aspect: float = 1
    ) -> None:
        self._raw: av.VideoFrame | None = raw
        self.name, self.frame, self.time, self._orientation = name, number, time, orientation
        self._stored = (max(1, round(raw.width * aspect)), raw.height)
        self.width, self.height = self._stored[::-1] if orientation >= 5 else self._stored

    @property
    def image(self) -> Image.Image:
        return turned(Image.fromarray(self._rgb(*self._stored)), self._orientation)

    def stretched(self, size: int) -> np.ndarray:
        pixels = self._rgb(size, size)  # FFmpeg's bilinear filter is close to Pillow's; a test compares them
        return pixels if self._orientation == 1 else np.asarray(turned(Image.fromarray(pixels), self._orientation))

    def release(self) -> None:
        """Free the pixels."""
        self._raw = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_raw": None}  # FFmpeg's frames cannot be pickled

    def _rgb(self, width: int, height: int) -> np.ndarray:
        raw = self._raw
        if raw is None:
            if self.reread is None:
                advice = "draw it inside the loop, or pass keep_frames=True to stream()"
                raise FileError(self.name, f"frame {self.frame} is no longer in memory; {advice}")
            return self.reread(self.frame)._rgb(width, height)
        try:
            if raw.colorspace == _YCGCO and not raw.format.is_rgb:
                return _from_ycgco(raw, width, height)
            colorspace = _assumed_colorspace(raw)
            if raw.format.name in _COMMON_FORMATS and width < raw.width and height < raw.height and width % 16 == 0:
                # FFmpeg has vector code for RGB only where it does not also resize, so two steps are quicker.
                # That code works on 16 pixels at a time.
                raw = scaled(raw, width, height, "yuv422p", src_colorspace=colorspace, dst_colorspace=colorspace)
            return scaled(raw, width, height, "rgb24", src_colorspace=colorspace).to_ndarray()
        except av.FFmpegError as error:
            raise FileError(self.name, f"has {raw.format.name} frames that cannot be converted: {error}") from None


def _assumed_colorspace(raw: av.VideoFrame) -> str | None:
    """What to use in place of a tag that is absent, or that FFmpeg's scaler refuses. Players take HD for BT.709."""
    if raw.colorspace in _SCALER_KNOWS or raw.format.is_rgb:
        return None
    if raw.colorspace in _LIKE_BT2020:
        return "BT2020"
    return "ITU709" if raw.width >= 1280 or raw.height > 576 else "ITU601"


def _from_ycgco(raw: av.VideoFrame, width: int, height: int) -> np.ndarray:
    """The scaler lacks this matrix, so it only resizes the planes and brings them to full range."""
    same = {"src_colorspace": "ITU601", "dst_colorspace": "ITU601", "dst_color_range": "JPEG"}
    planes = scaled(raw, width, height, "yuv444p", **same).to_ndarray(channel_last=True)
    return ((planes - np.array([0, 128, 128], np.float32)) @ _YCGCO_TO_RGB).clip(0, 255).astype(np.uint8)
