"""What `yolov1 detect` prints: results as they come, and summaries."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yolov1.cli.terminal import note
from yolov1.core.detections import Detections
from yolov1.core.errors import FileError
from yolov1.core.words import clock, counted, listed
from yolov1.inference.annotate import Annotation
from yolov1.inference.detector import Detector
from yolov1.inference.pipeline import Clip
from yolov1.tracking.overlay import count_text


class Output:
    """With `as_json`, standard output carries only JSON Lines, and the summaries go to standard error."""

    def __init__(self, detector: Detector, as_json: bool) -> None:
        self.done, self.failures, self.found_any = 0, 0, False
        self._detector, self._as_json, self._say = detector, as_json, note if as_json else print
        self._images, self._image_seconds, self._in_images = 0, 0.0, Counter[str]()
        self._sequence, self._live, self._frames, self._most = False, False, 0, Counter[str]()
        self._last_change = (-math.inf, "")

    def usable(self, outcome: object) -> bool:
        """Whether an outcome is not an error. An error is printed and counted."""
        if isinstance(outcome, FileError):
            note(f"error: {outcome}")
            self.failures += 1
        return not isinstance(outcome, FileError)

    @contextmanager
    def clip(self, clip: Clip, job: Annotation) -> Iterator[None]:
        """Surrounds a clip's results. A video gets its summary even if it is stopped."""
        self._sequence, self._live = clip.video is not None or job.tracker is not None, clip.live
        self._frames, self._most, self._last_change, began = 0, Counter(), (-math.inf, ""), time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - began
            if not self._sequence:
                self._image_seconds += seconds
            elif self._frames:
                self._summarise(job, seconds)

    def add(self, found: Detections | FileError, brief: bool) -> None:
        if isinstance(found, FileError):
            self.usable(found)
            return
        names = Counter(found.names)
        self.done, self.found_any = self.done + 1, self.found_any or bool(names)
        if self._sequence:
            self._frames += 1
            self._most |= names
        else:
            self._images += 1
            self._in_images += names
        if self._as_json:
            print(json.dumps(found.to_dict()), flush=True)
        elif self._live:
            self._print_change(found.time or 0, _listed(names) or "nothing found")
        elif not brief and not self._sequence:
            scored = ", ".join(f"{name} {score:.2f}" for name, score in zip(found.names, found.scores, strict=True))
            print(f"{found.source}: {_listed(names) if len(found) > 8 else scored or 'nothing found'}")

    def finish(self, folder: Path | None) -> None:
        if self._images > 1:
            pace = self._pace(self._images, "image", self._image_seconds)
            self._say(f"{pace}: {_listed(self._in_images) or 'nothing found'}")
        if self.done and not self.found_any:
            threshold, known = self._detector.selection.threshold, listed(self._detector.spec.names, 100)
            note(f"Nothing was found with a score of {threshold:g} or more. The model knows only: {known}.")
            note("Lower --threshold to see weaker detections. For other classes, train a model with `yolov1 train`.")
        if self.failures and self.done:
            note(f"Finished with {counted(self.failures, 'error')}.")
        if folder and any(path.is_file() and not path.name.startswith(".") for path in folder.rglob("*")):
            drawn = list(folder.glob("pictures/*.jpg" if self.done == 1 else "videos/*.mp4"))
            counts = list(folder.glob("counts.json"))
            self._say("Saved " + (" and ".join(map(str, drawn + counts)) if len(drawn) == 1 else str(folder)))

    def _print_change(self, seconds: float, objects: str) -> None:
        """A live source's objects, when they change, and at most once a second."""
        if objects != self._last_change[1] and seconds - self._last_change[0] >= 1:
            self._last_change = (seconds, objects)
            print(f"{clock(seconds)} {objects}", flush=True)

    def _summarise(self, job: Annotation, seconds: float) -> None:
        self._say(f"{job.name}: {self._pace(self._frames, 'frame', seconds)}")
        if not self._most:
            self._say("  nothing found")
        elif job.tracker:
            self._say(f"  distinct objects: {count_text(job.tracker.counts)}")
        else:
            self._say(f"  most in one frame: {_listed(self._most)} (--track counts distinct objects)")
        for counter in job.counters:
            crossings = "; ".join(f"{way}: {count_text(names) or 0}" for way, names in counter.counts.items())
            self._say(f"  crossed the line {','.join(f'{value:g}' for value in counter.line)}: {crossings}")

    def _pace(self, count: int, noun: str, seconds: float) -> str:
        return (
            f"{counted(count, noun)} in {seconds:.1f} s ({count / seconds:.0f} a second, {self._detector.engine.name})"
        )


def _listed(objects: Counter[str]) -> str:
    return count_text(dict(objects.most_common()))
