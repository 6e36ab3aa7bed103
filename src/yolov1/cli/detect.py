"""`yolov1 detect`."""

import json as jsonlib
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from yolov1.cli.options import DetectorOptions
from yolov1.cli.terminal import note, with_progress
from yolov1.core.errors import FileError, Yolov1Error, optional_imports, require
from yolov1.core.files import results_folder
from yolov1.core.spec import ResultFormat
from yolov1.core.words import counted, listed

if TYPE_CHECKING:
    from yolov1.core.detections import Detections
    from yolov1.inference.detector import Detector
    from yolov1.inference.result import Result
    from yolov1.inference.writers import ResultWriter
    from yolov1.media.live_view import LiveView


def command(
    *sources: str,
    model: str = "small",
    out: Path | None = None,
    format: Annotated[list[ResultFormat] | None, Parameter(consume_multiple=True)] = None,
    ids: Path | None = None,
    json: bool = False,
    show: bool = False,
    options: DetectorOptions | None = None,
) -> int:
    """Find objects in pictures, videos and streams.

    Parameters
    ----------
    sources
        Files, folders, quoted globs, .txt lists of files, stream addresses, or camera:0.
    model
        small, classic, large, a run's folder or a model file.
    out
        The results folder. Default: runs/detect; with --json, no files are written.
    format
        What to write there. Default: pictures jsonl. For a video, pictures means the drawn video.
    ids
        A COCO dataset whose ids the coco format should use. Default: a *.coco.json beside the pictures.
    json
        Print one line of JSON for each picture or frame.
    show
        Watch videos and streams live, in the browser.
    """
    from yolov1.datasets.discovery import load_dataset
    from yolov1.inference.writers import CocoIds, ResultWriter, output_names
    from yolov1.media.sources import expand, is_video

    require(sources, "name at least one picture, folder or video")
    detector = (options or DetectorOptions()).detector(model)
    started, tally = time.perf_counter(), _Tally(json)
    files = [str(source) for source in expand(sources) if tally.usable(source)]
    if not files:
        return 1
    formats: list[ResultFormat] = format or ([] if json and not out else ["pictures", "jsonl"])
    folders = {Path(file).parent for file in files} if "coco" in formats else set()
    annotations = [ids] if ids else [path for folder in folders for path in folder.glob("*.coco.json")]
    coco_ids = CocoIds(detector.spec.names, map(load_dataset, annotations))
    folder = results_folder(out, "detect") if formats else Path()

    with ExitStack() as stack:
        writer = stack.enter_context(ResultWriter(folder, formats, detector.spec.names, output_names(files), coco_ids))
        view = stack.enter_context(_open_view()) if show else None
        stack.callback(
            lambda: tally.finish(time.perf_counter() - started, detector.engine.name, folder if formats else None)
        )
        for videos, group in groupby(files, is_video):
            names = list(group)
            if videos:
                outcomes = (o for name in names for o in _frames(detector, name, writer, "pictures" in formats, view))
            else:
                outcomes = with_progress(detector.map(writer.write_files, names), len(names))
            for found in stack.enter_context(closing(outcomes)):
                if isinstance(found, FileError):
                    tally.usable(found)
                else:
                    writer.write_rows(found)
                    tally.add(found, brief=videos or len(files) > 8)
    if "dataset" in formats and tally.objects:
        note(f"Next: yolov1 check {folder} --out results, to look at the labels; yolov1 train {folder}")
    return 1 if tally.failures else 0


def _frames(
    detector: "Detector", source: str, writer: "ResultWriter", record: bool, view: "LiveView | None"
) -> "Iterator[Result | FileError]":
    from yolov1.media.sources import redacted

    try:
        with optional_imports():
            from yolov1.inference.annotate import annotate
            from yolov1.media.video import Video
        video = Video(source, sound=record)
    except Yolov1Error as error:
        yield error if isinstance(error, FileError) else FileError(redacted(source), error)
        return
    with video, closing(annotate(detector, video, writer, record, view)) as frames:
        yield from with_progress(frames, round(video.seconds * video.rate) or None)


def _open_view() -> "LiveView":
    import webbrowser

    from yolov1.media.live_view import LiveView

    view = LiveView()
    note(f"Watch at {view.address}")
    has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    if has_display:  # without one, a text browser would take over the terminal
        webbrowser.open(view.address)
    return view


class _Tally:
    """Prints results as they come, and a summary at the end."""

    def __init__(self, json: bool) -> None:
        self.json, self.pictures, self.failures = json, 0, 0
        self.noun = "picture"
        self.objects: Counter[str] = Counter()

    def usable(self, outcome: object) -> bool:
        if isinstance(outcome, FileError):
            note(f"error: {outcome}")
            self.failures += 1
        return not isinstance(outcome, FileError)

    def add(self, found: "Detections", brief: bool) -> None:
        self.pictures += 1
        self.noun = self.noun if found.frame is None else "frame"
        self.objects.update(found.names)
        if self.json:
            print(jsonlib.dumps(found.to_dict()), flush=True)
        elif not brief:
            scored = ", ".join(f"{name} {score:.2f}" for name, score in zip(found.names, found.scores, strict=True))
            print(f"{found.source}: {_listed(Counter(found.names)) if len(found) > 8 else scored or 'nothing found'}")

    def finish(self, seconds: float, engine: str, folder: Path | None) -> None:
        say = note if self.json else print
        if self.pictures > 1:
            pace = f"{seconds:.1f} s ({self.pictures / seconds:.0f} a second, {engine})"
            say(f"{counted(self.pictures, self.noun)} in {pace}: {_listed(self.objects) or 'nothing found'}")
        if self.failures and self.pictures:
            note(f"{counted(self.failures, 'source')} could not be read.")
        if folder and self.pictures:
            drawn = list(folder.glob("pictures/*.jpg")) if self.pictures == 1 else list(folder.glob("videos/*.mp4"))
            say(f"Saved {drawn[0] if len(drawn) == 1 else folder}")


def _listed(objects: Counter[str]) -> str:
    return listed([f"{number:,} {name}" for name, number in objects.most_common()])
