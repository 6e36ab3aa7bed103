"""A run's page, which reloads itself until the run is done."""

from collections.abc import Mapping, Sequence
from typing import Any

from yolov1.reports.charts import plot
from yolov1.reports.html import Html, card, cards, figures, page, table, tag

_SCORES = {
    "val_map_voc12": "all-point mAP",
    "val_map_voc07": "11-point mAP",
    "val_top1": "top-1",
    "val_top5": "top-5",
    "val_similarity": "similarity",
}


def training_page(
    title: str, recipe: Mapping[str, Any], history: Sequence[Mapping[str, float]], samples: Html | None, running: bool
) -> str:
    last = history[-1]
    epochs = last["epoch"] / last["progress"]

    def chart(columns: Mapping[str, str], y_max: float | None = None) -> Html:
        rows = {name: [(row["epoch"], row[key]) for row in history if key in row] for key, name in columns.items()}
        series = {name: ([x for x, _ in points], [y for _, y in points]) for name, points in rows.items() if points}
        return plot(series, "epoch", x_max=epochs, y_max=y_max) if series else tag("p", "Not yet.", class_="note")

    scores = {f"validation {name}": f"{row[key]:.3f}" for row in history for key, name in _SCORES.items() if key in row}
    headline = {
        "done": f"{last['progress']:.0%}",
        "minutes": f"{last['seconds'] / 60:.1f}",
        "loss": f"{last['loss']:.3f}",
    }
    return page(
        title,
        "Running: this page reloads every ten seconds."
        if running
        else "Finished."
        if last["progress"] >= 1
        else "Stopped; --resume goes on.",
        cards(
            card("", "", figures(headline | scores), wide=True),
            card(
                "Loss terms",
                "On augmented training pictures, each with its weight.",
                chart({key: key[5:] for key in last if key.startswith("loss_")}),
            ),
            card("Validation", "The averaged weights, on the validation pictures.", chart(_SCORES, 1)),
            card("Learning rate", "Before each layer's own factor.", chart({"rate": "rate"})),
            card(
                "Recipe",
                "As in recipe.json.",
                tag(
                    "div",
                    table([], [item for item in recipe.items() if item[1] is not None]),
                    class_="scroll",
                    style="max-height:290px",
                ),
            ),
            *(
                [card("Sample predictions", "Validation pictures, at the best threshold so far.", samples, wide=True)]
                if samples
                else []
            ),
        ),
        head=[tag("meta", http_equiv="refresh", content=10)] if running else [],
    )
