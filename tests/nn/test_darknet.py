"""Imported networks against a NumPy forward pass that reads Darknet's files in its own way."""

import struct

import numpy as np
import pytest
import torch
from support import CAT, write

from yolov1.core.errors import FileError
from yolov1.nn.darknet import import_darknet
from yolov1.nn.modelfile import load_model, save_weights

SIDE, BOXES, CLASSES = 2, 3, 2
OUT = ("connected", {"output": 68, "activation": "linear"})
NETWORKS = {
    "original": [
        ("crop", {"crop_width": 16, "crop_height": 16}),
        ("convolutional", {"filters": 4, "size": 7, "stride": 2, "pad": 1, "activation": "leaky"}),
        ("maxpool", {"size": 2, "stride": 2}),
        ("convolutional", {"filters": 5, "size": 3, "pad": 1, "activation": "leaky"}),
        ("connected", {"output": 9, "activation": "ramp"}),
        ("dropout", {"probability": 0.5}),
        OUT,
    ],
    "today": [
        ("convolutional", {"batch_normalize": 1, "filters": 4, "size": 3, "stride": 1, "activation": "leaky"}),
        ("maxpool", {"size": 2, "stride": 2}),
        ("maxpool", {"size": 2, "stride": 2}),
        ("local", {"filters": 3, "size": 3, "stride": 1, "pad": 1, "activation": "leaky"}),
        OUT,
    ],
    "wide local": [
        ("local", {"filters": 2, "size": 4, "stride": 2, "pad": 1, "activation": "leaky"}),
        ("local", {"filters": 2, "size": 5, "pad": 2, "activation": "leaky"}),
        ("local", {"filters": 2, "size": 3, "padding": 1, "activation": "leaky"}),
        OUT,
    ],
    "odd": [
        ("crop", {"crop_width": 13, "crop_height": 13, "noadjust": 1}),
        ("convolutional", {"filters": 3, "size": 1, "pad": 1, "activation": "relu"}),
        ("maxpool", {"size": 3, "stride": 2}),
        ("maxpool", {"size": 2, "stride": 1}),
        ("local", {"filters": 2, "size": 3, "stride": 2, "activation": "tanh"}),
        ("connected", {"batch_normalize": 1, "output": 68}),
    ],
}
ACTIVATIONS = {
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "ramp": lambda x: x * (x > 0) + 0.1 * x,
    "tanh": np.tanh,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
}


