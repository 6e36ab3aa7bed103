"""Counting the tracked objects that cross a line."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from yolov1.core.detections import Detections
from yolov1.core.errors import OptionError, require
from yolov1.core.words import shortened

MARGIN = 0.1
"""How far past the line a box's centre must go, as a share of the box's size. A trembling box is not counted."""
FORGET_AFTER_UPDATES = 1000


@dataclass(slots=True)
class _Track:
    name: str
    distance: float
    """The centre's signed distance from the line, in pixels."""
    along: float
    """The centre's place along the line: 0 at one end and 1 at the other."""
    side: bool
    """The side that it was last clearly on."""
    within: bool = False
    """Whether the centre last passed the line between its two ends."""
    seen: int = 0
    crossings: Counter[str] = field(default_factory=Counter)


class LineCounter:
    """Counts the objects whose centre crosses a line segment, by direction and class. Use one for each video.

    `line` is x1, y1, x2, y2 in pixels, or in fractions of the frame if all four are between 0 and 1. The directions are
    "down" and "up", or "right" and "left" for a line that is closer to vertical than to horizontal.
    """

    def __init__(self, line: Sequence[float] | str) -> None:
        try:
            x1, y1, x2, y2 = map(float, line.split(",") if isinstance(line, str) else line)
        except TypeError, ValueError:
            example = "such as 0,240,640,240 in pixels or 0,0.5,1,0.5 in fractions"
            raise OptionError(f"a line is four numbers X1,Y1,X2,Y2, {example}; not {shortened(str(line))}") from None
        require(all(abs(value) < 1e6 for value in (x1, y1, x2, y2)), "a line's ends must be under a million pixels")
        require((x1, y1) != (x2, y2), "a line needs two different ends")
        self._given = self.line = (x1, y1, x2, y2)
        """The line in pixels, once a frame has been seen."""
        self._size = (0, 0)
        self._crossings: dict[str, Counter[str]] = {}
        self._tracks: dict[int, _Track] = {}
        self._updates = 0

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """The crossings so far, as in `{"down": {"car": 2}, "up": {}}`."""
        return {direction: dict((+names).most_common()) for direction, names in self._crossings.items()}

    def update(self, found: Detections) -> None:
        """Take the next frame's tracked detections."""
        if found.track_id is None:
            raise OptionError("counting needs tracks: pass track=True to stream(), or use a Tracker")
        if self._size != (found.width, found.height):
            self._place(found.width, found.height)
        self._updates += 1
        distances, alongs = ((found.xywh[:, :2] - self.line[:2]) @ self._axes).T.tolist()
        margins = (MARGIN * found.xywh[:, 2:] @ np.abs(self._axes[:, 0])).tolist()
        for number, name, distance, along, margin in zip(
            found.track_id.tolist(), found.names, distances, alongs, margins, strict=True
        ):
            track = self._tracks.get(number)
            if track is None:
                track = self._tracks[number] = _Track(name, distance, along, distance > 0)
            if name != track.name:
                self._rename(track, name)
            if (distance > 0) != (track.distance > 0):
                share = track.distance / (track.distance - distance)
                track.within = 0 <= track.along + share * (along - track.along) <= 1
            if (distance > 0) != track.side and abs(distance) > margin:
                track.side = distance > 0
                direction = list(self._crossings)[0 if track.side else 1]
                track.crossings[direction] += track.within
                self._crossings[direction][name] += track.within
            track.distance, track.along, track.seen = distance, along, self._updates
        if self._updates % FORGET_AFTER_UPDATES == 0:
            oldest = self._updates - FORGET_AFTER_UPDATES
            self._tracks = {number: track for number, track in self._tracks.items() if track.seen > oldest}

    def _place(self, width: int, height: int) -> None:
        """Fit the line to frames of this size."""
        x1, y1, x2, y2 = self._given
        if all(0 <= value <= 1 for value in self._given):
            x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
        inside = max(x1, x2) > 0 and min(x1, x2) < width and max(y1, y2) > 0 and min(y1, y2) < height
        ends = ",".join(f"{value:g}" for value in self._given)
        require(inside, f"the line {ends} is not inside the {width}x{height} frame, so nothing can cross it")
        dx, dy, length = x2 - x1, y2 - y1, math.hypot(x2 - x1, y2 - y1)
        horizontal = abs(dx) >= abs(dy)
        towards = math.copysign(1 / length, dx if horizontal else -dy)  # makes the normal point down, or to the right
        self._axes = np.array([[-dy * towards, dx / length**2], [dx * towards, dy / length**2]])
        self._crossings = self._crossings or {
            direction: Counter() for direction in (("down", "up") if horizontal else ("right", "left"))
        }
        self.line, self._size = (x1, y1, x2, y2), (width, height)
        self._tracks.clear()

    def _rename(self, track: _Track, name: str) -> None:
        """The tracker has revised an object's class, so its earlier crossings move to the new one."""
        for direction, number in track.crossings.items():
            self._crossings[direction][track.name] -= number
            self._crossings[direction][name] += number
        track.name = name
