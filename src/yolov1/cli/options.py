"""The options that several verbs share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from yolov1.core.spec import EngineName, Rule, Suppression

if TYPE_CHECKING:
    from yolov1.inference.detector import Detector


@Parameter(name="*", group="Selection and engine (the model has its own defaults)")
@dataclass(frozen=True, kw_only=True)
class DetectorOptions:
    """The keyword arguments of `Detector`."""

    threshold: float | None = None
    """The lowest score to keep."""
    classes: list[str] | None = None
    """Keep only these classes: --classes cat,dog."""
    rule: Rule | None = None
    """all: every class of every box. best: each box's best class only."""
    confidence: float | None = None
    """The lowest box confidence under --rule best."""
    nms: Suppression | None = None
    """Hard NMS, linear or Gaussian Soft-NMS, weighted boxes fusion, or none."""
    nms_iou: float | None = None
    """The overlap above which boxes are duplicates; the variance of Gaussian Soft-NMS."""
    vote: float | None = None
    """Boxes that overlap a detection by more than this vote on its corners; 1 turns voting off."""
    limit: int | None = None
    """The most detections in one picture."""
    tile: bool = False
    """Also look at overlapping tiles, for small objects in large pictures."""
    tile_size: int | None = None
    """The tiles' side in pixels. Default: 1.25 times the model's input."""
    engine: EngineName = "auto"
    """What runs the network."""
    device: str = "auto"
    """cpu, cuda, cuda:1 or mps."""
    threads: int | None = None
    """Default: the cores that this process may use."""

    def detector(self, model: str) -> "Detector":
        from yolov1.inference.detector import Detector

        options: dict[str, Any] = vars(self) | {"tile": self.tile_size or self.tile}
        del options["tile_size"]
        return Detector(model, **options)
