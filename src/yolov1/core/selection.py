"""The postprocessing options, which turn a grid's boxes into detections.

This is their only definition: model files store them, and `Detector` and the command take their options from these
fields. The module does not import NumPy, so that `--help` stays quick.
"""

from dataclasses import dataclass
from typing import Literal, get_args

from yolov1.core.errors import require

Rule = Literal["all", "best"]
Suppression = Literal["hard", "linear", "gaussian", "fusion", "none"]


@dataclass(frozen=True)
class Selection:
    """How a grid's boxes become detections."""

    threshold: float = 0.25
    """The lowest score to keep."""
    rule: Rule = "all"
    """all: every class of every box is a candidate. best: only the best class of each box is."""
    confidence: float = 0.1
    """The lowest box confidence to keep, whatever the class."""
    nms: Suppression = "hard"
    """Hard NMS, linear or Gaussian Soft-NMS, weighted boxes fusion, or none."""
    iou: float = 0.5
    """The IoU above which two boxes of one class are duplicates. For Gaussian Soft-NMS it is the variance."""
    vote: float = 1.0
    """Boxes whose IoU with a detection is above this vote on its corners. 1 turns voting off."""
    limit: int = 1000
    """The most detections in one image."""
    cross_class_iou: float = 1.0
    """The IoU above which boxes of different classes are one object, which keeps its best label. 1 turns this off."""
    agnostic_nms: bool = False
    """Run NMS over all classes together."""

    def __post_init__(self) -> None:
        for name in ("threshold", "confidence", "iou", "vote", "cross_class_iou"):
            require(0 <= getattr(self, name) <= 1, f"{name} must be between 0 and 1, not {getattr(self, name)}")
        require(self.limit >= 1, "limit must be at least 1")
        require(self.rule in get_args(Rule), f"rule must be one of {get_args(Rule)}")
        require(self.nms in get_args(Suppression), f"nms must be one of {get_args(Suppression)}")
