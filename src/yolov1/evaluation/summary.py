"""All of a split's scores together."""

from typing import Any, NamedTuple

import numpy as np

from yolov1.evaluation.coco import coco_scores
from yolov1.evaluation.matching import Matches
from yolov1.evaluation.mistakes import error_analysis
from yolov1.evaluation.voc import best_threshold, curves


class Evaluation(NamedTuple):
    summary: dict[str, Any]
    matches: Matches


def mean_ap(matches: Matches) -> dict[str, float]:
    """VOC's two means, over the classes that have objects."""
    all_curves = curves(matches).values()
    return {
        "map_voc07": float(np.mean([curve.eleven_point for curve in all_curves] or [0])),
        "map_voc12": float(np.mean([curve.all_point for curve in all_curves] or [0])),
    }


def summarise(matches: Matches) -> dict[str, Any]:
    """What `yolov1 eval --json` prints."""
    coco, coco_by_class = coco_scores(matches)
    by_class = curves(matches)
    return {
        "pictures": len(matches.samples),
        **mean_ap(matches),
        **coco,
        "best": best_threshold(matches),
        "errors": error_analysis(matches),
        "classes": {
            name: {"objects": int(objects), "ap_voc07": curve.eleven_point, "ap_voc12": curve.all_point, "coco_ap": ap}
            for name, objects, ap in zip(matches.names, matches.objects_per_class, coco_by_class, strict=True)
            if (curve := by_class.get(name))
        },
    }
