"""`yolov1 import-darknet`."""

from pathlib import Path

from yolov1.core.files import read_lines, results_folder


def command(cfg: Path, weights: Path, /, *, names: Path | None = None, out: Path | None = None) -> None:
    """Turn Darknet's files into a model.

    Parameters
    ----------
    cfg
        The network's .cfg file.
    weights
        A detector's .weights file, or one of pretrained convolutions.
    names
        A file with one class name on each line. Default: VOC's, for 20 classes.
    out
        The model's folder. Default: runs/darknet.
    """
    from yolov1.export.onnx import export_onnx
    from yolov1.nn.darknet import import_darknet
    from yolov1.nn.modelfile import load_model, save_weights

    spec, tensors = import_darknet(cfg, weights, [name for _, name in read_lines(names)] if names else None)
    folder = results_folder(out, "darknet")
    save_weights(folder / "model.safetensors", spec, tensors)
    del tensors
    if spec.task == "pretrain":
        print(f"Saved {folder}: pretrained convolutions, not yet a detector.\nNext: yolov1 train DATA --init {folder}")
        return
    export_onnx(load_model(folder), folder / "model.onnx")
    print(f"Saved {folder}: a {spec.grid}x{spec.grid}x{spec.depth} detector.")
    print(f"Try it: yolov1 detect IMAGE --model {folder}")
