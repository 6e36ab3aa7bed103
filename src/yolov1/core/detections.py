"""What a network emits, and what is found in one picture."""

from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

Array = TypeVar("Array")


class Outputs(NamedTuple, Generic[Array]):
    """What every engine returns for N pictures. The K = S·S·B boxes run by row, then column, then slot."""

    grid: Array
    """(N, S, S, 5B + C), as the last layer emits it."""
    boxes: Array
    """(N, K, 4) corners as fractions of the picture, clipped to it."""
    scores: Array
    """(N, K, C): confidence × class probability."""
    confidence: Array
    """(N, K)."""
    probabilities: Array
    """(N, S·S, C)."""


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects in one picture, best first."""

    boxes: np.ndarray
    """(n, 4): x1, y1, x2, y2 in pixels of the upright picture."""
    scores: np.ndarray
    labels: np.ndarray
    """Each detection's index into `classes`."""
    classes: tuple[str, ...]
    width: int
    height: int
    source: str = ""
    frame: int | None = None
    time: float | None = None
    """Seconds from a video's first frame."""

    def __post_init__(self) -> None:
        if self.boxes.shape != (len(self.scores), 4) or self.labels.shape != self.scores.shape:
            raise ValueError("boxes, scores and labels must have shapes (n, 4), (n,) and (n,)")

    @property
    def names(self) -> list[str]:
        """Each detection's class name."""
        return [self.classes[label] for label in self.labels]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: int | slice | np.ndarray) -> Self:
        """Some of the detections, as in `found[found.scores > 0.5]`."""
        index = np.atleast_1d(np.arange(len(self))[which])
        return replace(self, boxes=self.boxes[index], scores=self.scores[index], labels=self.labels[index])

    def to_dict(self) -> dict[str, Any]:
        """One line of `yolov1 detect --json`."""
        boxes, scores = self.boxes.astype(float).round(2).tolist(), self.scores.astype(float).round(5).tolist()
        when = {} if self.frame is None else {"frame": self.frame, "time": round(self.time or 0, 6)}
        found = [{"label": n, "score": s, "box": b} for n, s, b in zip(self.names, scores, boxes, strict=True)]
        return {"source": self.source, **when, "width": self.width, "height": self.height, "detections": found}
