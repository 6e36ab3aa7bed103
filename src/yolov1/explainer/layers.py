"""The table of a model's layers: from its ONNX file if that holds one, and otherwise from torch."""

import os
from pathlib import Path

import msgspec

from yolov1.core.errors import FileError, optional_imports
from yolov1.core.files import AnyPath
from yolov1.core.layers import LAYERS_KEY, LayerSummary
from yolov1.core.locate import model_file
from yolov1.core.presets import PRESETS
from yolov1.core.spec import ModelSpec


def model_layers(model: AnyPath) -> list[LayerSummary]:
    """The layers of a preset, a shipped model, a run's folder or a model file."""
    name = os.fspath(model)
    try:
        path = model_file(model, ".onnx")
    except FileError:
        if name not in PRESETS or any(Path(name).glob("model.*")):
            raise
        return layers_of_spec(PRESETS[name])
    if stored := stored_layers(path):
        return stored
    with optional_imports():
        path = model_file(model, ".safetensors")
        if path.suffix.lower() != ".safetensors":
            from yolov1.inference.loading import load_engine

            return layers_of_spec(load_engine(path, device="cpu").spec)
        from yolov1.nn.modelfile import read_weights

        spec, tensors, _ = read_weights(path)
    layers = layers_of_spec(spec)
    if spec.task == "pretrain":  # The file holds only the first layers of the network.
        held = [number for number, layer in enumerate(layers) if f"{layer.name}.weight" in tensors]
        return layers[: max(held, default=len(layers)) + 1]
    return layers


def stored_layers(path: Path) -> list[LayerSummary] | None:
    """The table in an ONNX file. None if the file is of another kind, has no table or cannot be opened."""
    if path.suffix.lower() != ".onnx":
        return None
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        metadata = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).get_modelmeta()
        return msgspec.json.decode(metadata.custom_metadata_map[LAYERS_KEY], type=list[LayerSummary])
    except Exception:  # ONNX Runtime's errors share no base class. Loading the model reports a damaged file.
        return None


def layers_of_spec(spec: ModelSpec) -> list[LayerSummary]:
    """Build the network on torch's meta device, where it has shapes but no weights, and run it."""
    with optional_imports():
        import torch

        from yolov1.nn.model import Model
        from yolov1.nn.summary import summarise_layers
    with torch.device("meta"):
        network = Model(spec).network
    return summarise_layers(network, spec.size)
