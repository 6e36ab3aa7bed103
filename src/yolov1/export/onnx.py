"""A model as an ONNX file: uint8 images in; the grid, boxes and scores out."""

import logging
import warnings
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import ir, optimizer
from onnxscript.rewriter.pattern import RewriteRule

from yolov1.core.detections import Outputs
from yolov1.core.errors import Yolov1Error
from yolov1.core.files import replacing
from yolov1.core.layers import LAYERS_KEY
from yolov1.core.spec import METADATA_KEY, ModelSpec
from yolov1.nn.model import Model
from yolov1.nn.summary import summarise_layers

OPSET = 18
INPUT = "pictures"


def to_onnx(model: Model) -> onnx.ModelProto:
    """The graph of a model on the CPU, for any batch size, with its spec inside."""
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > 2_000_000_000:
        raise Yolov1Error("this model is past ONNX's limit of 2 GB; run it with --engine torch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            (torch.zeros(2, model.spec.size, model.spec.size, 3, dtype=torch.uint8),),
            input_names=[INPUT],
            output_names=Outputs._fields,
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
            optimize=False,  # it would fold batch norms into weights that float16 could then no longer hold
        )
    assert program is not None
    for _ in range(2):
        optimizer.fold_constants(program.model, onnx_shape_inference=True, should_fold=_should_fold)
        optimizer.remove_unused_nodes(program.model)
    # ONNX Runtime keeps its blocked memory layout through a pooling, but not through a mean.
    as_pooling = RewriteRule(lambda op, x: op.ReduceMean(x, [2, 3], keepdims=1), lambda op, x: op.GlobalAveragePool(x))
    as_pooling.apply_to_model(program.model)
    optimizer.remove_unused_nodes(program.model)

    proto = program.model_proto
    del proto.graph.value_info[:]
    for part in (proto.graph, *proto.graph.node, *proto.graph.input, *proto.graph.output, *proto.graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    _store_halves(proto.graph)
    set_spec(proto, model.spec)
    return proto


def _should_fold(node: ir.Node) -> bool | None:
    """Scaled weights are left for the runtime to compute, so that the graph holds every tensor of the model."""
    return False if node.op_type == "Div" and (node.inputs[0] or ir.Value()).is_initializer() else None


def set_spec(proto: onnx.ModelProto, spec: ModelSpec) -> None:
    """Store the spec, and the table of layers that `summary` and `explain` show without torch."""
    layers = {entry.key: entry.value for entry in proto.metadata_props}.get(LAYERS_KEY)
    if layers is None:
        with torch.device("meta"):
            layers = msgspec.json.encode(summarise_layers(Model(spec).network, spec.size)).decode()
    helper.set_model_props(proto, {METADATA_KEY: spec.to_json(), LAYERS_KEY: layers})


def _store_halves(graph: onnx.GraphProto) -> None:
    """Store as float16 the weights that lose nothing by it. Runtimes widen them when they load the file."""
    for tensor in graph.initializer:
        if tensor.data_type != onnx.TensorProto.FLOAT or not 256 <= np.prod(tensor.dims) <= 1 << 24:
            continue
        values, name = numpy_helper.to_array(tensor), tensor.name
        if np.abs(values).max() < 65504 and np.array_equal(halves := values.astype(np.float16), values):
            tensor.CopyFrom(numpy_helper.from_array(halves, f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def save_onnx(proto: onnx.ModelProto, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())


def export_onnx(model: Model, path: Path) -> None:
    save_onnx(to_onnx(model), path)
