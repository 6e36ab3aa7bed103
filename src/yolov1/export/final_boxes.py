"""An ONNX graph that goes all the way: images of any size in, final boxes out, in standard operators."""

from dataclasses import replace

import onnx
from onnx import compose, parser

from yolov1.core.selection import Selection
from yolov1.core.spec import ModelSpec
from yolov1.export.onnx import INPUT, set_spec

_RESIZE = """
resize (uint8[batch, height, width, 3] pictures) => (uint8[batch, {size}, {size}, 3] stretched, float[4] extent)
<int64[3] side = {{3, {size}, {size}}}, int64[4] width_height = {{2, 1, 2, 1}}>
{{
    planes = Transpose <perm = [0, 3, 1, 2]> (pictures)
    count = Shape <end = 1> (pictures)
    target = Concat <axis = 0> (count, side)
    resized = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (planes, , , target)
    stretched = Transpose <perm = [0, 2, 3, 1]> (resized)
    shape = Shape (pictures)
    sides = Gather (shape, width_height)
    extent = Cast <to = 1> (sides)
}}
"""
_NMS = """
nms (float[batch, K, 4] boxes, float[batch, K, C] scores, float[4] extent) => (float[found, 7] detections)
<int64[1] limit = {{{limit}}}, float[1] overlap = {{{iou:f}}}, float[1] threshold = {{{threshold:.9f}}},
 int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[2] image_box = {{0, 2}}>
{{
    by_class = Transpose <perm = [0, 2, 1]> (scores)
    kept = NonMaxSuppression (boxes, by_class, limit, overlap, threshold)
    kept_scores = GatherND (by_class, kept)
    kept_places = Gather <axis = 1> (kept, image_box)
    kept_boxes = GatherND (boxes, kept_places)
    in_pixels = Mul (kept_boxes, extent)
    numbers = Cast <to = 1> (kept)
    image = Gather <axis = 1> (numbers, zero)
    label = Gather <axis = 1> (numbers, one)
    score = Unsqueeze (kept_scores, one)
    detections = Concat <axis = 1> (in_pixels, score, label, image)
}}
"""
STRETCHED = "resize.stretched"  # the network's input, inside the whole graph


def with_final_boxes(network: onnx.ModelProto, spec: ModelSpec) -> onnx.ModelProto:
    """Add a first output, `detections`: rows of x1, y1, x2, y2 in pixels, score, class, and the image's number.

    ONNX has only hard NMS, so the copy's spec says so, and `detect` gives the same boxes as the graph.
    """
    how = hard_selection(spec)
    resize, nms = (parser.parse_graph(text.format(size=spec.size, **vars(how))) for text in (_RESIZE, _NMS))
    resize = compose.add_prefix_graph(resize, "resize.", rename_inputs=False)
    nms = compose.add_prefix_graph(nms, "nms.", rename_outputs=False)
    graph = compose.merge_graphs(resize, network.graph, [(STRETCHED, INPUT)])
    links = [("boxes", "nms.boxes"), ("scores", "nms.scores"), ("resize.extent", "nms.extent")]
    graph = compose.merge_graphs(graph, nms, links)
    del graph.output[:]
    graph.output.extend([*nms.output, *network.graph.output])

    whole = onnx.ModelProto()
    whole.CopyFrom(network)
    whole.graph.CopyFrom(graph)
    set_spec(whole, replace(spec, selection=how))
    return whole


def hard_selection(spec: ModelSpec) -> Selection:
    how = spec.selection
    iou = how.iou if how.nms == "hard" else 0.45
    return replace(how, rule="all", nms="hard", vote=1, iou=iou, cross_class_iou=1, agnostic_nms=False)
