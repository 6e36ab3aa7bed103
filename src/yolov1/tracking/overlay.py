"""What is drawn over a tracked frame: the objects' trails, the counting lines and their counts."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from yolov1.core.detections import Detections
from yolov1.core.words import listed
from yolov1.media.drawing import lettering, track_colour
from yolov1.tracking.counting import LineCounter

TRAIL_UPDATES = 24
Point = tuple[float, float]
Counts = Mapping[str, Mapping[str, int]]


class Overlay(NamedTuple):
    """A copy of one frame's state, so that any thread may draw it while later frames are tracked."""

    trails: dict[int, list[Point]]
    lines: list[tuple[Sequence[float], Counts]]

    def draw(self, image: Image.Image) -> None:
        """Draw on the image itself."""
        pen, unit = ImageDraw.Draw(image), (image.width * image.height) ** 0.5
        width, size = max(2, round(unit / 300)), max(11, round(unit / 32))
        for track, points in self.trails.items():
            pen.line(points, track_colour(track), width)
        for ends, _ in self.lines:
            pen.line(ends, "black", width + 3)
            pen.line(ends, "white", width + 1)
        for ends, counts in self.lines:
            rows = [lettering(f"{direction}: {count_text(names, 4) or 0}", size) for direction, names in counts.items()]
            margin = size // 3
            panel = (max(row.width for row in rows) + 2 * margin, sum(row.height for row in rows))
            x = round(max(0, min(ends[0], image.width - panel[0])))
            y = round(max(0, min(ends[1] - panel[1], image.height - panel[1])))
            image.paste("black", (x, y, x + panel[0], y + panel[1]))
            for number, row in enumerate(rows):
                image.paste("white", (x + margin, y + number * row.height), row)


class Trails:
    """The latest centres of each track."""

    def __init__(self) -> None:
        self._frames: deque[dict[int, Point]] = deque(maxlen=TRAIL_UPDATES)

    def overlay(self, found: Detections, counters: Sequence[LineCounter]) -> Overlay:
        """Add the next frame's tracked detections, and return what to draw over it."""
        assert found.track_id is not None
        centres = {
            track: (x, y) for track, (x, y, _, _) in zip(found.track_id.tolist(), found.xywh.tolist(), strict=True)
        }
        self._frames.append(centres)
        trails = {track: [frame[track] for frame in self._frames if track in frame] for track in centres}
        return Overlay(trails, [(counter.line, counter.counts) for counter in counters])


def count_text(counts: Mapping[str, int], most: int = 20) -> str:
    """Counts by class name, as in "2 car, 1 bus"."""
    return listed([f"{number:,} {' '.join(name.split())[:40]}" for name, number in counts.items()], most)
