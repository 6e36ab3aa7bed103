"""A ReLU network as a graph that computes in eight bits from its first layer to its last but one.

The graph has the standard quantise-dequantise (QDQ) form, which runtimes turn into integer kernels. Only attention,
the last layer and the decoding of boxes stay in floating point.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper, parser

from yolov1.core.spec import ModelSpec
from yolov1.export.onnx import INPUT, OPSET
from yolov1.export.rounding import round_weights
from yolov1.nn.model import GREY, INPUTS

PATCHES = 2048  # of each convolution's input, over all calibration images
_ACTIVATIONS = ("Relu", "Clip")  # the range of the 8-bit levels does their work
_ON_MAPS = (*_ACTIVATIONS, "Add", "Mul", "GlobalAveragePool", "Resize")
_STEM = """
<ir_version: 10, opset_import: ["" : {opset}]>
stem (uint8[N, S, S, 3] {input}) => (float[N, C, H, W] stem_output)
<int64[4] stem_fours = {{0, {size}, {quarter}, 12}}, int64[4] stem_shape = {{0, {half}, {half}, {width}}},
 float stem_scale = {{{scale:.12f}}}, uint8 stem_grey = {{{grey}}}>
{{
    stem_grouped = Reshape ({input}, stem_fours)
    stem_planes = Transpose <perm = [0, 3, 1, 2]> (stem_grouped)
    stem_input = DequantizeLinear (stem_planes, stem_scale, stem_grey)
    stem_sums = Conv <strides = [2, 1], pads = [1, 1, 1, 0]> (stem_input, stem_weight, stem_bias)
    stem_pairs = Relu (stem_sums)
    stem_rows = Transpose <perm = [0, 2, 3, 1]> (stem_pairs)
    stem_map = Reshape (stem_rows, stem_shape)
    stem_output = Transpose <perm = [0, 3, 1, 2]> (stem_map)
}}
"""
_REGROUPED = ("stem_rows", "stem_map", "stem_output")
_INPUT_SCALE = 1 / (255 * INPUTS["grey"][1][0])


def is_built_for_int8(spec: ModelSpec) -> bool:
    return bool(spec.stages) and spec.activation == "relu" and spec.input == "grey"


def to_integers(model: onnx.ModelProto, spec: ModelSpec, images: Sequence[np.ndarray]) -> None:
    """Rewrite a graph whose batch norms are folded, calibrating it on (size, size, 3) images."""
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = _with_grouped_stem(list(graph.node), constants, spec)
    _replace_nodes(graph, nodes, constants)

    convolutions = [node for node in nodes if node.op_type == "Conv"][:-1]
    maps: set[str] = set()
    for node in nodes[: nodes.index(convolutions[-1]) + 2]:  # as far as the residual sum after the last of them
        if (
            node.op_type == "Conv"
            or (node.op_type in _ON_MAPS and node.input[0] in maps)
            or node.output[0] in _REGROUPED
        ):
            maps.add(node.output[0])
    maps |= {node.input[0] for node in convolutions[1:]}  # attention's result becomes integers again
    maps -= {node.input[0] for node in nodes if node.op_type in _ACTIVATIONS}
    ranges, patches = _observe(model, sorted(maps), convolutions, constants, images)

    rewritten, scales = [], {"stem_input": _INPUT_SCALE}

    def constant(name: str, values: np.ndarray) -> str:
        constants[name] = values
        return name

    def dequantised(name: str, levels: np.ndarray, scale: np.ndarray) -> str:
        parts = [constant(f"{name}.levels", levels), constant(f"{name}.scale", scale.astype(np.float32))]
        parts.append(constant(f"{name}.zero", np.zeros(len(levels), levels.dtype)))
        rewritten.append(helper.make_node("DequantizeLinear", parts, [name], axis=0))
        return name

    for node in nodes:
        name = node.output[0]
        if name in patches:
            weight, bias, input_scale = constants[node.input[1]], constants[node.input[2]], scales[node.input[0]]
            least = np.abs(bias) / (input_scale * 2**23) + 1e-12  # so that the bias fits its 32 bits with room to spare
            levels, scale, bias = round_weights(weight, bias, patches[name], least)
            bias_scale = scale * np.float32(input_scale)
            node.input[1] = dequantised(f"{name}.weight", levels, scale)
            node.input[2] = dequantised(f"{name}.bias", (bias / bias_scale).round().astype(np.int32), bias_scale)
        rewritten.append(node)
        if name in maps:
            low, high = ranges[name]
            scales[name] = max(high - low, 1e-6) / 255
            grid = [constant(f"{name}.scale", np.array(scales[name], np.float32))]
            grid.append(constant(f"{name}.zero", np.array(round(-low / scales[name]), np.uint8)))
            node.output[0] = f"{name}.float"
            source = rewritten.pop().input[0] if node.op_type in _ACTIVATIONS else node.output[0]
            rewritten.append(helper.make_node("QuantizeLinear", [source, *grid], [f"{name}.levels"]))
            rewritten.append(helper.make_node("DequantizeLinear", [f"{name}.levels", *grid], [name]))
    _replace_nodes(graph, rewritten, constants)


def _with_grouped_stem(
    nodes: list[onnx.NodeProto], constants: dict[str, np.ndarray], spec: ModelSpec
) -> list[onnx.NodeProto]:
    """Replace the normalisation and the first convolution, which is 3×3 with stride 2.

    The pixels are already 8-bit levels, with the zero point GREY. ONNX Runtime is slow on three input channels, so
    four neighbouring pixels are read as one of twelve channels, and two neighbouring outputs are computed together.
    Both regroupings leave the memory as it is.
    """
    first, second = [node for node in nodes if node.op_type == "Conv"][:2]
    weight, bias = (constants[name] for name in first.input[1:])
    # Of the eight pixels under the new kernel, the first output reads numbers 3 to 5, and the second 5 to 7.
    wide = np.concatenate([np.pad(weight, [(0, 0)] * 3 + [margins]) for margins in ((3, 2), (5, 0))])
    constants["stem_weight"] = wide.reshape(-1, 3, 3, 2, 4).transpose(0, 4, 1, 2, 3).reshape(-1, 12, 3, 2)
    constants["stem_bias"] = np.tile(bias, 2)
    sides = {"size": spec.size, "half": spec.size // 2, "quarter": spec.size // 4, "width": len(weight)}
    stem = parser.parse_model(_STEM.format(opset=OPSET, input=INPUT, scale=_INPUT_SCALE, grey=GREY, **sides)).graph
    constants |= {tensor.name: numpy_helper.to_array(tensor) for tensor in stem.initializer}
    second.input[0] = "stem_output"
    return [*stem.node, *nodes]


def _replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto], constants: dict[str, np.ndarray]) -> None:
    """Give a graph those of the nodes and constants that its outputs need. The others leave `nodes` too."""
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    nodes[:] = reversed(kept)
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items() if name in needed]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors))


def _observe(
    model: onnx.ModelProto,
    maps: list[str],
    convolutions: list[onnx.NodeProto],
    constants: dict[str, np.ndarray],
    images: Sequence[np.ndarray],
) -> tuple[dict[str, tuple[float, float]], dict[str, np.ndarray]]:
    """Each map's range, which includes 0, and for each convolution's output a sample of the patches that it reads."""
    probe, names = onnx.ModelProto(), [*maps, "stem_input"]
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(probe.SerializeToString(), providers=["CPUExecutionProvider"])
    extremes, patches, random = defaultdict(list), defaultdict(list), np.random.default_rng(0)
    for image in images:
        values = dict(zip(names, session.run(names, {INPUT: image[None]}), strict=True))
        for name in maps:
            extremes[name].append((max(-values[name].min(), 0), max(values[name].max(), 0)))
        for node in convolutions:
            x, kernel = values[node.input[0]][0], constants[node.input[1]].shape[2:]
            if min(x.shape[1:]) < max(kernel):
                x = np.pad(x, [(0, 0), *((side // 2, side // 2) for side in kernel)])
            windows = sliding_window_view(x, kernel, (1, 2))
            count = min(PATCHES // len(images), windows.shape[1] * windows.shape[2])
            rows, columns = (random.integers(side, size=count) for side in windows.shape[1:3])
            patches[node.output[0]].append(windows[:, rows, columns].swapaxes(0, 1))
    # A tenth of the images may exceed a range, which keeps one odd image from making every level coarser.
    limits = {name: np.quantile(pairs, 0.9, 0).tolist() for name, pairs in extremes.items()}
    ranges = {name: (-below, above) for name, (below, above) in limits.items()}
    return ranges, {name: np.concatenate(parts) for name, parts in patches.items()}
