"""What a network emits, and what is found in one image."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from yolov1.core.boxes import to_centre_size
from yolov1.core.errors import require
from yolov1.core.names import class_numbers
from yolov1.core.words import counted, listed, shortened

Classes = str | int | Iterable[str | int]
"""Class names or class numbers. One string may hold several, separated by commas."""


class Outputs[Array](NamedTuple):
    """What every engine returns for N images. The K = S·S·B boxes run by row, then column, then slot."""

    grid: Array
    """(N, S, S, 5B + C), as the last layer emits it."""
    boxes: Array
    """(N, K, 4) corners as fractions of the image, clipped to it."""
    scores: Array
    """(N, K, C): confidence × class probability."""
    confidence: Array
    """(N, K)."""
    probabilities: Array
    """(N, S·S, C)."""


def class_mask(wanted: Classes, classes: Sequence[str]) -> np.ndarray:
    """Which of `classes` are wanted, as (C,) booleans. Text is read as a name first, and then as a class number."""
    mask = np.zeros(len(classes), bool)
    for item in wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]:
        is_text = isinstance(item, str)
        for part in [str(item)] if not is_text or item in classes else map(str.strip, str(item).split(",")):
            number = class_numbers([part], classes)[0] if is_text else -1
            if number < 0 and part.isdecimal() and len(part) < 9:
                number = int(part)
            known = f"it knows {listed(classes, 100)} (numbers 0 to {len(classes) - 1})"
            require(0 <= number < len(classes), f"the model has no class {shortened(part)}; {known}")
            mask[number] = True
    return mask


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """The objects in one image, best first."""

    boxes: np.ndarray
    """(n, 4): x1, y1, x2, y2 in pixels of the upright image."""
    scores: np.ndarray
    """(n,): confidence × class probability."""
    labels: np.ndarray
    """(n,): each detection's class number, which is an index into `classes`."""
    classes: tuple[str, ...]
    """The names of all the model's classes."""
    width: int
    height: int
    source: str = ""
    frame: int | None = None
    time: float | None = None
    """Seconds from a video's first frame."""
    track_id: np.ndarray | None = field(default=None, kw_only=True)
    """(n,): the number of each object's track. It is None without tracking."""

    def __post_init__(self) -> None:
        if self.boxes.shape != (len(self.scores), 4) or self.labels.shape != self.scores.shape:
            raise ValueError("boxes, scores and labels must have shapes (n, 4), (n,) and (n,)")
        if self.track_id is not None and self.track_id.shape != self.scores.shape:
            raise ValueError("track_id must have one number for each detection")

    @property
    def names(self) -> list[str]:
        """Each detection's class name."""
        return [self.classes[label] for label in self.labels.tolist()]

    @property
    def xywh(self) -> np.ndarray:
        """(n, 4): centre x, centre y, width and height, in pixels."""
        return to_centre_size(self.boxes)

    @property
    def xyxyn(self) -> np.ndarray:
        """(n, 4): `boxes` as fractions of the image's width and height."""
        return self.boxes / np.array([self.width, self.height] * 2, np.float32)

    @property
    def xywhn(self) -> np.ndarray:
        """(n, 4): `xywh` as fractions of the image's width and height, as in a YOLO label file."""
        return to_centre_size(self.xyxyn)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: int | slice | np.ndarray | Sequence[int] | str | Sequence[str]) -> Self:
        """Some of the detections, as in `found[0]`, `found[found.scores > 0.5]` or `found["cat", "dog"]`."""
        if isinstance(which, Sequence):
            by_name = any(isinstance(item, str) for item in which)
            which = class_mask(which, self.classes)[self.labels] if by_name else np.array(which or np.arange(0))
        index = np.atleast_1d(np.arange(len(self))[which])
        arrays = {"boxes": self.boxes, "scores": self.scores, "labels": self.labels, "track_id": self.track_id}
        chosen: dict[str, Any] = {name: array[index] for name, array in arrays.items() if array is not None}
        return replace(self, **chosen)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, name: str) -> bool:
        """Whether an object of this class was found, as in `"cat" in found`."""
        return len(self[name]) > 0

    def __repr__(self) -> str:
        where = shortened(self.source) + ("" if self.frame is None else f" frame {self.frame}")
        if len(self) > 8:
            objects = [f"{count:,} {name}" for name, count in Counter(self.names).most_common()]
        else:
            objects = [f"{name} {score:.2f}" for name, score in zip(self.names, self.scores, strict=True)]
        summary = counted(len(self), "detection") + (f": {listed(objects)}" if objects else "")
        return f"<{type(self).__name__} {where} ({self.width}x{self.height}), {summary}>"

    def to_dict(self) -> dict[str, Any]:
        """One line of `yolov1 detect --json`."""
        boxes, scores = self.boxes.astype(float).round(2).tolist(), self.scores.astype(float).round(5).tolist()
        when = {} if self.frame is None else {"frame": self.frame, "time": round(self.time or 0, 6)}
        found = [{"label": n, "score": s, "box": b} for n, s, b in zip(self.names, scores, boxes, strict=True)]
        if self.track_id is not None:
            found = [one | {"track_id": track} for one, track in zip(found, self.track_id.tolist(), strict=True)]
        return {"source": self.source, **when, "width": self.width, "height": self.height, "detections": found}

    def to_rows(self) -> list[dict[str, Any]]:
        """One flat dictionary for each detection, as `pandas.DataFrame` and `csv.DictWriter` take them."""
        line = self.to_dict()
        where = {key: line[key] for key in ("source", "frame", "time") if key in line}
        corners = [dict(zip(("x1", "y1", "x2", "y2"), one.pop("box"), strict=True)) for one in line["detections"]]
        return [where | one | box for one, box in zip(line["detections"], corners, strict=True)]
