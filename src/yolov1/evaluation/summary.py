"""The summary of all scores on one split."""

from typing import Any, NamedTuple

import numpy as np

from yolov1.evaluation.coco import coco_scores
from yolov1.evaluation.error_analysis import CAUSES, errors_by_class, find_misses, mean_errors
from yolov1.evaluation.matching import Matches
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
    by_class, errors, best = curves(matches), errors_by_class(matches), best_threshold(matches)
    misses, causes = find_misses(matches, best["threshold"]), np.zeros((len(matches.names), len(CAUSES)), int)
    np.add.at(causes, (matches.object_labels[misses.objects], misses.causes), 1)
    objects = matches.objects_per_class
    return {
        "pictures": len(matches.samples),
        **mean_ap(matches),
        **coco,
        "best": best,
        "errors": mean_errors(errors.values()),
        "misses": dict(zip(CAUSES, causes.sum(0).tolist(), strict=True)),
        "classes": {
            name: {
                "objects": int(objects[label]),
                "ap_voc07": curve.eleven_point,
                "ap_voc12": curve.all_point,
                "coco_ap": coco_by_class[label],
                "errors": errors[name],
                "misses": dict(zip(CAUSES, causes[label].tolist(), strict=True)),
            }
            for label, name in enumerate(matches.names)
            if (curve := by_class.get(name))
        },
    }
