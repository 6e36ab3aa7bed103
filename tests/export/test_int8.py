import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import ASTRONAUT, CAT

from yolov1 import Detector, load_dataset, load_model, train
from yolov1.core.locate import model_file
from yolov1.export import deployment
from yolov1.export.rounding import round_weights

NANO = model_file("nano", ".onnx")


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.booleans())
def test_rounding_beats_the_nearest_level_on_correlated_inputs(seed, depthwise):
    random = np.random.default_rng(seed)
    weight, bias = random.normal(size=(8, 1 if depthwise else 8, 3, 3)), random.normal(size=8)
    patches = 1 + random.normal(size=(500, 8, 1, 1)) + 0.3 * random.normal(size=(500, 8, 3, 3))
    levels, scales, new_bias = round_weights(weight, bias, patches, np.zeros(8))

    def outputs(weight, bias):
        return torch.conv2d(*map(torch.tensor, (patches, weight, bias)), groups=8 if depthwise else 1)

    step, exact = scales.astype(float)[:, None, None, None], outputs(weight, bias)
    ours, nearest = outputs(levels * step, new_bias) - exact, outputs((weight / step).round() * step, bias) - exact
    assert np.abs(levels).max() <= 64 and ours.mean(0).abs().max() < 1e-6
    assert ours.square().mean() < nearest.square().mean()


def test_every_convolution_but_the_last_runs_in_integers():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "optimised.onnx"
    onnxruntime.InferenceSession(NANO, options)
    kinds = [node.op_type for node in onnx.load("optimised.onnx").graph.node]
    convolutions = sum(isinstance(module, torch.nn.Conv2d) for module in load_model("nano").modules())
    assert (kinds.count("QLinearConv"), kinds.count("Conv")) == (convolutions - 1, 1)
    assert {node.domain for node in onnx.load(NANO).graph.node} == {""}


@pytest.mark.parametrize("engine", ["onnx", "openvino"])
def test_the_int8_graph_finds_what_torch_finds(engine):
    for image in (CAT, ASTRONAUT):
        exact, integer = Detector("nano", engine="torch")(image), Detector("nano", engine=engine)(image)
        assert integer.names == exact.names != [] and integer.scores == pytest.approx(exact.scores, abs=0.03)
        assert integer.boxes == pytest.approx(exact.boxes, abs=0.03 * exact.width)


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind, which shows a program AVX2 and no VNNI")
def test_a_processor_without_vnni_gives_the_same_grid():
    pixels = np.array(Image.open(CAT).resize((448, 448)))[None]
    pixels[:, :64], pixels[:, 64:128] = 255, 0  # the extremes, which are what saturates
    np.save("pixels.npy", pixels)
    script = f"""
import numpy, onnxruntime
assert not numpy._core._multiarray_umath.__cpu_features__["AVX512F"]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
[grid] = onnxruntime.InferenceSession({str(NANO)!r}, options).run(["scores"], {{"pictures": numpy.load("pixels.npy")}})
numpy.save("scores.npy", grid)
"""
    subprocess.run(["valgrind", "-q", "--tool=none", sys.executable, "-c", script], check=True)
    [expected] = onnxruntime.InferenceSession(NANO).run(["scores"], {"pictures": pixels})
    assert expected.max() > 0.5 and np.abs(np.load("scores.npy") - expected).max() < 0.02


def test_a_run_ends_in_int8_only_if_that_agrees_with_its_float_model(shapes, monkeypatch):
    run = train(shapes, preset="nano", size=128, epochs=100, quiet=True)
    assert Detector(run).spec.provenance["precision"] == "int8"
    assert sorted(Detector(run)(shapes / "images/0.png").names) == ["disc", "square"]

    samples, said = load_dataset(shapes).splits["train"], []
    Image.new("RGB", (160, 120), (114, 114, 114)).save("grey.png")
    deployment.export_for_detection(run.folder, [replace(samples[0], path=Path("grey.png"))], samples, said.append)
    assert "precision" not in Detector(run).spec.provenance and "float32" in said[0]
