"""A video through the detector, and on to a file and a live view. Decoding, the network and encoding overlap."""

import time
from collections.abc import Generator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import av
from PIL import Image

from yolov1.core.errors import FileError
from yolov1.core.files import unused
from yolov1.inference.detector import Detector
from yolov1.inference.result import Result
from yolov1.inference.writers import ResultWriter
from yolov1.media.recording import Recording, encodable
from yolov1.media.video import Video

if TYPE_CHECKING:
    from yolov1.media.live_view import LiveView


def annotate(
    detector: Detector, video: Video, writer: ResultWriter, record: bool, view: "LiveView | None"
) -> Generator[Result | FileError, None, None]:
    """Yield each frame's detections. With a view, a file is slowed to its own pace."""

    def prepare(found: Result) -> tuple[Result, Image.Image | None, av.VideoFrame | None]:
        drawn = found.draw() if record or view else None
        return writer.write_files(found), drawn, encodable(drawn) if record and drawn else None

    with ExitStack() as stack:
        recording = None
        if record:
            recording = stack.enter_context(Recording(unused(writer.path("videos", video.name, ".mp4")), video))
        began = time.monotonic()
        for outcome in detector.map(prepare, video, at_once=video.live):
            if isinstance(outcome, FileError):
                yield outcome
                continue
            found, drawn, frame = outcome
            if recording is not None and frame:
                recording.write(frame, found.time or 0)
            if view and drawn:
                time.sleep(0 if video.live else max(0, began + (found.time or 0) - time.monotonic()))
                view.show(drawn)
            yield found
