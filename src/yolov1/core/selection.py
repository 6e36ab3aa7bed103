"""The postprocessing options, which turn a grid's boxes into detections.

This is their only definition: model files store them, and `Detector` and the command take their options from these
fields. The module does not import NumPy, so that `--help` stays quick.
"""

# ruff: noqa: RUF009  (_option returns a dataclass field)

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

from yolov1.core.errors import require

Rule = Literal["all", "best"]
Suppression = Literal["hard", "linear", "gaussian", "fusion", "none"]


def _option(default: object, help: str, *names: str) -> Any:
    """A field with its help. `names` are the option's name and its aliases, if it is not simply the field's name."""
    return field(default=default, metadata={"help": help, "names": names})


@dataclass(frozen=True)
class Selection:
    """How a grid's boxes become detections. A field's default is what a model file without that key means."""

    threshold: float = _option(0.25, "The lowest score to keep.", "threshold", "conf")
    rule: Rule = _option("all", "all: every class of every box is a candidate. best: only each box's best class is.")
    confidence: float = _option(0.1, "The lowest box confidence to keep, whatever the class. It implies --rule best.")
    nms: Suppression = _option("hard", "Hard NMS, linear or Gaussian Soft-NMS, weighted boxes fusion, or none.")
    iou: float = _option(
        0.5, "The IoU above which boxes of one class are duplicates, or the variance of Gaussian Soft-NMS.", "nms_iou"
    )
    vote: float = _option(1.0, "Boxes whose IoU with a detection is above this vote on its corners. 1 turns this off.")
    limit: int = _option(1000, "The most detections in one image.", "limit", "max_det")
    cross_class_iou: float = _option(
        1.0, "The IoU above which boxes of different classes are one object, with the best label. 1 turns this off."
    )
    agnostic_nms: bool = _option(False, "Run NMS over all classes together.")

    def __post_init__(self) -> None:
        for name in ("threshold", "confidence", "iou", "vote", "cross_class_iou"):
            value = getattr(self, name)
            require(isinstance(value, Real) and 0 <= float(value) <= 1, f"{name} must be from 0 to 1, not {value!r}")
        require(isinstance(self.limit, Integral) and self.limit >= 1, "limit must be a whole number of at least 1")
        require(self.rule in get_args(Rule), f"rule must be one of {get_args(Rule)}")
        require(self.nms in get_args(Suppression), f"nms must be one of {get_args(Suppression)}")

    def changed(self, changes: Mapping[str, Any]) -> Selection:
        """A copy with a user's changes, by field name. A change that could have no effect is refused."""
        implied: dict[str, Any] = {}
        if "confidence" in changes:
            require(changes.get("rule") != "all", "confidence is for rule best; with rule all, give a threshold")
            # A score is never above its box's confidence, so a higher threshold would hide a lower confidence.
            lowest = min(self.threshold, replace(self, confidence=changes["confidence"]).confidence or 1)
            implied = {"rule": "best", "threshold": lowest}
        if changes.get("nms", self.nms) == "none":
            for name, off in (("iou", 1), ("vote", 1), ("cross_class_iou", 1), ("agnostic_nms", False)):
                require(changes.get(name, off) == off, f"{OPTION_NAMES[name][0]} has no effect when nms is none")
        return replace(self, **implied | dict(changes))


OPTION_NAMES = {one.name: one.metadata["names"] or (one.name,) for one in fields(Selection)}
"""For each field, the name of its option and then its aliases."""
FIELD_OF_OPTION = {option: name for name, options in OPTION_NAMES.items() for option in (*options, name)}

DEFAULT = Selection(rule="best", confidence=0.0, iou=0.45, vote=0.8, cross_class_iou=0.7)
"""Chosen for what is drawn: close neighbours are kept, and each object has one box and one label."""


def by_field(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options under their fields' names. Those that are None are left out."""
    changes: dict[str, Any] = {}
    for option, value in options.items():
        known = ", ".join(names[0] for names in OPTION_NAMES.values())
        require(option in FIELD_OF_OPTION, f"{option} is not a postprocessing option; those are {known}")
        if value is not None:
            require(FIELD_OF_OPTION[option] not in changes, f"{option} was given twice, under two of its names")
            changes[FIELD_OF_OPTION[option]] = value
    return changes


def for_detection(stored: Selection) -> Selection:
    """The defaults for detecting with a model whose file holds `stored`.

    Releases up to 0.2 stored the settings that suit mAP. Such a model keeps its threshold and gets today's NMS. Its
    classes may overlap by design, as faces and masks do, so only boxes that are nearly the same share one label.
    """
    from_training = stored.nms == "linear" or (stored.nms == "hard" and stored.vote < 1)
    if stored.rule == "all" and from_training:
        return replace(DEFAULT, threshold=stored.threshold, vote=stored.vote, limit=stored.limit, cross_class_iou=0.85)
    return stored


def for_map(stored: Selection, many_boxes_per_object: bool) -> Selection:
    """The defaults for measuring mAP, which rewards second guesses that nobody would want to see drawn."""
    if stored.rule == "all":
        return stored
    nms, iou = ("linear", 0.3) if many_boxes_per_object else ("hard", 0.5)
    return replace(stored, rule="all", nms=nms, iou=iou, cross_class_iou=1.0, agnostic_nms=False)  # type: ignore[arg-type]
