"""`yolov1 explain`."""

from pathlib import Path
from typing import Literal

from yolov1.core.files import unused
from yolov1.core.spec import EngineName


def command(
    image: Path,
    /,
    *,
    model: str | None = None,
    labels: Path | None = None,
    out: Path | None = None,
    threshold: float | None = None,
    nms: Literal["hard", "linear", "gaussian", "none"] | None = None,
    nms_iou: float | None = None,
    engine: EngineName = "auto",
    device: str = "auto",
) -> None:
    """Show how a model sees one image, on a page to explore.

    Parameters
    ----------
    image
        An image file.
    model
        A shipped model's name, a run's folder or a model file. Default: classic.
    labels
        The image's VOC or YOLO label file, or a dataset that holds it. This adds the target and the loss.
    out
        The HTML file to write. Default: runs/explain/IMAGE.html.
    threshold
        The score threshold at which the page's slider starts.
    nms
        The form of NMS to step through. Default: the model's.
    nms_iou
        The IoU above which two boxes are duplicates.
    engine
        What runs the network. The default is the one that detect uses.
    device
        cpu, cuda, cuda:1 or mps.
    """
    from yolov1.explainer.explain import PAPER_GRID_MODEL, explain

    model = model or PAPER_GRID_MODEL
    explanation = explain(
        image, model, labels=labels, threshold=threshold, nms=nms, nms_iou=nms_iou, engine=engine, device=device
    )
    if out is None or out.is_dir():
        out = unused((out or Path("runs/explain")) / f"{image.stem}.html")
    explanation.save(out)
    print(f"Saved {out}; open it in a browser.")
