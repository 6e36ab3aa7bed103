"""The page of `yolov1 explain`. Every number on it is computed here; its script only draws them."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import PurePath
from typing import Any

import numpy as np

from yolov1.core.detections import Outputs
from yolov1.core.nms import Scored, candidates, steps, vote
from yolov1.core.spec import ModelSpec, Selection
from yolov1.media.drawing import class_colour
from yolov1.media.pictures import Picture
from yolov1.reports.html import Html, asset, data_address, page, tag

MOST_CANDIDATES, MOST_STEPS, MOST_PROBABILITIES = 2500, 400, 50_000


def rounded(values: np.ndarray, places: int = 4) -> Any:
    return (np.asarray(values, float).round(places) + 0).tolist()


def explanation_data(picture: Picture, spec: ModelSpec, how: Selection, outputs: Outputs[np.ndarray]) -> dict[str, Any]:
    """The grid and the whole course of NMS at the slider's lowest threshold.

    Suppression runs from the best score down, so its course at a higher threshold is the beginning of this one.
    """
    grid, boxes, scores, confidence, probabilities = (output[0] for output in outputs)
    ranked = np.sort(scores, None)[-MOST_CANDIDATES:]
    floor = min(how.threshold, max(0.02, float(np.ceil(ranked[0] * 100)) / 100))
    found, box_numbers = candidates(boxes, scores, confidence, lowest := replace(how, threshold=floor))
    course = list(islice(steps(found, lowest), max(MOST_STEPS, how.limit)))
    winners = np.array([step.winner for step in course], int)
    kept = Scored(found.boxes[winners], np.array([step.score for step in course], np.float32), found.labels[winners])
    final = vote(kept, boxes, scores, how).boxes

    # With very many classes, only those that score best in this picture fit on the page.
    best = np.argsort(-scores.max(0), kind="stable")[: max(5, MOST_PROBABILITIES // len(probabilities))]
    shown, numbers = np.sort(best), 5 * spec.boxes
    cells = grid.reshape(-1, spec.depth)
    return {
        "picture": data_address(picture.image, 1000),
        "width": picture.width,
        "height": picture.height,
        "side": spec.grid,
        "slots": spec.boxes,
        "names": spec.names,
        "colours": [f"rgb{class_colour(label)}" for label in range(len(spec.names))],
        "shown": shown.tolist(),
        "roots": spec.roots and spec.output != "sigmoid-all",
        "linear": spec.output == "linear",
        "raw": rounded(np.concatenate([cells[:, :numbers], cells[:, numbers + shown]], 1), 3),
        "probabilities": rounded(probabilities[:, shown], 3),
        "bestClass": probabilities.argmax(1).tolist(),
        "boxes": rounded(boxes),
        "confidence": rounded(confidence, 3),
        "selection": vars(how) | {"floor": floor},
        "candidates": [
            {"box": box, "label": label, "score": score, "probability": probability}
            for box, label, score, probability in zip(
                box_numbers.tolist(),
                found.labels.tolist(),
                rounded(found.scores, 6),
                rounded(probabilities[box_numbers // spec.boxes, found.labels], 3),
                strict=True,
            )
        ],
        "steps": [
            {
                "winner": step.winner,
                "score": round(step.score, 6),
                "final": rounded(box, 6),
                "rivals": list(
                    zip(step.rivals.tolist(), rounded(step.overlaps, 3), rounded(step.remaining, 6), strict=True)
                ),
            }
            for step, box in zip(course, final, strict=True)
        ],
    }


def explanation_page(picture_name: str, model_name: str, spec: ModelSpec, data: dict[str, Any]) -> str:
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")  # so that no name can end the script
    return page(
        f"How YOLO sees {PurePath(picture_name).name}",
        f"One pass of {model_name} gives a {spec.grid}×{spec.grid}×{spec.depth} grid: in each cell, "
        f"{spec.boxes} × 5 box numbers and {len(spec.names)} class probabilities.",
        asset("explain.html"),
        tag("script", Html(text), type="application/json", id="data"),
        tag("script", asset("explain.js")),
        head=[tag("style", asset("explain.css"))],
    )
