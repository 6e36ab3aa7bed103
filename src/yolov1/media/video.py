"""Decoding one video file, or one connection to a stream or a camera."""

import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av

from yolov1.core.errors import FileError
from yolov1.media.frames import Frame, orientation_of
from yolov1.media.sources import is_address, redacted

TIMEOUT_SECONDS = 10.0
# FFmpeg can also show these as video: still images, and text as a terminal would draw it.
_IMAGE_FORMATS = {"image2", "gif", "apng", "ico"}
_IMAGE_BRANDS = {"avif", "heic", "heix", "mif1"}
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
_MAX_SOUNDS = 15_000  # about five minutes of sound between two frames, in 120 MB
_JPEG_END = b"\xff\xd9"


class VideoInfo(NamedTuple):
    name: str
    """What results and errors call the source. It has no password."""
    rate: Fraction
    seconds: float
    """The duration, or 0 if it is unknown."""
    live: bool
    """Whether frames arrive at their own pace, and cannot wait for a slow reader."""
    segmented: bool
    """Whether frames arrive in files of several seconds each, as in HLS."""
    channels: int
    """Those of the sound, or 0 if there is none or it was not asked for."""
    still: bool
    """Whether FFmpeg takes the source for an image."""


Sounds = deque[tuple[float | None, av.AudioFrame]]
"""Decoded sound that a recording has yet to take, each piece with its time on the frames' clock."""


