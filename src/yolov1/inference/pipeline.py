"""The way from sources to results, for both the command and `Detector.stream`.

Frames are detected in parallel. They then pass through one step in frame order, such as tracking, and are finished in
parallel again, such as by drawing.
"""

import logging
import os
import re
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from yolov1.core.errors import FileError, Yolov1Error, optional_imports, require
from yolov1.core.parallel import ordered_map
from yolov1.inference.result import Result
from yolov1.media.download import download_image
from yolov1.media.images import SUFFIXES, DecodedImage, Source
from yolov1.media.sources import VIDEO_SUFFIXES, is_address, is_video, redacted
from yolov1.tracking.tracker import Tracker

if TYPE_CHECKING:
    from yolov1.inference.detector import Detector
    from yolov1.media.frames import Frame
    from yolov1.media.streams import Stream
    from yolov1.media.video import Video

Input = Source | FileError

RECONNECT_SECONDS = 60.0
RECENT_FRAMES = 8
"""How many of a video's latest results keep their frame's pixels."""
_DOWNLOADS = 4
_MAX_FINISHING_THREADS = 8


@dataclass(frozen=True)
class Clip:
    """One video or stream, or a run of images. Tracks never continue from one clip to the next."""

    frames: Iterable[Input]
    total: int | None = None
    """About how many frames there will be."""
    stride: int = 1
    video: Video | Stream | None = None

    @property
    def live(self) -> bool:
        return self.video is not None and self.video.info.live


@dataclass(frozen=True)
class ClipReader:
    """Divides sources into clips, and opens the videos among them."""

    by_folder: bool = False
    """Whether each folder's images are a clip of their own, as the frames of a video."""
    stride: int = 1
    sound: bool = False
    reconnect: float = RECONNECT_SECONDS
    notify: Callable[[str], object] = logging.getLogger("yolov1").warning

    def __post_init__(self) -> None:
        require(isinstance(self.stride, int) and self.stride >= 1, "stride must be a whole number, 1 or more")
        require(self.reconnect >= 0, "reconnect must be 0 or more seconds")

    def read(self, sources: Iterable[Input]) -> Generator[Clip]:
        """A source that cannot be opened is a clip of only its error. A video closes when the next clip is taken."""
        kind = ("images", "")

        def kind_of(source: Input) -> tuple[str, str]:
            nonlocal kind
            if is_video(source):
                kind = ("downloads" if _address_suffix(source) in SUFFIXES else "videos", "")
            elif not isinstance(source, FileError) or kind[0] != "images":  # a missing frame does not end a clip
                by_folder = self.by_folder and isinstance(source, str | os.PathLike)
                kind = ("images", os.path.dirname(str(source)) if by_folder else "")  # noqa: PTH120
            return kind

        for (name, _), run in groupby(sources, kind_of):
            group = iter(run)
            if name == "images":
                yield self._images(list(group) if isinstance(sources, Sequence) else group)
                continue
            resolved = ordered_map(_downloaded, group, _DOWNLOADS) if name == "downloads" else group
            for videos, part in groupby(resolved, lambda source: isinstance(source, str | os.PathLike)):
                if videos:
                    for source in part:
                        yield from self._video(str(source))
                else:
                    yield self._images(part)

    def _images(self, images: Iterable[Input]) -> Clip:
        if not isinstance(images, list):
            return Clip(islice(images, 0, None, self.stride), None, self.stride)
        if self.by_folder and all(isinstance(image, str) for image in images) and images == sorted(images):
            images.sort(key=_natural_order)  # frame9.jpg comes before frame10.jpg
        images = images[:: self.stride]
        return Clip(images, len(images), self.stride)

    def _video(self, source: str) -> Iterator[Clip]:
        try:
            with optional_imports():
                from yolov1.media.streams import Stream
                from yolov1.media.video import Video
        except Yolov1Error as error:
            image = _downloaded(source)  # which needs no FFmpeg
            yield Clip([image if isinstance(image, DecodedImage) else FileError(redacted(source), error)], 1)
            return
        try:
            remote = is_address(source)
            video = Stream(source, self.sound, self.reconnect, self.notify) if remote else Video(source, self.sound)
        except FileError as error:
            yield Clip([error], 1)
            return
        with video:
            maybe_image = video.info.still and _address_suffix(source) not in VIDEO_SUFFIXES
            if maybe_image and not isinstance(image := _downloaded(source), str):
                yield Clip([image], 1)
            else:
                total = round(video.info.seconds * video.info.rate / self.stride) or None
                yield Clip(_every(self.stride, video), total, self.stride, video)


