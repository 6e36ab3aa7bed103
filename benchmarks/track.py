"""The tracker's speed and memory, and its accuracy beside the ByteTrack of Roboflow's `trackers`, scored by TrackEval.

python benchmarks/track.py [SEQUENCE...] [--model NAME]

A sequence is a MOTChallenge folder, with img1/, det/det.txt, gt/gt.txt and seqinfo.ini. Both oracles are installed in
an environment of their own, because `trackers` needs the desktop build of OpenCV.
"""

import configparser
import copy
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import venv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
from harness import HERE, hardware

from yolov1 import Detections, Detector
from yolov1.core.locate import cache_folder
from yolov1.inference.formats import mot_text
from yolov1.tracking.counting import LineCounter
from yolov1.tracking.tracker import Tracker

GOAL_MILLISECONDS = 0.5
GOAL_POINTS = -1.0


class Oracle:
    """The process that runs track_oracle.py."""

    def __init__(self, python: Path | None) -> None:
        home = cache_folder() / "tracking-oracles"
        if python is None:
            python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
            if not (home / "installed").exists():
                venv.create(home, with_pip=True)
                subprocess.run([python, "-m", "pip", "install", "trackers", "trackeval"], check=True, stdout=sys.stderr)
                (home / "installed").touch()
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([python, HERE / "track_oracle.py"], **pipes)

    def _ask(self, *request: object) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def track(self, frames: list[Detections], **options: float) -> str:
        return self._ask("track", [np.column_stack([found.boxes, found.scores]).tolist() for found in frames], options)

    def score(self, sequence: Path, text: str) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, f"{sequence.name}.txt").write_text(text)
            return np.array(self._ask("score", str(sequence), folder))


def walkers(count: int, frames: int) -> Iterator[Detections]:
    """`count` noisy boxes that cross a 1080p frame. One that leaves comes back as a new object on the other side."""
    chance = np.random.default_rng(0)
    places, speeds = chance.uniform(0, (1920, 1080), (count, 2)), chance.uniform(-5, 5, (count, 2))
    for number in range(frames):
        places = (places + speeds) % (1920, 1080)
        boxes = np.hstack([places, np.add(places, (50, 120))]) + chance.normal(0, 2, (count, 4))
        scores, labels = chance.uniform(0.3, 1, count), np.arange(count) % 3
        yield Detections(boxes, scores, labels, tuple("abcdefghijklmnopqrst"), 1920, 1080, "", number, number / 30)


def milliseconds(count: int) -> tuple[float, float]:
    """The mean time of a frame in the tracker, and in a line counter."""
    frames, tracker, counter = list(walkers(count, 2000)), Tracker(0.48), LineCounter("0,0.5,1,0.5")
    began = time.perf_counter()
    tracked = [tracker.update(found) for found in frames]
    middle = time.perf_counter()
    for found in tracked:
        counter.update(found)
    return (middle - began) / 2, (time.perf_counter() - middle) / 2


def kilobytes() -> list[float]:
    """What a tracker and a counter hold after 2,000 and after 20,000 frames of 30 objects."""
    tracker, counter, held = Tracker(0.48), LineCounter("0,0.5,1,0.5"), []
    for found in walkers(30, 20_000):
        counter.update(tracker.update(found))
        if found.frame + 1 in (2000, 20_000):
            tracemalloc.start()
            copies = copy.deepcopy((tracker, counter))
            held.append(tracemalloc.get_traced_memory()[0] / 1000)
            tracemalloc.stop()
            del copies
    return held


def public_detections(sequence: Path, count: int) -> list[Detections]:
    """The sequence's own detections. Their scores are not probabilities, so each becomes its rank, from 0 to 1."""
    table = np.loadtxt(sequence / "det/det.txt", delimiter=",")
    boxes = np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]]) - 1
    scores = (table[:, 6].argsort().argsort() + 1) / len(table)
    everything = Detections(boxes, scores, np.zeros(len(table), int), ("person",), 0, 0)
    return [everything[table[:, 0] == number + 1] for number in range(count)]


def compare(oracle: Oracle, sequence: Path, frames: list[Detections], threshold: float) -> list[np.ndarray]:
    """Our scores, the oracle's at the same threshold, and the oracle's at its defaults."""
    (settings := configparser.ConfigParser()).read(sequence / "seqinfo.ini")
    rate, tracker = settings.getfloat("Sequence", "frameRate"), Tracker(threshold)
    frames = [found[found.scores >= tracker.low_threshold] for found in frames]
    ours = "".join(mot_text(tracker.update(found), number) for number, found in enumerate(frames))
    same = oracle.track(
        frames, frame_rate=rate, track_activation_threshold=threshold, high_conf_det_threshold=threshold
    )
    return [oracle.score(sequence, text) for text in (ours, same, oracle.track(frames, frame_rate=rate))]


def main(*sequences: Path, model: str = "small", python: Path | None = None) -> int:
    """`python` is an interpreter that already has the oracles. The exit status is 1 if a goal is missed."""
    print(f"{hardware()}\n\n| objects | tracking, ms a frame | counting, ms a frame |\n|---|---|---|")
    times = {count: milliseconds(count) for count in (3, 30, 300)}
    for count, (tracking, counting) in times.items():
        print(f"| {count} | {tracking:.2f} | {counting:.2f} |")
    early, late = kilobytes()
    print(f"\nState after 2,000 frames: {early:.0f} kB. After 20,000: {late:.0f} kB.")
    met = times[30][0] < GOAL_MILLISECONDS and late < 1.5 * early
    if sequences:
        oracle, detector = Oracle(python), Detector(model, classes="person")
        threshold = detector.selection.threshold
        detector = detector.with_options(threshold=Tracker(threshold).low_threshold)
        print("\nHOTA / IDF1\n\n| sequence | detections | yolov1 | `trackers`, same threshold | `trackers`, defaults |")
        print("|---" * 5 + "|")
        for sequence in map(Path.resolve, sequences):
            own = list(detector.stream(sequence / "img1"))
            for name, frames, least in (
                ("public", public_detections(sequence, len(own)), 0.5),
                (model, own, threshold),
            ):
                ours, *theirs = scores = compare(oracle, sequence, frames, least)
                print(f"| {sequence.name} | {name} |", " | ".join("{:.1f} / {:.1f}".format(*s) for s in scores), "|")
                met &= bool((ours - np.max(theirs, 0) >= GOAL_POINTS).all())
    return 0 if met else 1


if __name__ == "__main__":
    cyclopts.run(main)
