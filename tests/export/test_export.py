import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from support import CAT, FIXTURES, ROOT

from yolov1 import Detector, Yolov1Error, export_model, load_model
from yolov1.export import exporter, final_boxes
from yolov1.export.verify import verify, verify_final_boxes
from yolov1.inference.loading import load_engine


def test_the_graph_with_nms_gives_detects_boxes_in_standard_operators(cli):
    assert "Matches torch" in cli("export", "small", "--nms", "--out", "out").out
    model = onnx.load("out/model.onnx")
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""}
    session, detector = onnxruntime.InferenceSession("out/model.onnx"), Detector("out/model.onnx")
    with Image.open(CAT) as cat:
        for size in ((1200, 500), (300, 420)):
            batch = np.stack([np.zeros((*size[::-1], 3), np.uint8), np.asarray(cat.resize(size))])
            [rows], found = session.run(["detections"], {"pictures": batch}), detector(batch[1])
            assert rows[:, 5:].tolist() == [[found.labels[0], 1]]
            assert rows[:, :4] == pytest.approx(found.boxes, abs=1) and rows[:, 4] == pytest.approx(
                found.scores, abs=0.001
            )
    assert Detector("out/model.onnx", engine="openvino")(CAT).names == ["cat"]
    example = subprocess.run(
        [sys.executable, ROOT / "examples/onnx_alone.py", "out/model.onnx", CAT], capture_output=True, check=True
    )
    assert example.stdout.startswith(b"cat 0.")


@pytest.mark.parametrize("kept", [None, 1000])
def test_a_graph_that_is_left_beside_other_weights_or_is_damaged_is_not_reused(trained, kept):
    shutil.copytree(trained, "run")
    Path("run/model.onnx").write_bytes(Path("run/model.onnx").read_bytes()[:kept])
    shutil.copy(FIXTURES / "format1.safetensors", "run/model.safetensors")
    spec = Detector(export_model("run", threshold=0.7)).spec
    assert spec.names == load_model("run").spec.names != Detector(trained).spec.names
    assert spec.selection.threshold == 0.7


def test_an_openvino_export_detects(cli, detector):
    path = export_model("small", format="openvino")
    assert path == Path("runs/export/model.xml")
    assert Detector(path.parent)(CAT).boxes == pytest.approx(detector(CAT).boxes, abs=1)


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_int8_is_measured_and_runs(cli, trained, shapes, format):
    result = cli("export", trained.folder, "--int8", shapes, "--format", format, "--max-loss", 5, "--out", "out")
    assert "float32" in result.out and "int8" in result.out
    assert (
        sum(path.stat().st_size for path in Path("out").iterdir())
        < 0.7 * (trained.folder / "model.onnx").stat().st_size
    )
    assert cli("eval", shapes, "--model", "out", "--json").json[0]["map_voc12"] > 0.9


def test_an_int8_model_that_loses_too_much_is_not_kept(trained, shapes, monkeypatch):
    def ruined(model, *_):
        weight = next(tensor for tensor in model.graph.initializer if tensor.name.endswith("out.weight"))
        weight.raw_data = bytes(len(weight.raw_data))
        return model

    monkeypatch.setattr(exporter, "quantise", ruined)
    with pytest.raises(Yolov1Error, match=r"int8 loses .* not kept"):
        export_model(trained, int8=shapes, out="out")
    assert not Path("out").exists()


def test_the_check_of_a_graph_with_nms_allows_for_rounding_and_fails_a_wrong_resize(monkeypatch):
    model, graph = load_model("small"), onnx.load(ROOT / "src/yolov1/weights/small.onnx")
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (900, 300, 3), np.uint8))
    with Image.open(CAT) as cat:
        monkeypatch.setattr("yolov1.export.verify.probes", lambda: [noise, cat.resize((300, 900))])
        verify_final_boxes(graph, model)
        monkeypatch.setattr(final_boxes, "_RESIZE", final_boxes._RESIZE.replace("linear", "cubic"))
        with pytest.raises(Yolov1Error, match="resize is off"):
            verify_final_boxes(graph, model)


def test_the_self_check_notices_a_difference():
    model = load_model("small")
    model.network.out.bias.data[0] += 0.1
    with pytest.raises(Yolov1Error, match="differs from its source"):
        verify(model, load_engine("small", "onnx"))


def test_no_export_holds_this_machines_paths(trained):
    assert b"site-packages" not in (trained.folder / "model.onnx").read_bytes()
