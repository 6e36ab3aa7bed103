"""The Detector: pictures in, detections out."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, Self, TypeVar, cast, overload

import numpy as np
from PIL import Image

from yolov1.core.errors import FileError, optional_imports, require
from yolov1.core.files import AnyPath
from yolov1.core.nms import Scored, select
from yolov1.core.parallel import chunks, ordered_map, usable_cores
from yolov1.core.spec import EngineName, Rule, Suppression, overridden
from yolov1.core.words import listed
from yolov1.inference.engines import Engine
from yolov1.inference.loading import load_engine
from yolov1.inference.result import Result
from yolov1.inference.tiling import Window, merge_tiles, tile_windows
from yolov1.media.pictures import SINGLE, Picture, Source, name_of, read_picture, stretch
from yolov1.media.sources import expand, is_video, redacted

T = TypeVar("T")


def _same(found: Result) -> Result:
    return found


class Detector:
    """Finds objects in pictures. Threads may share one.

    `model` is a shipped model's name, a run's folder or a model file. `classes` keeps only the named classes.
    `tile` also looks at overlapping tiles, for small objects; a number gives their side in pixels. The other
    options replace the model's own `Selection`, or choose the engine.
    """

    def __init__(
        self,
        model: AnyPath | Engine = "small",
        *,
        threshold: float | None = None,
        classes: Iterable[str] | None = None,
        rule: Rule | None = None,
        confidence: float | None = None,
        nms: Suppression | None = None,
        nms_iou: float | None = None,
        vote: float | None = None,
        limit: int | None = None,
        tile: bool | int = False,
        engine: EngineName = "auto",
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.engine = load_engine(model, engine, device, threads) if isinstance(model, str | os.PathLike) else model
        self.spec, self.threads = self.engine.spec, threads or usable_cores()
        self.selection = overridden(
            self.spec.selection,
            threshold=threshold,
            rule=rule,
            confidence=confidence,
            nms=nms,
            iou=nms_iou,
            vote=vote,
            limit=limit,
        )
        self.tile = round(1.25 * self.spec.size) if tile is True else int(tile)
        require(self.tile == 0 or self.tile >= 64, "a tile must be at least 64 pixels wide")
        self._wanted = None
        if classes is not None:
            given = [classes] if isinstance(classes, str) else classes
            names = self.spec.names
            wanted = {name.strip() for text in given for name in ([text] if text in names else text.split(","))}
            unknown = sorted(wanted - set(names))
            require(not unknown, f"the model has no class {listed(unknown)}; it knows {listed(names, 100)}")
            self._wanted = np.array([name in wanted for name in names])

    def with_options(self, **options: Any) -> Self:
        """A copy with other postprocessing options. It shares this detector's engine, so it is cheap to make."""
        detector = copy.copy(self)
        detector.selection = overridden(self.selection, **options)
        return detector

    @overload
    def __call__(self, source: Source) -> Result: ...
    @overload
    def __call__(self, source: list[Source] | tuple[Source, ...]) -> list[Result]: ...
    def __call__(self, source: Source | list[Source] | tuple[Source, ...]) -> Result | list[Result]:
        """Detect in one picture (a path, bytes, a PIL image or an RGB array), or in each of a list."""
        if isinstance(source, list | tuple):
            return list(self.stream(source))
        if is_video(source) or (isinstance(source, str | os.PathLike) and os.path.isdir(source)):  # noqa: PTH112
            raise FileError(redacted(name_of(source)), "is not one picture; loop over detector.stream(...) instead")
        return self._detect([(source, self._read(source))], shared=False)[0]

    def stream(
        self, sources: Source | Iterable[Source], on_error: Callable[[FileError], object] | None = None
    ) -> Iterator[Result]:
        """Detect in pictures, folders, globs, lists, videos and streams: in order, on all cores, in bounded memory.

        A source that cannot be read raises its FileError, unless `on_error` takes it.
        """
        sources = [sources] if isinstance(sources, SINGLE) else sources
        listing = list if isinstance(sources, Sequence) else iter  # `map` is quicker on a few if it can count them
        for videos, group in groupby(expand(sources), is_video):
            outcomes = (self._frames if videos else partial(self.map, _same))(listing(group))
            for outcome in outcomes:
                if not isinstance(outcome, FileError):
                    yield outcome
                elif on_error is None:
                    raise outcome
                else:
                    on_error(outcome)

    def map(
        self, then: Callable[[Result], T], pictures: Iterable[Source | FileError], at_once: bool = False
    ) -> Iterator[T | FileError]:
        """Detect in each picture and apply `then`, on worker threads. An error takes its picture's place.

        `at_once` answers for each picture before it takes the next, with all cores on the one: for live sources.
        """

        def work(chunk: list[Source | FileError]) -> list[T | FileError]:
            read = [self._try_read(source) for source in chunk]
            good = [pair for pair in zip(chunk, read, strict=True) if isinstance(pair[1], Picture)]
            results = iter(self._detect(cast(list[tuple[Source, Picture]], good), not at_once) if good else [])
            return [picture if isinstance(picture, FileError) else then(next(results)) for picture in read]

        # A few pictures are done sooner that way than by setting up an engine for each core.
        at_once = at_once or (isinstance(pictures, Sequence) and len(pictures) <= 8)
        batches = chunks(pictures, 1 if at_once else self.engine.batch)
        for outcomes in map(work, batches) if at_once else ordered_map(work, batches, self.threads):
            yield from outcomes

    def _frames(self, sources: Iterable[Source | FileError]) -> Iterator[Result | FileError]:
        with optional_imports():
            from yolov1.media.video import Video
        for source in map(str, sources):
            try:
                with Video(source) as video:
                    yield from self.map(_same, video, at_once=video.live)
            except FileError as error:
                yield error

    def _read(self, source: Source) -> Picture:
        return read_picture(source, None if self.tile else self.spec.size)

    def _try_read(self, source: Source | FileError) -> Picture | FileError:
        try:
            return source if isinstance(source, FileError) else self._read(source)
        except FileError as error:
            return error

    def _detect(self, read: Sequence[tuple[Source, Picture]], shared: bool) -> list[Result]:
        if self.tile:
            selected = [self._find_in_tiles(picture.image, self.tile, shared) for _, picture in read]
        else:
            selected = self._find([picture.stretched(self.spec.size) for _, picture in read], shared)
        results = []
        for (source, picture), (boxes, scores, labels) in zip(read, selected, strict=True):
            size, when = (picture.width, picture.height), (picture.frame, picture.time)
            boxes = boxes * np.array(size * 2, np.float32)
            results.append(Result(boxes, scores, labels, self.spec.names, *size, name_of(source), *when, source))
        return results

    def _find(self, pixels: Sequence[np.ndarray], shared: bool) -> list[Scored]:
        """Each stretched picture's detections, as fractions of it."""
        outputs = self.engine.run(np.stack(pixels), shared)
        return [
            select(boxes, scores, confidence, self.selection, self._wanted)
            for boxes, scores, confidence in zip(outputs.boxes, outputs.scores, outputs.confidence, strict=True)
        ]

    def _find_in_tiles(self, image: Image.Image, tile: int, shared: bool) -> Scored:
        def find(batch: list[Window]) -> list[Scored]:
            return self._find([stretch(image.crop(window), self.spec.size) for window in batch], shared=True)

        windows = tile_windows(*image.size, tile)
        batches = chunks(windows, self.engine.batch)
        found = map(find, batches) if shared else ordered_map(find, batches, self.threads)
        return merge_tiles([scored for batch in found for scored in batch], windows, image.size, self.selection)