def process[S, T](
    detector: Detector, clip: Clip, step: Callable[[Result, int], S], finish: Callable[[S], T] | None = None
) -> Generator[Any]:
    """Each frame's outcome, in order: a FileError, or else what `finish` makes of what `step` makes of its detections.

    `step` is called in frame order on this thread, with the frame's number from 0. `finish` is called on several
    threads. A live source's frame passes through all three stages before the next is taken, for the lowest latency.
    """

    def stepped() -> Iterator[S | FileError]:
        for position, found in enumerate(detector.map(lambda found: found, clip.frames, at_once=clip.live)):
            if isinstance(found, FileError):
                yield found
            else:
                yield step(found, position * clip.stride if found.frame is None else found.frame)

    def finished(item: S | FileError) -> S | T | FileError:
        return item if finish is None or isinstance(item, FileError) else finish(item)

    if finish is None or clip.live or clip.total == 1:
        yield from map(finished, stepped())
    else:
        yield from ordered_map(finished, stepped(), min(detector.threads, _MAX_FINISHING_THREADS))


def with_tracker(detector: Detector) -> tuple[Detector, Tracker]:
    """A new tracker at the detector's threshold, and a detector that also reports the weaker boxes which it uses."""
    tracker = Tracker(detector.selection.threshold)
    return detector.with_options(threshold=tracker.low_threshold), tracker


def results(
    detector: Detector,
    sources: Iterable[Input],
    *,
    track: bool = False,
    stride: int = 1,
    keep_frames: bool = False,
    reconnect: float = RECONNECT_SECONDS,
) -> Iterator[Result | FileError]:
    """What `Detector.stream` yields for sources that are already expanded, with each error in its source's place."""
    with closing(ClipReader(by_folder=track, stride=stride, reconnect=reconnect).read(sources)) as clips:
        for clip in clips:
            finder, tracker = with_tracker(detector) if track else (detector, None)
            recent: deque[weakref.ref[Frame]] = deque()

            def step(found: Result, _: int, tracker: Tracker | None = tracker) -> Result:
                return tracker.update(found) if tracker else found

            try:
                with closing(process(finder, clip, step)) as outcomes:
                    for outcome in outcomes:
                        if clip.video is not None and not keep_frames and isinstance(outcome, Result):
                            recent.append(weakref.ref(outcome.original))  # type: ignore[arg-type]
                        _release(recent, RECENT_FRAMES)
                        yield outcome
            except FileError as error:  # frames that cannot be converted
                yield error
            # Or else a list of the results of many videos would hold several frames of each. A file can be read again.
            _release(recent, RECENT_FRAMES if clip.live else 0)


def _release(recent: deque[weakref.ref[Frame]], keep: int) -> None:
    """Free the pixels of older frames, in case the caller is collecting the results."""
    while len(recent) > keep:
        if (frame := recent.popleft()()) is not None:
            frame.release()


def _every(stride: int, frames: Iterable[Frame | FileError]) -> Iterator[Frame | FileError]:
    """Frames that are `stride` apart, or further if a live source has skipped some."""
    due = 0
    for frame in frames:
        if isinstance(frame, FileError):
            yield frame
        elif frame.frame >= due:
            due = frame.frame + stride
            yield frame


def _address_suffix(source: Input) -> str:
    return os.path.splitext(str(source).partition("?")[0])[1].lower() if is_address(source) else ""  # noqa: PTH122


def _downloaded(source: Input) -> Input:
    """The image at an address or its error, or else the source itself."""
    try:
        return download_image(source) or source
    except FileError as error:
        return error


def _natural_order(name: Any) -> list[str | int]:
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"([0-9]+)", name))]
