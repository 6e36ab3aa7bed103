"""Multi-object tracking in the style of ByteTrack (Zhang et al., 2022)."""

from collections import Counter
from dataclasses import replace

import numpy as np

from yolov1.core.boxes import iou
from yolov1.core.detections import Detections
from yolov1.core.errors import optional_imports, require
from yolov1.tracking import kalman

LOW_SCORE_RATIO = 0.4
"""Detections that score at least this share of the threshold may continue a track."""
MIN_IOU = 0.2
MIN_IOU_LOW_SCORE = 0.5
OTHER_CLASS_PENALTY = 0.2
"""Taken from the IoU of a track and a detection that has never been of its class."""
SAME_OBJECT_IOU = 0.7
"""Detections that overlap by more than this are one object, even if their classes differ."""
LOST_SECONDS = 1.0
LOST_UPDATES = 3
"""A track ends when it has been missing for both `LOST_SECONDS` and this many updates."""
DEFAULT_FRAME_RATE = 30

_TRACK = np.dtype([*kalman.STATE.descr, ("id", np.int64), ("misses", np.int64), ("seen", float)])
"""`id` is 0 until a second detection confirms the track. `seen` is the time of its last detection."""


class Tracker:
    """Gives each object an id that lasts from frame to frame. Use one Tracker for each video.

    A detection that scores at least `threshold` may start a track. Weaker ones, down to `low_threshold`, can only
    continue a track, which carries it through blur and partial occlusion. So run the detector at `low_threshold`.
    """

    def __init__(self, threshold: float) -> None:
        require(0 <= threshold <= 1, f"threshold must be between 0 and 1, not {threshold}")
        with optional_imports():
            from lap import lapjv
        self.threshold, self.low_threshold = threshold, LOW_SCORE_RATIO * threshold
        self._solve = lapjv
        self._tracks = np.zeros(0, _TRACK)
        self._votes = np.zeros((0, 0))  # (tracks, classes): the sum of the scores that each class has had
        self._classes: tuple[str, ...] = ()
        self._ended: Counter[str] = Counter()
        self._frame: int | None = None
        self._next_id = 1

    @property
    def counts(self) -> dict[str, int]:
        """The number of distinct objects so far, by class name."""
        return dict((self._ended + self._names(self._tracks["id"] > 0)).most_common())

    def update[D: Detections](self, found: D) -> D:
        """Take the next frame's detections, and return those that belong to a track, with `track_id` set.

        Each is returned with its track's class, which is the class with the highest total score so far.
        """
        first = self._frame is None
        if first:
            self._classes, self._votes = found.classes, np.zeros((0, len(found.classes)))
        require(found.classes == self._classes, "a Tracker follows one model's detections; make another for this one")
        now = self._advance(found)
        index, votes = self._objects(found)
        boxes, strong = found.boxes[index].astype(float), found.scores[index] >= self.threshold

        owners = self._associate(boxes, votes.argmax(1), strong)
        matched = owners >= 0
        kalman.correct(self._tracks, owners[matched], boxes[matched])
        new = strong & ~matched
        owners[new] = len(self._tracks) + np.arange(new.sum())
        if new.any():
            self._start(boxes[new])

        tracks, owned = self._tracks, owners >= 0
        index, owners = index[owned], owners[owned]
        self._votes[owners] += votes[owned]
        tracks["misses"] += 1
        tracks["misses"][owners], tracks["seen"][owners] = 0, now
        # Nothing can confirm the objects of the first frame, so they are trusted at once.
        confirmed = owners[(tracks["id"][owners] == 0) & (matched[owned] | first)]
        tracks["id"][confirmed] = self._next_id + np.arange(len(confirmed))
        self._next_id += len(confirmed)

        shown = tracks["id"][owners] > 0
        index, owners = index[shown], owners[shown]
        ids, labels = tracks["id"][owners], self._votes[owners].argmax(1)
        self._end_lost(now)
        return replace(found, boxes=found.boxes[index], scores=found.scores[index], labels=labels, track_id=ids)

    def _advance(self, found: Detections) -> float:
        """Predict where the tracks are in this frame, and return its time in seconds."""
        last = -1 if self._frame is None else self._frame
        self._frame = max(last + 1, found.frame or 0)
        kalman.predict(self._tracks, self._frame - last)
        return self._frame / DEFAULT_FRAME_RATE if found.time is None else found.time

    def _objects(self, found: Detections) -> tuple[np.ndarray, np.ndarray]:
        """The index of each object's best detection, and (objects, classes) sums of its detections' scores."""
        order = np.argsort(-found.scores, kind="stable")
        order = order[found.scores[order] >= self.low_threshold]
        boxes = found.boxes[order]
        same = (iou(boxes[:, None], boxes) > SAME_OBJECT_IOU) | np.eye(len(order), dtype=bool)
        best = same.argmax(0) if len(order) else order
        votes = np.zeros((len(order), len(self._classes)))
        np.add.at(votes, (best, found.labels[order]), found.scores[order])
        kept = best == np.arange(len(order))
        return order[kept], votes[kept]

    def _associate(self, boxes: np.ndarray, labels: np.ndarray, strong: np.ndarray) -> np.ndarray:
        """For each detection, the index of its track, or -1."""
        tracks, owners = self._tracks, np.full(len(boxes), -1)
        free, confirmed = np.ones(len(tracks), bool), tracks["id"] > 0
        predicted = kalman.corners(tracks)
        penalty = OTHER_CLASS_PENALTY * (self._votes[:, labels] == 0)

        def match(similarity: np.ndarray, least: float, which_tracks: np.ndarray, which_boxes: np.ndarray) -> None:
            rows, columns = np.flatnonzero(which_tracks & free), np.flatnonzero(which_boxes & (owners < 0))
            if len(rows) and len(columns):
                cost = 1 - similarity[rows][:, columns]
                chosen, _ = self._solve(cost, extend_cost=True, cost_limit=1 - least, return_cost=False)
                rows, columns = rows[chosen >= 0], columns[chosen[chosen >= 0]]
                owners[columns], free[rows] = rows, False

        similarity = iou(predicted[:, None], boxes) - penalty
        match(similarity, MIN_IOU, confirmed, strong)
        match(similarity, MIN_IOU_LOW_SCORE, confirmed & (tracks["misses"] == 0), ~strong)
        match(similarity, MIN_IOU, ~confirmed, strong)
        if (strong & (owners < 0)).any():
            # A small, fast object may not overlap its last box. Larger boxes reach it (Yang et al., 2023).
            similarity = iou(_enlarged(predicted)[:, None], _enlarged(boxes)) - penalty
            match(similarity, MIN_IOU, tracks["misses"] == 0, strong)
        return owners

    def _start(self, boxes: np.ndarray) -> None:
        new = np.zeros(len(boxes), _TRACK)
        kalman.initiate(new, boxes)
        self._tracks = np.concatenate([self._tracks, new])
        self._votes = np.concatenate([self._votes, np.zeros((len(new), len(self._classes)))])

    def _end_lost(self, now: float) -> None:
        tracks = self._tracks
        confirmed = tracks["id"] > 0
        lost = (tracks["misses"] >= LOST_UPDATES) & (now - tracks["seen"] > LOST_SECONDS)
        ended = np.where(confirmed, lost, tracks["misses"] > 0)
        if ended.any():
            self._ended += self._names(ended & confirmed)
            self._tracks, self._votes = tracks[~ended], self._votes[~ended]

    def _names(self, which: np.ndarray) -> Counter[str]:
        return Counter(self._classes[votes.argmax()] for votes in self._votes[which])


def _enlarged(boxes: np.ndarray) -> np.ndarray:
    """Boxes three times as wide and as high, around the same centres."""
    size = boxes[:, 2:] - boxes[:, :2]
    return boxes + np.concatenate([-size, size], 1)
