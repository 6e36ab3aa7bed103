"""A training run's page, which reloads itself until the run is done."""

import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from markupsafe import Markup

from yolov1.reports.charts import Chart, plot
from yolov1.reports.html import render

_SCORES = {
    "map_voc12": "all-point mAP",
    "map_voc07": "11-point mAP",
    "top1": "top-1 accuracy",
    "top5": "top-5 accuracy",
    "similarity": "similarity",
}


def training_page(
    title: str, recipe: Mapping[str, Any], history: Sequence[Mapping[str, float]], samples: Markup | None, running: bool
) -> str:
    """`history` holds the rows of metrics.csv. Its scores start with `train_` if no images are held out."""
    last = history[-1]
    epochs = last["epoch"] / last["progress"] if last["progress"] else 1
    scores = {f"{prefix}_{key}": name for prefix in ("val", "train") for key, name in _SCORES.items()}
    scored = next((row for row in reversed(history) if row.keys() & scores), {})

    def chart(columns: Mapping[str, str], factor: float = 1, y_max: float | None = None) -> Chart | None:
        series = {
            name: ([row["epoch"] for row in rows], [factor * row[key] for row in rows])
            for key, name in columns.items()
            if (rows := [row for row in history if key in row])
        }
        return plot(series, "epoch", x_max=epochs, y_max=y_max) if series else None

    # The page is written once for each row. A much longer silence than any so far means that the process has died.
    waits = [later - earlier for earlier, later in pairwise([0, *(row["seconds"] for row in history)])]
    expected_wait = max(*waits, last["seconds"] / max(100 * last["progress"], 1e-3) if last["progress"] else 0)
    return render(
        "training.html",
        title=title,
        recipe=recipe,
        last=last,
        running=running,
        written=time.time(),
        overdue_seconds=max(120, 4 * expected_wait),
        held_out=not any(key.startswith("train_") for key in scored.keys() & scores),
        scored=scored,
        scores={name: scored[key] for key, name in scores.items() if key in scored},
        loss_chart=chart({key: key.removeprefix("loss_") for key in last if key.startswith("loss_")}),
        score_chart=chart(scores, 100, 100),
        rate_chart=chart({"rate": "learning rate"}),
        samples=samples,
    )
