"""`explain`: one picture's way through a model, as a page. It joins the detector, the report and the paper's loss."""

import os
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import msgspec
import numpy as np

from yolov1.core.errors import FileError, optional_imports, require
from yolov1.core.files import AnyPath, write_text
from yolov1.core.names import class_numbers
from yolov1.core.spec import Suppression
from yolov1.datasets.single import sample_of
from yolov1.inference.detector import Detector
from yolov1.media.pictures import Source, name_of, read_picture
from yolov1.reports.explanation import explanation_data, explanation_page


@dataclass(frozen=True)
class Explanation:
    """A page that works offline. In a notebook it shows itself."""

    html: str = field(repr=False)

    def save(self, path: AnyPath) -> None:
        require(Path(path).suffix.lower() in (".html", ".htm"), f"{path} must end in .html")
        write_text(Path(path), self.html)

    def _repr_html_(self) -> str:
        frame = (
            f'<iframe srcdoc="{escape(self.html)}" sandbox="allow-scripts" style="width:100%;height:820px;border:0">'
        )
        return f"<div>{frame}</iframe></div>"


def explain(
    picture: Source,
    model: AnyPath = "classic",
    *,
    labels: AnyPath | None = None,
    threshold: float | None = None,
    nms: Suppression | None = None,
    nms_iou: float | None = None,
) -> Explanation:
    """Explain a picture. `labels` is its VOC or YOLO label file, or a dataset; it needs the train extra."""
    require(nms != "fusion", "fused boxes change with the threshold, so the page cannot step through them")
    detector = Detector(model, threshold=threshold, nms=nms, nms_iou=nms_iou, engine="onnx")
    spec, read = detector.spec, read_picture(picture, detector.spec.size)
    outputs = detector.engine.run(read.stretched(spec.size)[None])
    data = explanation_data(read, spec, detector.selection, outputs)
    if labels is not None:
        require(isinstance(picture, str | os.PathLike), "labels need the picture as a file")
        sample, names = sample_of(Path(name_of(picture)), Path(labels), spec.names)
        boxes, classes = sample.objects()
        numbers = class_numbers(names, spec.names)[classes]
        if (numbers < 0).any():
            stranger = names[classes[np.argmin(numbers)]]
            raise FileError(labels, f"has {stranger}, which is not a class of {os.fspath(model)}")
        with optional_imports():
            from yolov1.nn.lesson import lesson
        try:
            data["lesson"] = lesson(spec, outputs.grid, boxes, numbers)
        except msgspec.ValidationError as error:
            raise FileError(model, f"has damaged loss weights in its yolov1 entry: {error}") from None
    return Explanation(explanation_page(name_of(picture), Path(model).name, spec, data))