class Video(ExitStack):
    """Iterates over a source's frames. A fault comes last, as a FileError. Use it in a `with` block."""

    def __init__(self, source: str, sound: bool = False) -> None:
        super().__init__()
        name, remote = redacted(source) if is_address(source) else source, is_address(source)
        try:
            container = self._container = self.enter_context(_open(source))
        except (av.FFmpegError, ValueError) as error:  # their own text would quote the address, password and all
            absent = remote and "://" not in source and isinstance(error, FileNotFoundError)
            raise FileError(
                name, f"cannot be opened: {'there is no such camera' if absent else _cause(error)}"
            ) from None
        self._stream = _best(container, "video")
        if self._stream is None or container.format.name in _TEXT_FORMATS:
            undecodable = any(stream.codec_context is None for stream in container.streams.video)
            self.close()
            raise FileError(name, "has video in a codec that FFmpeg cannot decode" if undecodable else "has no video")
        self._stream.codec_context.thread_type = "SLICE"  # frame threads would hold frames back, and hide errors
        self._audio = _best(container, "audio") if sound else None

        kind, rate = container.format.name, self._stream.guessed_rate
        if remote:  # its frames were not analysed, so the guess may be H.264's rate of fields, which is double
            rate = self._stream.codec_context.framerate or rate
        piped = kind.endswith("_pipe")  # one image, or many that follow each other
        self._timestamped = not piped and not container.format.flags & av.format.Flags.no_timestamps.value
        seconds = (container.duration or 0) / av.time_base if self._timestamped else 0  # else it is only a guess
        segmented = kind in ("hls", "dash")
        has_length = source.lower().startswith("http") and kind != "mpjpeg" and not segmented and container.size
        self.info = VideoInfo(
            name,
            Fraction(rate.numerator, rate.denominator) if rate and rate < 1000 else Fraction(25),
            seconds,
            live=remote and not seconds and not has_length,
            segmented=segmented,
            channels=self._audio.codec_context.channels if self._audio else 0,
            still=kind in _IMAGE_FORMATS or piped or _brand(container) in _IMAGE_BRANDS,
        )
        self.sounds: Sounds = deque(maxlen=_MAX_SOUNDS)
        self.clock = Clock(
            self.info.rate, self.info.live, bool(container.format.flags & av.format.Flags.ts_discont.value)
        )
        self._reread = None if remote else _Rereader.of(source)
        self._fault, self._reached = "", 0.0

    def __iter__(self) -> Iterator[Frame | FileError]:
        info, clock, number = self.info, self.clock, 0
        early_sounds: deque[av.AudioFrame] = deque(maxlen=_MAX_SOUNDS)
        for raw in self._decoded():
            if isinstance(raw, av.AudioFrame):
                early_sounds.append(raw)
            else:
                if not number:
                    self._fault = ""  # a recording may begin between two key frames, and players skip that part
                    orientation, aspect = orientation_of(raw), float(self._stream.sample_aspect_ratio or 1)
                seconds = clock.tick(raw.time if self._timestamped else None)
                frame = Frame(raw, info.name, clock.frames - 1, seconds, orientation, aspect)
                frame.reread = self._reread
                number += 1
                yield frame
            if number:
                self.sounds.extend((clock.convert(sound.time), sound) for sound in early_sounds)
                early_sounds.clear()
        if not self._fault and not number:
            self._fault = "has no frames that can be decoded"
        elif not self._fault and self._reached < 0.98 * info.seconds - 0.5:
            self._fault = f"is cut off: it ends after {number} frames, at {clock.now:.1f} of {info.seconds:.1f} s"
        if self._fault:
            yield FileError(info.name, self._fault)

    def _decoded(self) -> Iterator[av.VideoFrame | av.AudioFrame]:
        for packet in self._packets():
            if packet.pts is not None and packet.time_base:
                self._reached = max(self._reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is self._audio:
                with suppress(av.FFmpegError):  # damaged sound becomes silence
                    yield from packet.decode()
            elif packet.stream is self._stream:
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self._fault = "" if self.info.live else "is damaged: some of it could not be decoded"

    def _packets(self) -> Iterator[av.Packet]:
        motion_jpeg, ends_are_marked, last_is_whole = self._container.format.name == "mpjpeg", False, True
        while True:
            waiting_since = time.monotonic()
            try:
                for packet in self._container.demux():
                    if motion_jpeg and packet.size:  # the decoder would pad half a JPEG with grey
                        marked = _JPEG_END in bytes(memoryview(packet)[-64:])
                        ends_are_marked |= marked
                        last_is_whole = not packet.is_corrupt and (marked or not ends_are_marked)
                    if last_is_whole:
                        yield packet
                    waiting_since = time.monotonic()
            except av.error.BlockingIOError:  # macOS's cameras answer so until the next frame is ready
                time.sleep(0.002)
                continue
            except av.FFmpegError as error:
                # Motion JPEG has no mark for its end, so the server's closing the connection is an I/O error.
                if not motion_jpeg or isinstance(error, av.error.ConnectionResetError):
                    self._fault = f"was cut off: {_cause(error)}"
            if self.info.live and not self.info.segmented and time.monotonic() - waiting_since > 0.9 * TIMEOUT_SECONDS:
                self._fault = stalled(TIMEOUT_SECONDS)
            elif not last_is_whole:
                self._fault = "was cut off in the middle of a frame"
            return


class Clock:
    """Gives each frame its number, and its time in seconds from the first frame. Times always rise."""

    def __init__(self, rate: Fraction, live: bool, may_jump: bool) -> None:
        """`may_jump` says that a leap forward is a break in the timestamps and not a pause, as in joined TS files."""
        self._live, self._longest_pause = live, 10 if live or may_jump else math.inf
        self.frames, self.now = 0, 0.0
        self._period, self._began = float(1 / rate), 0.0
        self._offset: float | None = None

    def tick(self, timestamp: float | None) -> float:
        """The next frame's time. Without a timestamp it is the time of arrival if live, or else follows the rate."""
        self._began = self._began if self.frames else time.monotonic()
        guess = max(time.monotonic() - self._began, self.now + 1e-4) if self._live else self.now + self._period
        guess = guess if self.frames else 0.0
        stated = self.convert(timestamp)
        if timestamp is not None and (stated is None or not self.now - 1 <= stated <= guess + self._longest_pause):
            self._offset, stated = guess - timestamp, None  # the timestamps begin, or begin again
        self.now = stated if stated is not None and stated > self.now else guess
        self.frames += 1
        return self.now

    def convert(self, timestamp: float | None) -> float | None:
        return None if timestamp is None or self._offset is None else timestamp + self._offset

    def forget_timestamps(self) -> None:
        """The next timestamps come from a new connection, and have another origin."""
        self._offset = None


class _Rereader:
    """Decodes a file again, for frames whose pixels were freed. It is quick when they are asked for in order."""

    def __init__(self, path: Path, version: tuple[int, int]) -> None:
        self._path, self._version, self._lock = path, version, threading.Lock()
        self._frames: Iterator[Frame | FileError] = iter(())
        self._last: Frame | None = None

    @staticmethod
    def of(source: str) -> _Rereader | None:
        path = Path(source).absolute()
        return _Rereader(path, _version(path)) if path.is_file() else None  # a pipe can be read only once

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rereader, (self._path, self._version)

    def __call__(self, number: int) -> Frame:
        with self._lock:
            if not self._path.exists() or _version(self._path) != self._version:
                raise FileError(self._path, "has changed since its frames were read, so they cannot be drawn")
            if self._last is None or number < self._last.frame:
                self._frames, self._last = iter(Video(str(self._path))), None
            while self._last is None or self._last.frame < number:
                frame = next(self._frames, None)
                if not isinstance(frame, Frame):
                    raise frame or FileError(self._path, f"has no frame {number}")
                self._last = frame
            return self._last


def stalled(seconds: float) -> str:
    return f"sent no frame for {seconds:g} s"


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _cause(error: Exception) -> str:
    if isinstance(error, av.InvalidDataError):
        return "it is not a video, or it is damaged"
    return getattr(error, "strerror", None) or "this build of FFmpeg has no support for it"


def _brand(container: Any) -> str:
    return container.metadata.get("major_brand", "")


def _best(container: Any, kind: str) -> Any:
    """The stream that FFmpeg prefers, among those that it can decode. An album's cover is not a video."""
    streams = [container.streams.best(kind), *getattr(container.streams, kind)]
    cover = av.stream.Disposition.attached_pic
    return next((s for s in streams if s is not None and s.codec_context and not s.disposition & cover), None)


def _open(source: str) -> Any:
    if not is_address(source):
        # A local file must not lead to the network, as a playlist under a video's name could.
        return av.open(os.path.abspath(source), options={"protocol_whitelist": "file"})  # noqa: PTH100
    if "://" in source:
        # PyAV's own timeout calls into Python from FFmpeg, which can crash a thread that is waiting when Python exits.
        # RTSP has its own name for the option, and to RTMP that name means "listen for a connection".
        timeout = "timeout" if source.lower().startswith("rtsp") else "rw_timeout"
        options = {timeout: str(round(TIMEOUT_SECONDS * 1e6)), "rtsp_flags": "prefer_tcp"}
        options |= {"analyzeduration": "500000", "fpsprobesize": "0"}  # frames that are held for analysis come late
        return av.open(source, options=options)
    camera = source[len("camera:") :] if source.lower().startswith("camera:") else source
    if sys.platform == "darwin":
        return av.open(camera, format="avfoundation", options={"framerate": "30"})
    if sys.platform == "win32":
        return av.open(f"video={camera}", format="dshow")
    return av.open(f"/dev/video{camera}" if camera.isdigit() else camera, format="v4l2")