def darknet(sections, image, transposed):
    """Run a network, drawing each array as it is needed. Returns the output, and the arrays in the file's order."""
    chance, file, x = np.random.default_rng(0), [], image.transpose(2, 0, 1) / 255

    def read(*shape, low=-0.3):
        file.append(chance.uniform(low, 0.3, shape).astype("<f4"))
        return file[-1].astype(float)

    def normalised(x, count):
        scale, mean, variance = (read(count, 1, 1, low=low) for low in (-0.3, -0.3, 0))
        variance[0] = file[-1][0] = 1e-5  # where the two ways of dividing differ
        scale[0] = file[-3][0] = 2.0**-8
        return (x - mean) / (np.sqrt(variance) + 1e-6) * scale

    def windows(x, size, stride, before, after, fill):
        x = np.pad(x, ((0, 0), (before, after), (before, after)), constant_values=fill)
        return np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]

    for kind, options in sections:
        size, stride, count = (
            options.get("size", 1),
            options.get("stride", 1),
            options.get("filters") or options.get("output"),
        )
        if kind == "crop":
            start, length = (x.shape[1] - options["crop_width"]) // 2, options["crop_width"]
            x = x[:, start : start + length, start : start + length]
            x = x if options.get("noadjust") else 2 * x - 1
        elif kind == "maxpool":
            x = windows(x, size, stride, (size - 1) // 2, size // 2, -np.inf).max((3, 4))
        elif kind == "connected":
            bias = read(count, 1, 1)
            x = ((read(x.size, count).T if transposed else read(count, x.size)) @ x.ravel())[:, None, None]
            x = (normalised(x, count) if options.get("batch_normalize") else x) + bias
        elif count:
            pad = options.get("pad", 0) * (1 if kind == "local" else size // 2)
            patches = windows(x, size, stride, pad, pad, 0)
            if kind == "local":
                side = patches.shape[1]
                x = read(count, side, side) + np.einsum(
                    "yxocij,cyxij->oyx", read(side, side, count, len(x), size, size), patches
                )
            else:
                bias = read(count, 1, 1)
                weight = chance.uniform(-0.3, 0.3, (count, len(x), size, size)).astype("<f4")
                x = np.einsum("ocij,cyxij->oyx", weight, patches)
                x = (normalised(x, count) if options.get("batch_normalize") else x) + bias
                file.append(weight)
        x = ACTIVATIONS[options.get("activation", "logistic")](x) if count else x
    return x.ravel(), file


def files(sections, arrays, version=(0, 2), detection="sqrt=1"):
    text = "".join(
        f"[{kind}]\r\n" + "".join(f"{key} = {value}\r\n" for key, value in options.items())
        for kind, options in sections
    )
    last = f"[detection]\nside={SIDE}\nnum={BOXES}\nclasses={CLASSES}\n{detection}" if detection else ""
    header = struct.pack("<3i", *version, 0) + bytes(8 if version in ((0, 2), (1, 0)) else 4)
    return write("n.cfg", f"\ufeff# a comment\n[net]\nwidth=16\nheight=16\nchannels=3\n{text}{last}"), write(
        "n.weights", header + b"".join(a.tobytes() for a in arrays)
    )


IMAGE = np.random.default_rng(1).integers(0, 256, (16, 16, 3), np.uint8)


@pytest.mark.parametrize("version", [(0, 0), (0, 1), (0, 2), (1, 0), (1001, 0), (0, 1001)])
@pytest.mark.parametrize("name", NETWORKS)
def test_an_imported_network_computes_what_darknet_does(name, version, tmp_path):
    flat, arrays = darknet(NETWORKS[name], IMAGE, transposed=max(version) > 1000)
    roots = name != "odd"
    save_weights(
        tmp_path / "m.safetensors",
        *import_darknet(*files(NETWORKS[name], arrays, version, "sqrt=1" if roots else "softmax=1")),
    )
    with torch.no_grad():
        outputs = load_model("m.safetensors")(torch.tensor(IMAGE)[None])

    classes, confidence, boxes = np.split(flat, np.cumsum([SIDE**2 * CLASSES, SIDE**2 * BOXES]))
    classes, boxes = classes.reshape(-1, CLASSES), boxes.reshape(-1, 4)
    grid = outputs.grid.numpy().reshape(SIDE**2, -1)
    assert grid[:, 5 * BOXES :] == pytest.approx(classes, abs=1e-4)
    assert grid[:, : 5 * BOXES].reshape(-1, 5) == pytest.approx(np.column_stack([boxes, confidence]), abs=1e-4)
    cells = np.arange(len(boxes)) // BOXES
    centres, sizes = (
        (boxes[:, :2] + np.column_stack([cells % SIDE, cells // SIDE])) / SIDE,
        boxes[:, 2:] ** (2 if roots else 1),
    )
    assert outputs.boxes[0].numpy() == pytest.approx(
        np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1), abs=1e-4
    )
    if not roots:
        assert outputs.probabilities[0].numpy() == pytest.approx(
            np.exp(classes) / np.exp(classes).sum(1, keepdims=True), abs=1e-4
        )


@pytest.mark.parametrize("change", [-4, 4, -1])
def test_a_file_of_the_wrong_length_is_refused_with_both_sizes(change):
    cfg, weights = files(NETWORKS["today"], darknet(NETWORKS["today"], IMAGE, False)[1])
    right = weights.stat().st_size
    weights.write_bytes((weights.read_bytes() + bytes(4))[: right + change])
    with pytest.raises(FileError, match=rf"n\.weights: has {right + change} bytes.*needs {right}"):
        import_darknet(cfg, weights)


def test_a_later_yolo_is_refused_by_line():
    with pytest.raises(FileError, match=r"n\.cfg:6: \[route\].*not part of YOLOv1"):
        import_darknet(*files([("route", {"layers": -1})], []))


@pytest.mark.parametrize("size", [1, 5])
def test_a_local_layer_whose_patches_darknet_misreads_is_refused(size):
    with pytest.raises(FileError, match=rf"n\.cfg:6: \[local\]: with size={size} and pad=1"):
        import_darknet(*files([("local", {"size": size, "pad": 1}), OUT], []))


def test_an_imported_detector_works_in_other_verbs(cli):
    cfg, weights = files(NETWORKS["today"], darknet(NETWORKS["today"], IMAGE, False)[1])
    assert cli("import-darknet", cfg, weights, "--names", write("n.names", "disc\nsquare"), "--out", "m").status == 0
    exported, direct = (
        cli("detect", CAT, "--model", "m", "--threshold", 0.001, "--json", "--engine", e).json[0]["detections"]
        for e in ("onnx", "torch")
    )
    assert exported and np.allclose([one["box"] for one in exported], [one["box"] for one in direct], atol=1)
    assert cli("explain", CAT, "--model", "m").status == 0


@pytest.mark.parametrize("classifier", [False, True])
def test_pretrained_convolutions_start_a_training_run(cli, shapes, classifier):
    from yolov1.core.recipe import Recipe
    from yolov1.training.progress import Reporter
    from yolov1.training.start import starting_model

    sections = NETWORKS["original"]
    arrays = darknet(sections, IMAGE, False)[1][:4]
    if classifier:
        sections = [
            *sections[:4],
            ("convolutional", {"filters": 9, "activation": "linear"}),
            ("avgpool", {}),
            ("softmax", {}),
            ("cost", {}),
        ]
    assert (
        "--init"
        in cli("import-darknet", *files(sections, arrays, detection="" if classifier else "sqrt=1"), "--out", "m").out
    )
    assert "not a detector" in cli("detect", CAT, "--model", "m").err
    model = starting_model(Recipe(init="m", size=64), ("a", "b", "c"), Reporter(True))
    convolutions = [module for module in model.modules() if isinstance(module, torch.nn.Conv2d)]
    assert np.array_equal(convolutions[1].weight.detach(), arrays[3])
    assert model(torch.zeros(1, 64, 64, 3, dtype=torch.uint8)).scores.shape[-1] == 3
    assert cli("summary", "m", "--json").json[-1]["output"] == ([112, 112, 5] if classifier else [4, 4, 5])
