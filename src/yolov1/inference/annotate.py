"""The command's work on one clip: tracking and counting, drawing, and writing to files and to the live view."""

import os
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import Image

from yolov1.core.errors import FileError, OptionError
from yolov1.core.files import unused
from yolov1.inference.pipeline import Clip, process, with_tracker
from yolov1.inference.result import Result
from yolov1.inference.writers import ResultWriter
from yolov1.tracking.counting import LineCounter
from yolov1.tracking.overlay import Overlay, Trails
from yolov1.tracking.tracker import Tracker

if TYPE_CHECKING:
    from yolov1.inference.detector import Detector
    from yolov1.media.live_view import LiveView

SLIDE_SECONDS = 1.0
"""How long the live view shows each image, unless the images are tracked as the frames of a video."""


class _Item(NamedTuple):
    """One frame on its way through the pipeline."""

    found: Result
    number: int
    overlay: Overlay | None = None
    drawn: Image.Image | None = None
    encodable: Any = None
    fault: FileError | None = None


class Annotation:
    """Iterate over `run()` for each frame's detections. `save_rows` is whether every frame may be added to files."""

    def __init__(
        self,
        detector: Detector,
        clip: Clip,
        writer: ResultWriter,
        *,
        track: bool,
        lines: Sequence[str],
        record: bool,
        save_rows: bool,
        view: LiveView | None,
    ) -> None:
        self.tracker: Tracker | None
        self._detector, self.tracker = with_tracker(detector) if track else (detector, None)
        self.counters = [LineCounter(line) for line in lines]
        self.name = clip.video.info.name if clip.video is not None else ""
        """The video, or the folder of the images."""
        self._clip, self._writer, self._view, self._save_rows = clip, writer, view, save_rows
        self._record = record and clip.video is not None
        self._key = object()
        self._trails, self._frames, self._counts_saved = Trails(), 0, 0.0

    def run(self) -> Generator[Result | FileError]:
        with ExitStack() as stack:
            stack.callback(self._save_counts)
            record, began = self._recorder(stack) if self._clip.video is not None else None, time.monotonic()
            for item in stack.enter_context(closing(self._items())):
                if isinstance(item, FileError):
                    yield item
                    continue
                self._frames += 1
                if self._save_rows:
                    self._writer.write_rows(item.found, self.name, item.number)
                if time.monotonic() - self._counts_saved > 1:
                    self._save_counts()
                if self._view and item.drawn:
                    self._show(self._view, item, began)
                fault = record(item) if record else None
                yield item.found
                yield from filter(None, (item.fault, fault))

    def _items(self) -> Generator[_Item | FileError]:
        if self.tracker is None and self._clip.video is None:  # nothing has to be done in order
            yield from self._detector.map(lambda found: self._finish(_Item(found, 0)), self._clip.frames)
            return
        busy = self._record or self._view or self._writer.writes_files(still=self._clip.video is None)
        try:
            yield from process(self._detector, self._clip, self._step, self._finish if busy else None)
        except FileError as error:  # frames that cannot be converted
            yield error
        except OptionError as error:  # a line that does not fit this clip's frames
            yield FileError(self.name, error)

    def _step(self, found: Result, number: int) -> _Item:
        self.name = self.name or os.path.dirname(found.source) or os.curdir  # noqa: PTH120
        if self.tracker is None:
            return _Item(found, number)
        found = self.tracker.update(found)
        for counter in self.counters:
            counter.update(found)
        return _Item(found, number, self._trails.overlay(found, self.counters))

    def _finish(self, item: _Item) -> _Item:
        drawn = encodable = fault = None
        try:
            if self._record or self._view or (item.overlay and item.found.frame is None):
                drawn = item.found.draw()
                if item.overlay:
                    item.overlay.draw(drawn)
            if self._record and drawn:
                from yolov1.media import recording

                encodable = recording.encodable(drawn)
            self._writer.write_files(item.found, drawn if item.overlay else None)
        except FileError as error:
            fault = error
        return item._replace(drawn=drawn if self._view else None, encodable=encodable, fault=fault)

    def _recorder(self, stack: ExitStack) -> Callable[[_Item], FileError | None]:
        """A function that records a frame. If that fails, it returns the error, and detection continues without it."""
        video, recording = self._clip.video, None
        assert video is not None

        def record(item: _Item) -> FileError | None:
            nonlocal recording
            if not self._record:
                video.sounds.clear()  # nothing else will take them
                return None
            from yolov1.media.recording import Recording

            try:
                if recording is None:
                    path = unused(self._writer.path("videos", self.name, ".mp4"))
                    recording = Recording(path, video.info, video.sounds, video.info.rate / self._clip.stride)
                    stack.enter_context(recording)
                if item.encodable is not None:
                    recording.write(item.encodable, item.found.time or 0)
            except FileError as error:
                self._record = False
                return error
            return None

        return record

    def _show(self, view: LiveView, item: _Item, began: float) -> None:
        """A file is slowed to its own pace."""
        found = item.found
        due = found.time if found.time is not None else item.number / 30
        if found.time is None and self.tracker is None:
            due = (self._frames - 1) * SLIDE_SECONDS
        time.sleep(0 if self._clip.live else max(0, began + due - time.monotonic()))
        assert item.drawn
        view.show(item.drawn, found.source + ("" if found.time is None else f", {found.time:.1f} s"))

    def _save_counts(self) -> None:
        self._counts_saved = time.monotonic()
        if self.tracker and self._frames:
            lines = [{"line": counter.line, "crossings": counter.counts} for counter in self.counters]
            self._writer.write_counts(self._key, {"source": self.name, "objects": self.tracker.counts, "lines": lines})
