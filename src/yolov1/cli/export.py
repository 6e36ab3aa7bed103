"""`yolov1 export`."""

from pathlib import Path
from typing import Literal


def command(
    model: str,
    /,
    *,
    format: Literal["onnx", "openvino"] = "onnx",
    out: Path | None = None,
    nms: bool = False,
    threshold: float | None = None,
    int8: Path | None = None,
    max_loss: float = 1.0,
) -> None:
    """Write a model as ONNX or OpenVINO files, and check them.

    Parameters
    ----------
    model
        A shipped model's name, a run's folder or a .safetensors file.
    out
        The folder for the files. Default: runs/export.
    nms
        Put the resize and NMS in the graph: a uint8 image of any size in, final boxes out.
    threshold
        Store this score threshold instead of the model's.
    int8
        Quantise, calibrating on this dataset and scoring on it before and after.
    max_loss
        Refuse an int8 model that loses more points of mAP than this.
    """
    from yolov1.export.exporter import export_model

    file = export_model(model, format=format, out=out, nms=nms, threshold=threshold, int8=int8, max_loss=max_loss)
    print(f"Saved {file}\nTry it: yolov1 detect IMAGE --model {file}")
