"""`yolov1 explain`."""

from pathlib import Path
from typing import Literal

from yolov1.core.files import unused


def command(
    picture: Path,
    /,
    *,
    model: str = "classic",
    labels: Path | None = None,
    out: Path | None = None,
    threshold: float | None = None,
    nms: Literal["hard", "linear", "gaussian", "none"] | None = None,
    nms_iou: float | None = None,
) -> None:
    """Show how a model sees one picture, on a page to explore.

    Parameters
    ----------
    picture
        Any picture.
    model
        classic, small, large, a run's folder or a model file.
    labels
        The picture's VOC or YOLO label file, or a dataset that holds it: adds the target and the loss.
    out
        The HTML file to write. Default: runs/explain/PICTURE.html.
    threshold
        Where the slider starts.
    nms
        The form of NMS to step through. Default: the model's.
    nms_iou
        The overlap above which boxes are duplicates.
    """
    from yolov1.explanation import explain

    explanation = explain(picture, model, labels=labels, threshold=threshold, nms=nms, nms_iou=nms_iou)
    if out is None or out.is_dir():
        out = unused((out or Path("runs/explain")) / f"{picture.stem}.html")
    explanation.save(out)
    print(f"Saved {out}; open it in a browser.")
