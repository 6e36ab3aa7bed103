"""Writing drawn frames as an H.264 file that browsers play, with the source's timing and sound."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from yolov1.core.errors import FileError
from yolov1.core.parallel import usable_cores
from yolov1.media.frames import scaled
from yolov1.media.video import Sounds, VideoInfo

_TICK = Fraction(1, 90_000)
_BT709 = 1
_SAMPLE_RATE = 48_000
# A fragment goes to the disk every 0.2 s, even if the sound is late, so a killed process leaves a playable file.
_MP4 = {
    "movflags": "hybrid_fragmented+delay_moov",
    "frag_duration": "200000",
    "max_interleave_delta": "100000",
    "flush_packets": "1",
}
_X264 = {"preset": "superfast", "crf": "22", "bf": "0", "g": "60"}
_MAX_ENCODER_THREADS = 8


def encodable(image: Image.Image) -> av.VideoFrame:
    """An RGB image as 4:2:0, which needs even sides: an odd one gains a pixel. Threads may call this at once."""
    pixels = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8).reshape(image.height, -1, 4)  # Pillow's own layout
    if image.width % 2 or image.height % 2:
        pixels = np.pad(pixels, ((0, image.height % 2), (0, image.width % 2), (0, 0)), "edge")
    frame = av.VideoFrame.from_numpy_buffer(pixels, "rgba")
    return scaled(frame, frame.width, frame.height, "yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")


class Recording(ExitStack):
    """An MP4 file that plays however it ends: it is written in fragments, and indexed when it is closed.

    `rate` is that of the frames that will be written. A failure to write is a FileError.
    """

    def __init__(self, path: Path, source: VideoInfo, sounds: Sounds, rate: Fraction) -> None:
        super().__init__()
        self._path, self._source, self._sounds, self._rate = path, source, sounds, rate
        self._video: Any = None
        self._sound_track: _SoundTrack | None = None
        self._held: Any = None
        self._ticks = -1

    def write(self, frame: av.VideoFrame, time: float) -> None:
        with self._errors_named():
            if self._video is None:
                self._begin(frame)
            self._ticks = max(self._ticks + 1, round(time / _TICK))
            frame.pts, frame.time_base = self._ticks, _TICK
            self._mux_video(frame)
            self._mux_sound()

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise FileError(self._path, f"cannot be written: {error.strerror}") from None

    def _begin(self, frame: av.VideoFrame) -> None:
        self._file = av.open(str(self._path.absolute()), "w", options=_MP4)
        self._video = self._file.add_stream("libx264", self._rate, _X264)
        codec = self._video.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.time_base = frame.width, frame.height, "yuv420p", _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        # Frame threads are faster, but each holds back a frame. A slow live source would keep them from the disk.
        codec.thread_type = "SLICE" if self._source.live else "FRAME"
        codec.thread_count = min(usable_cores() + 1, _MAX_ENCODER_THREADS)
        if self._source.channels:
            self._sound_track = _SoundTrack(self._file, "mono" if self._source.channels == 1 else "stereo")
        self._file.start_encoding()
        self.callback(self._end)

    def _mux_video(self, frame: av.VideoFrame | None) -> None:
        for packet in self._video.encode(frame):
            if self._held is not None:
                self._held.duration = packet.pts - self._held.pts
                self._file.mux(self._held)
            packet.duration = round(1 / self._rate / _TICK)
            # When sound ends a fragment, the muxer trusts the last frame's duration, which only the next frame tells.
            if self._sound_track:
                self._held = packet
            else:
                self._file.mux(packet)
        if frame is None and self._held is not None:
            self._file.mux(self._held)

    def _mux_sound(self) -> None:
        while self._sounds:
            time, sound = self._sounds.popleft()
            if self._sound_track:
                self._sound_track.write(sound, time, float(self._ticks * _TICK))

    def _end(self) -> None:
        with self._errors_named(), self._file:
            self._mux_video(None)
            self._mux_sound()
            if self._sound_track:
                self._sound_track.flush()


class _SoundTrack:
    """One unbroken AAC track, from sound that may have gaps and may change its channels or its sample rate."""

    def __init__(self, file: Any, layout: str) -> None:
        self._file, self._layout = file, layout
        self._stream = file.add_stream("aac", _SAMPLE_RATE, {"aac_coder": "fast"}, layout=layout)
        self._form: tuple[str, str, int] | None = None
        # The MP4's header waits for a packet of every track. Silence before time 0, which players skip, provides one.
        self._samples = -3072
        self._fill_with_silence(0)

    def write(self, sound: av.AudioFrame, time: float | None, video_time: float) -> None:
        if time is not None:
            start = round(time * _SAMPLE_RATE)
            if start + sound.samples * _SAMPLE_RATE / sound.sample_rate <= max(0, self._samples - _SAMPLE_RATE / 10):
                return  # it is from before the first frame, or its place is taken
            if start - self._samples > _SAMPLE_RATE / 100 and time < video_time + 10:  # more is a broken timestamp
                self._fill_with_silence(start)
        form = (sound.format.name, sound.layout.name, sound.sample_rate)
        if form != self._form:
            self._form, self._resampler = form, av.AudioResampler("fltp", self._layout, _SAMPLE_RATE, threads=1)
        pieces = []
        with suppress(av.FFmpegError, ValueError):  # a layout that cannot be mixed down becomes silence
            pieces = self._resampler.resample(sound)
        for piece in pieces:
            self._encode(np.nan_to_num(piece.to_ndarray()).clip(-1, 1))  # the encoder refuses NaN and infinity

    def flush(self) -> None:
        self._file.mux(self._stream.encode(None))

    def _fill_with_silence(self, end: int) -> None:
        while self._samples < end:
            length = min(end - self._samples, _SAMPLE_RATE)
            self._encode(np.zeros((1 if self._layout == "mono" else 2, length), np.float32))

    def _encode(self, samples: np.ndarray) -> None:
        sound = av.AudioFrame.from_ndarray(samples, "fltp", self._layout)
        sound.sample_rate, sound.pts, sound.time_base = _SAMPLE_RATE, self._samples, Fraction(1, _SAMPLE_RATE)
        self._samples += sound.samples
        self._file.mux(self._stream.encode(sound))
