"""Reading video files, streams and cameras as a player shows them."""

import errno
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from yolov1.core.errors import FileError
from yolov1.media.pictures import Picture, turned
from yolov1.media.sources import is_live, redacted

TIMEOUT_SECONDS = 10
_UNTAGGED = 2  # AVCOL_SPC_UNSPECIFIED
# PyAV 18, the last for Python 3.11, fails on a tag that is not UTF-8 unless told not to. PyAV 19 dropped the option.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_scalers = threading.local()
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


def scaled(frame: av.VideoFrame, width: int, height: int, format: str, **colours: Any) -> av.VideoFrame:
    """A frame in another size and format. A scaler is slow to change its job, so each thread keeps one per kind."""
    scalers, job = vars(_scalers), format + " resized" * ((width, height) != (frame.width, frame.height))
    if job not in scalers:
        scalers[job] = VideoReformatter()
    return scalers[job].reformat(frame, width, height, format, threads=1, **colours)


class Frame(Picture):
    """A decoded frame. It becomes RGB only when, and at the size that, it is needed."""

    time: float

    def __init__(
        self, raw: av.VideoFrame, name: str, number: int, time: float, orientation: int, aspect: Fraction
    ) -> None:
        self._raw, self.name, self.frame, self.time, self._orientation = raw, name, number, time, orientation
        self._stored = (round(raw.width * aspect), raw.height)
        self.width, self.height = self._stored[::-1] if orientation >= 5 else self._stored

    def _rgb(self, width: int, height: int) -> np.ndarray:
        # FFmpeg takes untagged colours for BT.601; players take them for BT.709 if the video is HD.
        raw = self._raw
        guess = "ITU709" if raw.colorspace == _UNTAGGED and (raw.width >= 1280 or raw.height > 576) else None
        return scaled(raw, width, height, "rgb24", src_colorspace=guess).to_ndarray()

    @property
    def image(self) -> Image.Image:
        return turned(Image.fromarray(self._rgb(*self._stored)), self._orientation)

    def stretched(self, size: int) -> np.ndarray:
        pixels = self._rgb(size, size)  # FFmpeg's bilinear filter widens as Pillow's does; a test holds them together
        return pixels if self._orientation == 1 else np.asarray(turned(Image.fromarray(pixels), self._orientation))


class Video(ExitStack):
    """Iterates over a source's frames; a fault comes last, as a FileError. Use it in a `with` block.

    A live source gives only its newest frame each time, so a slow reader skips frames and does not lag.
    """

    def __init__(self, source: str, sound: bool = False) -> None:
        super().__init__()
        self.name = redacted(source) if is_live(source) else source
        try:
            self._container = self.enter_context(_open(source))
        except (av.FFmpegError, ValueError) as error:  # their own text would quote the address, password and all
            cause = getattr(error, "strerror", "no support for it here")
            raise FileError(self.name, f"cannot be opened: {cause}") from None
        if not self._container.streams.video:
            self.close()
            raise FileError(self.name, "has no video")
        self._stream = self._container.streams.best("video")
        self._stream.thread_type = "SLICE"  # frame threads would hold frames back, and hide errors
        self.seconds = (self._container.duration or 0) / av.time_base
        self.live = is_live(source) and not self.seconds
        self.rate = self._stream.guessed_rate or Fraction(25)
        self.audio = self._container.streams.best("audio") if sound else None
        self.sound: deque[av.AudioFrame] = deque()
        """Decoded sound that a writer has yet to take."""
        self.start = 0.0
        """The first frame's time on the source's own clock."""

    def __iter__(self) -> Iterator[Frame | FileError]:
        return self._newest() if self.live else self._all()

    def _all(self) -> Iterator[Frame | FileError]:
        number, time, reached, fault = 0, 0.0, 0.0, ""
        aspect = self._stream.sample_aspect_ratio or Fraction(1)
        try:
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                try:
                    decoded = packet.decode() if packet.stream in (self._stream, self.audio) else []
                except av.InvalidDataError:
                    fault = "" if self.live else "is damaged: some of it could not be decoded"
                    continue
                for raw in decoded:
                    if isinstance(raw, av.AudioFrame):
                        self.sound.append(raw)
                        continue
                    if not number:
                        self.start, orientation = raw.time or 0, _orientation(raw)
                    stamped = -1 if raw.time is None else raw.time - self.start
                    time = stamped if stamped > time else time + float(bool(number) / self.rate)
                    yield Frame(raw, self.name, number, time, orientation, aspect)
                    number += 1
        except av.FFmpegError as error:
            hung_up = self.live and error.errno == errno.EIO  # how Motion JPEG reports the end of its stream
            fault = "" if hung_up else f"was cut off after {number} frames: {error.strerror}"
        if not fault and (not number or reached < 0.98 * self.seconds - 0.5):
            fault = f"is cut off: it ends after {number} frames, at {time:.1f} of {self.seconds:.1f} s"
        if fault:
            yield FileError(self.name, fault)

    def _newest(self) -> Iterator[Frame | FileError]:
        waiting: list[Frame | FileError | None] = []
        changed, stop = threading.Condition(), threading.Event()

        def offer(item: Frame | FileError | None) -> None:
            with changed:
                waiting[:] = [item] if isinstance(item, Frame) else [*waiting, item]
                changed.notify()

        def receive() -> None:
            try:
                for item in self._all():
                    if stop.is_set():
                        break
                    offer(item)
            finally:
                offer(None)

        receiver = threading.Thread(target=receive, daemon=True)
        receiver.start()
        self.callback(receiver.join)  # the container must not close under it
        self.callback(stop.set)
        while True:
            with changed:
                changed.wait_for(lambda: waiting)
                item = waiting.pop(0)
            if item is None:
                return
            yield item


def _open(source: str) -> Any:
    if not is_live(source):
        # A local file must not lead to the network, as a playlist under a video's name could.
        return av.open(str(Path(source).absolute()), options={"protocol_whitelist": "file"}, **_LENIENT_TAGS)
    if "://" in source:
        options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}
        return av.open(source, options=options, timeout=TIMEOUT_SECONDS, **_LENIENT_TAGS)
    camera = source.removeprefix("camera:")
    if sys.platform == "darwin":
        return av.open(camera, format="avfoundation", options={"framerate": "30"})
    if sys.platform == "win32":
        return av.open(f"video={camera}", format="dshow")
    return av.open(f"/dev/video{camera}" if camera.isdigit() else camera, format="v4l2")


def _orientation(raw: av.VideoFrame) -> int:
    matrix = raw.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    return _ORIENTATIONS.get(tuple((entries / max(1, np.abs(entries).max())).round().astype(int).tolist()), 1)
