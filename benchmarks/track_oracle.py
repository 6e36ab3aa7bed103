"""The half of track.py that runs in the oracles' environment: Roboflow's ByteTrack, and TrackEval's scores.

Each line of standard input is a request in JSON, and gets one line of JSON in answer.
"""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import supervision
import trackeval
from trackers import ByteTrackTracker


def track(frames: list[list[list[float]]], options: dict[str, float]) -> str:
    """MOTChallenge text from each frame's rows of x1, y1, x2, y2, score."""
    tracker, lines = ByteTrackTracker(**options), []
    for number, rows in enumerate(frames, 1):
        table = np.array(rows).reshape(-1, 5)
        found = tracker.update(supervision.Detections(table[:, :4], confidence=table[:, 4]))
        for (x1, y1, x2, y2), name in zip(found.xyxy, found.tracker_id, strict=True):
            if name >= 0:
                lines.append(f"{number},{name + 1},{x1 + 1},{y1 + 1},{x2 - x1},{y2 - y1},1,-1,-1,-1\n")
    return "".join(lines)


def score(sequence: str, folder: str) -> list[float]:
    """The HOTA and IDF1 of the file in `folder` that has the sequence's name."""
    name = Path(sequence).name
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(Path(sequence).parent),
            "TRACKERS_FOLDER": folder,
            "TRACKERS_TO_EVAL": [""],
            "TRACKER_SUB_FOLDER": "",
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": {name: None},
            "BENCHMARK": "MOT16" if name.startswith("MOT") else "MOT15",
        }
    )
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("", name), "pedestrian")
    hota, identity = trackeval.metrics.HOTA().eval_sequence(data), trackeval.metrics.Identity().eval_sequence(data)
    return [100 * float(hota["HOTA"].mean()), 100 * float(identity["IDF1"])]


if __name__ == "__main__":
    for line in sys.stdin:
        task, *arguments = json.loads(line)
        with contextlib.redirect_stdout(None):
            answer = {"track": track, "score": score}[task](*arguments)
        print(json.dumps(answer), flush=True)
