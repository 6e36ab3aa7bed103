"""The Detector: images in, detections out."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any, NamedTuple, Self, overload

import numpy as np

from yolov1.core.catalogue import DEFAULT_MODEL
from yolov1.core.detections import Classes, class_mask
from yolov1.core.errors import FileError, require
from yolov1.core.files import AnyPath
from yolov1.core.nms import Scored, select
from yolov1.core.parallel import ordered_map, usable_cores
from yolov1.core.selection import FIELD_OF_OPTION, Selection, by_field, for_detection, for_map
from yolov1.core.spec import EngineName, ModelSpec
from yolov1.inference import pipeline
from yolov1.inference.engines import Engine
from yolov1.inference.loading import PortableEngine, load_engine
from yolov1.inference.result import Result
from yolov1.inference.tiling import Window, merge_tiles, tile_windows
from yolov1.media.download import download_image
from yolov1.media.images import DecodedImage, Source, is_batch, is_single, name_of, read_image, snapshot, stretch
from yolov1.media.sources import expand, is_video, redacted

FEW_IMAGES = 8  # up to this many are done sooner one at a time than by setting up an engine for each core
MANY_IMAGES = 500  # from this many, a GPU is worth the seconds that importing torch takes
_FIXED = ("model", "size", "imgsz", "engine", "device")


class _Input(NamedTuple):
    """An image that is ready for the network. It keeps the decoded pixels only if they were given in memory."""

    source: Source
    pixels: np.ndarray
    size: tuple[int, int]
    when: tuple[int | None, float | None]


class Detector:
    """Finds objects in images. Threads may share one, and it can be pickled or used after a fork.

    Parameters
    ----------
    model
        A shipped model's name, a run's folder or a model file.
    size
        The side of the network's input, if it is not to be the model's own. `imgsz` is another name for it.
    engine, device, threads
        What runs the network, and where.
    options
        `threshold` and the other fields of `Selection` replace the model's own postprocessing. `classes` keeps only
        some classes, by name or number. `tile` also looks at overlapping tiles; a number gives their side in pixels.
        `bgr` says that arrays are in OpenCV's channel order. Each of these can also be given to one call.
    """

    engine: Engine
    spec: ModelSpec
    threads: int

    def __init__(
        self,
        model: AnyPath | Engine = DEFAULT_MODEL,
        *,
        size: int | None = None,
        imgsz: int | None = None,
        engine: EngineName = "auto",
        device: str = "auto",
        threads: int | None = None,
        **options: Any,
    ) -> None:
        require(size is None or imgsz is None, "imgsz is another name for size; give only one of them")
        size = imgsz if size is None else size
        if isinstance(model, str | os.PathLike):
            model = load_engine(model, engine, device, threads, size)
        require(hasattr(model, "run"), "model must be a shipped model's name, a run's folder or a model file")
        vars(self).update(engine=model, spec=model.spec, threads=threads or usable_cores())
        self._selection = for_detection(model.spec.selection)
        self._chosen: dict[str, Any] = {}  # the fields of the selection that the user has set
        self._wanted: np.ndarray | None = None
        self._tile, self._bgr = 0, False
        self._configure(options)

    def _configure(self, options: dict[str, Any]) -> None:
        for name in _FIXED:
            require(name not in options, f"{name} is chosen once, as in Detector({name}=...)")
        if "classes" in options:
            classes = options.pop("classes")
            self._wanted = None if classes is None else class_mask(classes, self.spec.names)
        if (tile := options.pop("tile", None)) is not None:
            side = round(1.25 * self.spec.size) if tile is True else int(tile)
            require(side == 0 or side >= 64, "a tile must be at least 64 pixels wide")
            self._tile = side
        self._bgr = bool(options.pop("bgr", self._bgr))
        if changes := by_field(options):
            self._selection = self._selection.changed(changes)
            self._chosen = self._chosen | changes | ({"rule": "best"} if "confidence" in changes else {})

    @property
    def selection(self) -> Selection:
        """The postprocessing in use. Its fields can also be read and set directly, as in `detector.threshold`."""
        return self._selection

    @selection.setter
    def selection(self, selection: Selection) -> None:
        self._selection, self._chosen = selection, dict(vars(selection))

    @property
    def classes(self) -> Classes:
        """The names of the classes that are kept. `spec.names` has all of the model's."""
        return tuple(
            name for number, name in enumerate(self.spec.names) if self._wanted is None or self._wanted[number]
        )

    def __getattr__(self, name: str) -> Any:
        if name in FIELD_OF_OPTION:
            return getattr(self._selection, FIELD_OF_OPTION[name])
        if name in ("tile", "bgr"):
            return vars(self)[f"_{name}"]
        raise AttributeError(f"a Detector has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        """Setting an option changes it. Any other new name is refused, since it would have no effect."""
        if name.startswith("_") or name in ("selection", "threads") or callable(getattr(type(self), name, None)):
            super().__setattr__(name, value)
        elif type(self) is not Detector and name not in (*FIELD_OF_OPTION, *_FIXED, "classes", "tile", "bgr"):
            super().__setattr__(name, value)  # a subclass's own attribute
        else:
            self._configure({name: value})

    def __repr__(self) -> str:
        spec = self.spec
        model = f"{spec.architecture}, {len(spec.names)} classes, size {spec.size}"
        return f"<Detector {model}, threshold {self._selection.threshold:g}, {self.engine.name}>"

    def with_options(self, **options: Any) -> Self:
        """A copy with other options. It shares this detector's engine, so it is cheap to make."""
        detector = copy.copy(self)
        detector._configure(options)
        return detector

    def for_map(self, **options: Any) -> Self:
        """A copy whose defaults are those that suit mAP. The options that were set on this detector are kept."""
        detector = copy.copy(self)
        detector._selection = replace(for_map(self.spec.selection, self.spec.logits), **self._chosen)
        detector._configure(options)
        return detector

    @overload
    def __call__(self, source: Source, **options: Any) -> Result: ...
    @overload
    def __call__(self, source: list[Any] | tuple[Source, ...], **options: Any) -> list[Result]: ...
    def __call__(self, source: Any, **options: Any) -> Result | list[Result]:
        """Detect in one image: a path, bytes, a binary file, a PIL image, an array or a tensor.

        A list of images, or an array or tensor of four dimensions, gives a list of results.
        """
        detector = self.with_options(**options) if options else self
        if is_batch(source):
            return list(detector.stream(list(source)))
        source = download_image(source) or source
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112
        if is_folder or is_video(source) or (isinstance(source, Iterable) and not is_single(source)):
            raise FileError(redacted(name_of(source)), "is not one image; loop over detector.stream(...) instead")
        return detector._detect(snapshot(source, detector._bgr), shared=False)

    def stream(
        self,
        sources: Source | Iterable[Source],
        on_error: Callable[[FileError], object] | None = None,
        *,
        track: bool = False,
        stride: int = 1,
        keep_frames: bool = False,
        reconnect: float = pipeline.RECONNECT_SECONDS,
        **options: Any,
    ) -> Iterator[Result]:
        """Detect in images, folders, globs, lists, videos and streams: in order, on all cores, in bounded memory.

        A source that cannot be read raises its FileError, unless `on_error` takes it. `track` gives each object a
        `track_id`, and `stride` takes only every so many frames. `keep_frames` keeps every frame's pixels in its
        result. A live source that drops is tried again for `reconnect` seconds.
        """
        detector = self.with_options(**options)
        listed: Any = [sources] if is_single(sources) or not isinstance(sources, Iterable) else sources
        inputs = list(expand(listed)) if isinstance(listed, Sequence) else expand(listed)  # `map` counts a list
        outcomes = pipeline.results(
            detector, inputs, track=track, stride=stride, keep_frames=keep_frames, reconnect=reconnect
        )
        for outcome in outcomes:
            if not isinstance(outcome, FileError):
                yield outcome
            elif on_error is None:
                raise outcome
            else:
                on_error(outcome)

    def map[T](
        self, then: Callable[[Result], T], images: Iterable[Source | FileError], at_once: bool = False
    ) -> Iterator[T | FileError]:
        """Detect in each image and apply `then`, on worker threads. An error takes its image's place.

        With `at_once`, each image is finished, on all cores, before the next is taken. That suits live sources.
        """
        count = len(images) if isinstance(images, Sequence) else MANY_IMAGES
        at_once = at_once or count <= FEW_IMAGES
        if not at_once and count >= MANY_IMAGES and isinstance(self.engine, PortableEngine):
            self.engine.expect_many()
        # Each image is copied before the next is asked for, because a generator may fill the same array again.
        sources = (_attempt(partial(snapshot, bgr=self._bgr), image) for image in images)

        def finish(outcome: Result | FileError) -> T | FileError:
            return outcome if isinstance(outcome, FileError) else then(outcome)

        def work(source: Source | FileError) -> T | FileError:
            return finish(_attempt(partial(self._detect, shared=not at_once), source))

        if at_once:
            yield from map(work, sources)
        elif self.engine.batch == 1 or self._tile:
            yield from ordered_map(work, sources, self.threads)
        else:  # a GPU runs one batch at a time, so only a few images are held before it and after it
            workers = min(self.threads, 8)
            inputs = ordered_map(partial(_attempt, self._prepare), sources, workers)
            results = (result for batch in batched(inputs, self.engine.batch) for result in self._detect_batch(batch))
            yield from ordered_map(finish, results, workers)

    def _prepare(self, source: Source) -> _Input:
        image = read_image(source, self.spec.size)
        return _input(source, image, image.stretched(self.spec.size))

    def _detect(self, source: Source, shared: bool) -> Result:
        if not self._tile:
            image = self._prepare(source)
            return self._result(image, self._find([image.pixels], shared)[0])
        decoded = read_image(source)
        image = _input(source, decoded, np.asarray(decoded.image))
        return self._result(image, self._find_in_tiles(image, shared))

    def _detect_batch(self, batch: Sequence[_Input | FileError]) -> list[Result | FileError]:
        pixels = [image.pixels for image in batch if isinstance(image, _Input)]
        found = iter(self._find(pixels, shared=True) if pixels else [])
        return [self._result(image, next(found)) if isinstance(image, _Input) else image for image in batch]

    def _find(self, pixels: Sequence[np.ndarray], shared: bool) -> list[Scored]:
        """The detections in each resized image, as fractions of it."""
        outputs = self.engine.run(np.stack(pixels) if len(pixels) > 1 else pixels[0][None], shared)
        return [
            select(boxes, scores, confidence, self._selection, self._wanted)
            for boxes, scores, confidence in zip(outputs.boxes, outputs.scores, outputs.confidence, strict=True)
        ]

    def _find_in_tiles(self, image: _Input, shared: bool) -> Scored:
        def find(batch: Sequence[Window]) -> list[Scored]:
            tiles = [stretch(image.pixels[y1:y2, x1:x2], self.spec.size) for x1, y1, x2, y2 in batch]
            return self._find(tiles, shared=True)

        windows = tile_windows(*image.size, self._tile)
        batches = batched(windows, self.engine.batch)
        found = map(find, batches) if shared else ordered_map(find, batches, self.threads)
        return merge_tiles([scored for batch in found for scored in batch], windows, image.size, self._selection)

    def _result(self, image: _Input, found: Scored) -> Result:
        boxes = found.boxes * np.array(image.size * 2, np.float32)
        where = (*image.size, name_of(image.source), *image.when)
        return Result(boxes, found.scores, found.labels, self.spec.names, *where, image.source, bgr=self._bgr)


def _input(source: Source, image: DecodedImage, pixels: np.ndarray) -> _Input:
    return _Input(source, pixels, (image.width, image.height), (image.frame, image.time))


def _attempt[T](step: Callable[[Source], T], source: Source | FileError) -> T | FileError:
    """A step's result, or the error of this step or of an earlier one."""
    try:
        return source if isinstance(source, FileError) else step(source)
    except FileError as error:
        return error
