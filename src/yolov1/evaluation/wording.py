"""The sentences that the terminal and the report page both use for a summary of scores."""

from collections.abc import Sequence
from typing import Any

from yolov1.core.words import counted

CAUSE_NAMES = {
    "low_score": "score too low",
    "localisation": "badly placed",
    "wrong_class": "wrong class",
    "not_detected": "not detected",
}


def title_of(summary: dict[str, Any]) -> str:
    """A model's name, marked if it was trained on the images."""
    return summary["model"] + " (training score)" * summary["training_score"]


def held_out_notes(summaries: Sequence[dict[str, Any]]) -> list[str]:
    """What the reader must know about images that a model was trained on."""
    notes = [
        f"This is a training score: {summary['model']} was trained on these images, and it will do worse on new ones."
        for summary in summaries
        if summary["training_score"]
    ]
    if left_out := summaries[0]["left_out"]:
        notes.append(f"The scores leave out {counted(left_out, 'image')} used in training.")
    return notes


def postprocessing_notes(summaries: Sequence[dict[str, Any]]) -> list[str]:
    """The settings that the models were run with. Models with the same settings share a sentence."""
    models: dict[str, list[str]] = {}
    for summary in summaries:
        if settings := summary.get("postprocessing"):
            models.setdefault(_postprocessing(settings), []).append(summary["model"])
    return [f"Postprocessing for mAP ({', '.join(names)}): {text}." for text, names in models.items()]


def _postprocessing(settings: dict[str, Any]) -> str:
    nms = {
        "hard": "hard NMS at IoU {iou:g}",
        "linear": "linear Soft-NMS above IoU {iou:g}",
        "gaussian": "Gaussian Soft-NMS with variance {iou:g}",
        "fusion": "weighted boxes fusion at IoU {iou:g}",
        "none": "no NMS",
    }
    parts = {
        "score threshold {threshold:g}": True,
        "only the best class of each box": settings["rule"] == "best",
        nms[settings["nms"]] + " over all classes" * settings["agnostic_nms"]: True,
        "one label for boxes above IoU {cross_class_iou:g}": settings["cross_class_iou"] < 1,
        "box voting above IoU {vote:g}": settings["vote"] < 1 and settings["nms"] != "none",
        "at most {limit} detections in an image": True,
    }
    return ", ".join(part for part, applies in parts.items() if applies).format(**settings)
