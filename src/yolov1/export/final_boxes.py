"""An ONNX graph that goes all the way: pictures of any size in, final boxes out, in standard operators."""

from dataclasses import replace

import onnx
from onnx import parser

from yolov1.core.spec import ModelSpec, Selection
from yolov1.export.onnx import OPSET, set_spec

_AROUND = """
<ir_version: 10, opset_import: ["" : {opset}]>
around (uint8[batch, height, width, 3] pictures, float[batch, K, 4] boxes, float[batch, K, C] scores)
    => (float[found, 7] detections)
<int64[3] side = {{3, {size}, {size}}}, int64[1] limit = {{{limit}}}, float[1] overlap = {{{iou:f}}},
 float[1] threshold = {{{threshold:.9f}}}, int64[4] width_height = {{2, 1, 2, 1}}, int64[1] zero = {{0}},
 int64[1] one = {{1}}, int64[2] picture_box = {{0, 2}}>
{{
    planes = Transpose <perm = [0, 3, 1, 2]> (pictures)
    count = Shape <end = 1> (pictures)
    target = Concat <axis = 0> (count, side)
    resized = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (planes, , , target)
    stretched = Transpose <perm = [0, 2, 3, 1]> (resized)

    by_class = Transpose <perm = [0, 2, 1]> (scores)
    kept = NonMaxSuppression (boxes, by_class, limit, overlap, threshold)
    kept_scores = GatherND (by_class, kept)
    kept_places = Gather <axis = 1> (kept, picture_box)
    kept_boxes = GatherND (boxes, kept_places)
    shape = Shape (pictures)
    extent = Gather (shape, width_height)
    scale = Cast <to = 1> (extent)
    in_pixels = Mul (kept_boxes, scale)
    numbers = Cast <to = 1> (kept)
    picture = Gather <axis = 1> (numbers, zero)
    label = Gather <axis = 1> (numbers, one)
    score = Unsqueeze (kept_scores, one)
    detections = Concat <axis = 1> (in_pixels, score, label, picture)
}}
"""
STRETCHED = "around.stretched"  # the network's input, inside the whole graph
_RESIZING = 5  # the nodes that come before the network


def with_final_boxes(network: onnx.ModelProto, spec: ModelSpec) -> onnx.ModelProto:
    """Add a first output, `detections`: rows of x1, y1, x2, y2 in pixels, score, class, picture's number.

    ONNX has only hard NMS, so the copy's spec says so, and `detect` gives the same boxes as the graph.
    """
    how = hard_selection(spec)
    around = parser.parse_model(_AROUND.format(opset=OPSET, size=spec.size, **vars(how))).graph
    shared = {"", "pictures", "boxes", "scores", "detections"}
    for node in around.node:  # its names must not meet the network's
        for names in (node.input, node.output):
            names[:] = [name if name in shared else f"around.{name}" for name in names]
    for constant in around.initializer:
        constant.name = f"around.{constant.name}"

    whole = onnx.ModelProto()
    whole.CopyFrom(network)
    graph = whole.graph
    for node in graph.node:
        node.input[:] = [STRETCHED if name == "pictures" else name for name in node.input]
    for position, node in enumerate(around.node):
        graph.node.insert(position if position < _RESIZING else len(graph.node), node)
    graph.initializer.extend(around.initializer)
    graph.input[0].CopyFrom(around.input[0])
    graph.output.insert(0, around.output[0])
    set_spec(whole, replace(spec, selection=how))
    return whole


def hard_selection(spec: ModelSpec) -> Selection:
    how = spec.selection
    iou = how.iou if how.nms == "hard" else 0.45
    return replace(how, rule="all", nms="hard", vote=1, iou=iou, cross_class_iou=1, agnostic_nms=False)
