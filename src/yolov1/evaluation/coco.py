"""COCO's average precision, computed by hotcoco."""

from typing import Any

import hotcoco
import numpy as np

from yolov1.core.boxes import to_corner_size
from yolov1.evaluation.matching import Matches

_SUMMARIES = {
    "coco_ap": np.s_[..., 0],
    "coco_ap50": np.s_[0, ..., 0],
    "coco_ap75": np.s_[5, ..., 0],
    "coco_ap_small": np.s_[..., 1],
    "coco_ap_medium": np.s_[..., 2],
    "coco_ap_large": np.s_[..., 3],
}


def as_coco(matches: Matches) -> tuple[dict[str, Any], np.ndarray]:
    """The labels as a COCO file's contents, and the detections as rows of image, x, y, w, h, score, category."""
    crowd = np.concatenate([sample.crowd for sample in matches.samples])
    # COCO ignores an object whose area is in no size range, which is just what VOC does with a difficult one.
    areas = np.where(matches.object_counted | crowd, np.concatenate([sample.areas for sample in matches.samples]), 1e11)
    columns = (
        matches.object_images + 1,
        matches.object_labels + 1,
        to_corner_size(matches.object_boxes),
        areas,
        crowd * 1,
    )
    truth = {
        "images": [{"id": n, "width": s.width, "height": s.height} for n, s in enumerate(matches.samples, 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(matches.names, 1)],
        "annotations": [
            dict(zip(("image_id", "category_id", "bbox", "area", "iscrowd"), row, strict=True), id=number)
            for number, row in enumerate(zip(*(column.tolist() for column in columns), strict=True), 1)
        ],
    }
    return truth, np.column_stack(
        [matches.images + 1, to_corner_size(matches.boxes), matches.scores, matches.labels + 1]
    )


def coco_scores(matches: Matches) -> tuple[dict[str, float | None], list[float | None]]:
    """AP over IoU 0.5 to 0.95 and its usual breakdowns, and each class's AP. None where there are no objects."""
    contents, rows = as_coco(matches)
    truth = hotcoco.COCO(contents)
    evaluation = hotcoco.COCOeval(truth, truth.load_res(rows), "bbox")
    evaluation.params.max_dets = [100]
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    precision = np.asarray(evaluation.eval["precision"])[..., -1]  # IoU, recall, class, size
    per_class = [_mean(precision[:, :, label, 0]) for label in range(len(matches.names))]
    return {name: _mean(precision[part]) for name, part in _SUMMARIES.items()}, per_class


def _mean(precision: np.ndarray) -> float | None:
    return float(precision[precision >= 0].mean()) if (precision >= 0).any() else None
