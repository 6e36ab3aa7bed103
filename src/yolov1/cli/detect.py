"""`yolov1 detect`."""

import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from yolov1.cli.options import DetectorOptions
from yolov1.cli.terminal import note, warn, with_progress
from yolov1.core.catalogue import DEFAULT_MODEL
from yolov1.core.errors import require
from yolov1.core.files import ResultFormat, results_folder

if TYPE_CHECKING:
    from yolov1.datasets.dataset import Dataset
    from yolov1.media.live_view import LiveView

_VIDEO = Group("Video, tracking and counting")
_VIEW_WAITS_SECONDS = 60


def command(
    *sources: str,
    model: str = DEFAULT_MODEL,
    out: Path | None = None,
    format: Annotated[list[ResultFormat] | None, Parameter(consume_multiple=True)] = None,
    ids: Path | None = None,
    json: bool = False,
    show: bool = False,
    track: Annotated[bool, Parameter(group=_VIDEO)] = False,
    line: Annotated[list[str] | None, Parameter(group=_VIDEO)] = None,
    stride: Annotated[int, Parameter(group=_VIDEO)] = 1,
    reconnect: Annotated[float, Parameter(group=_VIDEO)] = 60,
    options: DetectorOptions | None = None,
) -> int:
    """Find, track and count objects in images, videos and streams.

    Parameters
    ----------
    sources
        Files, folders, quoted globs, .txt lists of files, URLs, or camera:0.
    model
        A pretrained model's name, a training run's folder or a model file.
    out
        The results folder. Default: runs/detect; with --json, no files are written.
    format
        What to write there. Default: pictures jsonl. pictures means drawn images and videos; video, only the videos.
    ids
        A COCO dataset whose ids the coco format should use. Default: a *.coco.json beside the images.
    json
        Print one line of JSON for each image or frame.
    show
        Watch the results in the browser.
    track
        Give each object an id that lasts from frame to frame, and count the distinct objects.
    line
        X1,Y1,X2,Y2 in pixels or fractions: count the objects that cross this line. It implies --track, and may repeat.
    stride
        Process only every Nth frame.
    reconnect
        For how many seconds to try again when a live source drops.
    """
    from yolov1.cli.detect_output import Output
    from yolov1.inference.annotate import Annotation
    from yolov1.inference.pipeline import ClipReader
    from yolov1.inference.writers import CocoIds, ResultWriter, output_names
    from yolov1.media.sources import expand
    from yolov1.tracking.counting import LineCounter

    require(sources, "name at least one image, folder or video")
    lines = line or []
    for ends in lines:
        LineCounter(ends)  # refuses a bad line before any work is done
    formats: list[ResultFormat] = format or ([] if json and not out else ["pictures", "jsonl"])
    track, record = track or bool(lines) or "mot" in formats, "pictures" in formats or "video" in formats
    reader = ClipReader(by_folder=track, stride=stride, sound=record, reconnect=reconnect, notify=warn)
    detector = (options or DetectorOptions()).detector(model)
    output = Output(detector, json)
    files = [str(source) for source in expand(sources) if output.usable(source)]
    if not files:
        return 1
    coco_ids = CocoIds(detector.spec.names, _coco_datasets(files, ids) if ids or "coco" in formats else ())
    folder = results_folder(out, "detect") if formats else None

    with ExitStack() as stack:
        view = stack.enter_context(_open_view()) if show else None
        with ExitStack() as work:
            work.callback(output.finish, folder)
            writer = work.enter_context(
                ResultWriter(folder, formats, detector.spec.names, output_names(files), coco_ids)
            )
            for clip in work.enter_context(closing(reader.read(files))):
                # A live source has no end, so its frames are saved only on request.
                saved, recorded = not clip.live or bool(out or format), record and (not clip.live or bool(format))
                if clip.live and formats and not format:
                    missing = "its video is not recorded" if saved else "its frames and detections are not saved"
                    note(f"This is a live source, so {missing}. To save both, add: --format video jsonl")
                job = Annotation(
                    detector, clip, writer, track=track, lines=lines, record=recorded, save_rows=saved, view=view
                )
                with output.clip(clip, job), closing(job.run()) as outcomes:
                    for outcome in with_progress(outcomes, clip.total):
                        output.add(outcome, brief=len(files) > 8)
        if "dataset" in formats and output.found_any:
            note(f"Next: yolov1 check {folder} --out results, to look at the labels; yolov1 train {folder}")
        if view and output.done and not view.wait_for_visitor(0):
            note(f"The last image stays at {view.address} until it is opened, for {_VIEW_WAITS_SECONDS} s at most.")
            view.finish()
            view.wait_for_visitor(_VIEW_WAITS_SECONDS)
        if view:
            view.finish()
    return 1 if output.failures else 0


def _coco_datasets(files: list[str], ids: Path | None) -> list[Dataset]:
    """The datasets whose ids COCO results should use: the one that was named, or those beside the images."""
    from yolov1.datasets.discovery import load_dataset

    folders = {Path(file).parent for file in files}
    paths = [ids] if ids else [path for folder in folders for path in folder.glob("*.coco.json")]
    return [load_dataset(path) for path in paths]


def _open_view() -> LiveView:
    import webbrowser

    from yolov1.media.live_view import LiveView

    view = LiveView()
    note(f"Watch at {view.address}")
    has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    if has_display and webbrowser.open(view.address):  # without a display, a text browser would take over the terminal
        view.wait_for_visitor(5)  # or a short video would be over before the browser has started
    return view
