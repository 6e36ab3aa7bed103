"""Writing drawn frames as an H.264 file that browsers play, with the source's timing and sound."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from yolov1.media.video import Video, scaled

_TICK = Fraction(1, 90_000)
_BT709 = 1
_MP4 = {"movflags": "hybrid_fragmented+frag_keyframe+delay_moov"}
_X264 = {"preset": "superfast", "crf": "22", "bf": "0", "g": "60"}


def encodable(image: Image.Image) -> av.VideoFrame:
    """An RGB image as 4:2:0, which needs even sides: an odd one gains a pixel. Threads may call this at once."""
    pixels = np.asarray(image)
    if image.width % 2 or image.height % 2:
        pixels = np.pad(pixels, ((0, image.height % 2), (0, image.width % 2), (0, 0)), "edge")
    frame = av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
    return scaled(frame, frame.width, frame.height, "yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")


class Recording(ExitStack):
    """An MP4 file that plays however it ends: it is written in fragments, and indexed at the close."""

    def __init__(self, path: Path, source: Video) -> None:
        super().__init__()
        self._path, self._source = path, source
        self._video: Any = None
        self._audio: Any = None
        self._ticks, self._samples = -1, 0

    def write(self, frame: av.VideoFrame, time: float) -> None:
        if self._video is None:
            self._begin(frame)
        self._ticks = max(self._ticks + 1, round(time / _TICK))
        frame.pts, frame.time_base = self._ticks, _TICK
        self._mux_video(frame)
        self._write_sound()

    def _begin(self, frame: av.VideoFrame) -> None:
        self._file = self.enter_context(av.open(str(self._path.absolute()), "w", options=_MP4))
        self._video = self._file.add_stream("libx264", self._source.rate, _X264)
        codec = self._video.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.time_base = frame.width, frame.height, "yuv420p", _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.thread_type = "FRAME"
        if self._source.audio:
            layout = "mono" if self._source.audio.channels == 1 else "stereo"
            self._audio = self._file.add_stream("aac", 48_000, layout=layout)
        self.callback(self._end)

    def _mux_video(self, frame: av.VideoFrame | None) -> None:
        for packet in self._video.encode(frame):
            # The next frame's time overrides this, but the last frame has no next.
            packet.duration = round(1 / self._source.rate / _TICK)
            self._file.mux(packet)

    def _write_sound(self) -> None:
        while self._source.sound:
            sound = self._source.sound.popleft()
            stated = self._samples
            if sound.time is not None:
                stated = round((sound.time - self._source.start) * sound.sample_rate)
            if stated + sound.samples <= 0:
                continue  # from before the first frame
            if stated - self._samples > 0.05 * sound.sample_rate:  # a true gap, not the container's rounding
                self._samples = stated
            sound.pts, sound.time_base = self._samples, Fraction(1, sound.sample_rate)
            self._samples += sound.samples
            self._file.mux(self._audio.encode(sound))

    def _end(self) -> None:
        self._mux_video(None)
        if self._audio:
            self._write_sound()
            self._file.mux(self._audio.encode(None))
