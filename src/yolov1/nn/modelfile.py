"""Model files: safetensors with the spec as one JSON entry. Nothing is unpickled."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from yolov1.core.catalogue import DEFAULT_MODEL
from yolov1.core.errors import FileError, OptionError, require
from yolov1.core.files import AnyPath, replacing
from yolov1.core.locate import PACKAGE, model_file
from yolov1.core.spec import MAX_SIZE, METADATA_KEY, ModelSpec
from yolov1.nn.model import Model
from yolov1.nn.transfer import new_model, transfer_weights


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    """Write a safetensors file in one step."""
    with replacing(path) as temporary:
        try:
            save_file({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, temporary, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        # The default maps the file for as long as a tensor lives, and Windows cannot replace a mapped file.
        with safe_open(path, "pt", backend="pread") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise FileError(path, f"is damaged or not a safetensors file: {error}") from None


def _shipped_graphs_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A float model is in the wheel only once, as a graph that has every tensor under its name in torch."""
    import onnx

    proto = onnx.load(path)
    tensors = {
        tensor.name.removeprefix("network.").removesuffix(".half"): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in proto.graph.initializer
        if tensor.name.startswith("network.")
    }
    return tensors, {entry.key: entry.value for entry in proto.metadata_props}


def read_weights(source: AnyPath) -> tuple[ModelSpec, dict[str, Tensor], Path]:
    """The spec and float32 tensors of a shipped model, a run's folder or a file, and the file that held them."""
    path = model_file(source, ".safetensors")
    if path.suffix.lower() == ".safetensors":
        tensors, metadata = read_tensors(path)
    elif path.is_relative_to(PACKAGE):
        tensors, metadata = _shipped_graphs_tensors(path)
    else:
        raise FileError(path, "is an exported graph, which torch cannot load; give the model's .safetensors file")
    spec = ModelSpec.from_json(metadata.get(METADATA_KEY), path)
    tensors = {name: t.float() if t.is_floating_point() else t for name, t in tensors.items()}
    if not all(t.sum().isfinite() for t in tensors.values()):
        raise FileError(path, "is damaged: some weights are not finite numbers")
    return spec, tensors, path


def save_weights(path: Path, spec: ModelSpec, tensors: Mapping[str, Tensor]) -> None:
    write_tensors(path, tensors, {METADATA_KEY: spec.to_json()})


def save_model(model: Model, path: AnyPath) -> None:
    save_weights(Path(path), model.spec, model.network.state_dict())


def load_model(source: AnyPath = DEFAULT_MODEL, size: int | None = None) -> Model:
    """A shipped model by name, a run's folder or a .safetensors file, as a torch module in evaluation mode.

    The module takes (N, size, size, 3) uint8 RGB from 0 to 255, where `size` is `model.spec.size`, and returns
    `Outputs`. Give `size` to run the model at another input size; it is rounded up to one that the network takes.
    """
    spec, tensors, path = read_weights(source)
    if spec.task == "pretrain":
        raise FileError(path, "holds pretrained layers, not a detector; give it to `yolov1 train --init`")
    try:
        with torch.device("meta") if spec.plain else nullcontext():  # spares drawing up to 1 GB of random weights
            model = Model(spec)
        model.network.load_state_dict(tensors, assign=True)
    except (RuntimeError, OptionError) as error:
        raise FileError(path, f"is damaged: its tensors do not fit its spec ({str(error)[:200]})") from None
    if size is None or size == spec.size:
        return model.eval()
    require(not spec.plain, f"{path} has dense layers, so it runs only at its own size of {spec.size}")
    require(64 <= size <= MAX_SIZE, f"size must be from 64 to {MAX_SIZE}")
    resized = new_model(replace(spec, size=size))
    transfer_weights(resized, spec, tensors)
    return resized.eval()
