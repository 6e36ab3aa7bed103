"""`explain`: a page that follows one image through a model. Python computes the numbers, and the page draws them."""

import os
from dataclasses import dataclass, field
from html import escape
from pathlib import Path, PurePath

from yolov1.core.catalogue import ShippedName
from yolov1.core.errors import Yolov1Error, optional_imports, require
from yolov1.core.files import AnyPath, write_text
from yolov1.core.layers import COLUMNS, totals
from yolov1.core.selection import Suppression
from yolov1.core.spec import EngineName
from yolov1.explainer.layers import model_layers
from yolov1.explainer.stages import grid_data, nms_data
from yolov1.inference.detector import Detector
from yolov1.media.images import Source, name_of, read_image
from yolov1.reports.html import data_url, render

PAPER_GRID_MODEL = ShippedName("classic")


@dataclass(frozen=True)
class Explanation:
    """A page that works offline. In a notebook it shows itself."""

    html: str = field(repr=False)

    def save(self, path: AnyPath) -> None:
        require(Path(path).suffix.lower() in (".html", ".htm"), f"{path} must end in .html")
        write_text(Path(path), self.html)

    def _repr_html_(self) -> str:
        style = "width:100%;height:820px;border:0"
        return f'<div><iframe srcdoc="{escape(self.html)}" sandbox="allow-scripts" style="{style}"></iframe></div>'


def explain(
    image: Source,
    model: AnyPath = PAPER_GRID_MODEL,
    *,
    labels: AnyPath | None = None,
    threshold: float | None = None,
    nms: Suppression | None = None,
    nms_iou: float | None = None,
    engine: EngineName = "auto",
    device: str = "auto",
) -> Explanation:
    """Explain an image. `labels` is its VOC or YOLO label file, or a dataset, and needs the train extra."""
    detector = Detector(model, threshold=threshold, nms=nms, nms_iou=nms_iou, engine=engine, device=device)
    spec, selection = detector.spec, detector.selection
    require(selection.nms != "fusion", "fused boxes change with the threshold, so the page cannot step through them")
    read = read_image(image, spec.size)
    outputs = detector.engine.run(read.stretched(spec.size)[None])
    data = {"width": read.width, "height": read.height} | grid_data(spec, outputs) | nms_data(spec, selection, outputs)
    if labels is not None:
        from yolov1.explainer.labels import read_labels

        require(isinstance(image, str | os.PathLike), "labels need the image as a file")
        sample = read_labels(Path(name_of(image)), Path(labels), spec.names)
        with optional_imports():
            from yolov1.explainer.loss import loss_data
        data["loss"] = loss_data(spec, outputs.grid, sample, model)
    try:
        layers, no_layers = model_layers(model), ""
    except Yolov1Error as error:  # An older ONNX file has no table of layers, and torch may not be installed.
        layers, no_layers = [], str(error)
    page = render(
        "explain.html",
        title=f"How YOLO sees {PurePath(name_of(image)).name}",
        model=Path(model).name,
        spec=spec,
        engine=detector.engine.name,
        image=data_url(read.image, 1000),
        columns=COLUMNS,
        layers=layers and [*layers, totals(layers)],
        no_layers=no_layers,
        data=data,
    )
    return Explanation(page)
