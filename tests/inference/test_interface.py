"""The Detector's options and inputs, and what can be done with its results."""

import io
import os
import platform
import subprocess
import sys
import weakref
from dataclasses import fields, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import ASTRONAUT, CAT, FIXTURES, detections, write

from yolov1 import Detector, Yolov1Error
from yolov1.core.boxes import iou
from yolov1.core.selection import OPTION_NAMES, Selection
from yolov1.inference import loading
from yolov1.media.drawing import draw, track_colour
from yolov1.media.images import DecodedImage, read_image

PIXELS = {
    name: np.array(read_image(path).image.resize((320, 240))) for name, path in (("cat", CAT), ("person", ASTRONAUT))
}


def test_a_reused_array_gives_each_frame_its_own_boxes_and_image(detector):
    names, buffer = ["cat", "person"] * 6, np.zeros((240, 320, 3), np.uint8)

    def frames():
        for name in names:
            buffer[:] = PIXELS[name]
            yield buffer

    results = [*detector.stream(frames()), detector(buffer)]
    buffer[:] = 0
    for found, name in zip(results, [*names, "person"], strict=True):
        assert found.names[0] == name
        assert np.array_equal(found[:0].draw_array(), PIXELS[name])


def test_the_frames_of_one_pil_image_stay_apart_after_it_is_closed(detector):
    pages = [Image.fromarray(PIXELS[name]) for name in ["cat", "person"] * 5]
    pages[0].save("pages.tif", save_all=True, append_images=pages[1:])
    with Image.open("pages.tif") as image:
        results = list(detector.stream(ImageSequence.Iterator(image)))
    assert [found.names[0] for found in results] == ["cat", "person"] * 5
    assert np.array_equal(results[0][:0].draw_array(), PIXELS["cat"])


def test_file_objects_and_buffers(detector):
    expected, at_its_end = detector(CAT).boxes, io.BytesIO()
    at_its_end.write(CAT.read_bytes())
    with CAT.open("rb") as file:
        results = [detector(file), *detector.stream(file), *detector([at_its_end, bytearray(CAT.read_bytes())])]
    assert all(np.array_equal(found.boxes, expected) for found in results) and len(results) == 4
    assert results[0].source == str(CAT) and results[0].draw().size == (451, 300)
    with CAT.open(encoding="utf-8") as text, pytest.raises(Yolov1Error, match="binary mode"):
        detector(text)


def test_bgr_frames_in_and_out(detector):
    rgb = PIXELS["cat"]
    bgr, expected = rgb[..., ::-1].copy(), detector(rgb)
    with_alpha = np.dstack([bgr, np.full(bgr.shape[:2], 255, np.uint8)])
    for found in (detector(bgr, bgr=True), detector(bgr[..., ::-1]), detector(with_alpha, bgr=True)):
        assert np.array_equal(found.scores, expected.scores)
    drawn = detector(bgr, bgr=True).draw_array()
    assert np.array_equal(drawn[..., ::-1], expected.draw_array()) and drawn.flags.writeable
    assert not np.array_equal(detector(bgr).scores, expected.scores)


def test_a_batch_array_gives_a_list(detector):
    batch = np.stack(list(PIXELS.values()))
    assert [f.names[0] for f in detector(batch)] == [f.names[0] for f in detector.stream(batch)] == ["cat", "person"]
    assert detector([]) == []
    with pytest.raises(Yolov1Error, match=r"detector\.stream"):
        detector(iter(batch))


def test_torch_tensors(detector):
    torch = pytest.importorskip("torch")
    last, expected = torch.tensor(PIXELS["cat"]), detector(PIXELS["cat"]).scores
    first = last.permute(2, 0, 1)
    for found in [*detector([last, first, (first / 255).requires_grad_()]), *detector(torch.stack([first / 255] * 2))]:
        assert np.array_equal(found.scores, expected)
    for wrong in (first.float(), (first / 255 - 0.45) / 0.22):
        with pytest.raises(Yolov1Error, match="floats from 0 to 1"):
            detector(wrong)


def test_options_for_one_call_leave_the_detector_as_it_was(detector):
    assert len(detector(CAT, threshold=0.999)) == len(detector(CAT, conf=0.999)) == len(detector(CAT, classes=14)) == 0
    assert len(next(detector.stream(CAT, nms="none"))) > 1
    assert detector(CAT).names == detector(CAT, classes=[7]).names == detector(CAT, classes="7,dog").names == ["cat"]


def test_options_can_be_set_and_other_names_cannot(detector):
    own = detector.with_options()
    own.threshold = 0.999
    assert (len(own(CAT)), own.selection.threshold, len(detector(CAT))) == (0, 0.999, 1)
    own.conf, own.classes = 0.3, ["dog"]
    assert (len(own(CAT)), own.threshold) == (0, 0.3)
    for name in ("treshold", "size", "device"):
        with pytest.raises(Yolov1Error, match=name):
            setattr(own, name, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"confidence": 0.5, "rule": "all"}, "give a threshold"),
        ({"nms": "none", "vote": 0.5}, "vote has no effect"),
        ({"nms": "none", "agnostic_nms": True}, "agnostic_nms has no effect"),
        ({"conf": 0.5, "threshold": 0.4}, "twice"),
        ({"threshold": "high"}, "from 0 to 1"),
        ({"imgsz": 640}, r"Detector\(imgsz="),
        ({"classes": [20]}, "no class 20"),
        ({"classes": [-1]}, "no class -1"),
        ({"colour": "red"}, "not a postprocessing option"),
    ],
)
def test_an_option_that_cannot_be_obeyed_is_refused(detector, options, words):
    with pytest.raises(Yolov1Error, match=words):
        detector(CAT, **options)


def test_confidence_is_obeyed_in_both_directions(cli):
    counts = [
        len(cli("detect", ASTRONAUT, "--json", *more).json[0]["detections"])
        for more in (["--confidence", 0.999], [], ["--confidence", 0.001])
    ]
    assert 0 == counts[0] < counts[1] < counts[2]


def test_the_command_has_every_option_and_the_usual_aliases(cli):
    text = cli("detect", "--help").out
    assert all(f"--{OPTION_NAMES[one.name][0].replace('_', '-')}" in text for one in fields(Selection))
    assert cli("detect", CAT, "--json", "--conf", 0.999, "--agnostic-nms").json[0]["detections"] == []


def test_the_selection_module_needs_no_numpy():
    code = "import sys, yolov1.cli.options; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_scoring_has_its_own_defaults_and_keeps_the_users_options(detector):
    assert (detector.rule, detector.nms, detector.for_map().rule, detector.for_map().nms) == (
        "best",
        "hard",
        "all",
        "linear",
    )
    chosen = detector.with_options(nms="fusion").for_map(threshold=0.001).selection
    assert (chosen.nms, chosen.threshold, chosen.cross_class_iou) == ("fusion", 0.001, 1)


def test_nms_options_are_obeyed_with_tiles(detector):
    image = read_image(CAT).image.resize((750, 500))
    usual, loose, none = (len(detector(image, tile=560, **how)) for how in ({}, {"nms_iou": 0.99}, {"nms": "none"}))
    assert 1 == usual < loose <= none


def test_box_formats_filters_rows_and_repr():
    found = replace(
        detections([[0, 0, 100, 50], [250, 250, 500, 500]], [0.9, 0.5], [1, 0], "ab"), source="x.jpg", height=1000
    )
    assert found.xywh[0].tolist() == [50, 25, 100, 50]
    assert found.xyxyn[1].tolist() == [0.5, 0.25, 1, 0.5]
    assert found.xywhn[1].tolist() == [0.75, 0.375, 0.5, 0.25]
    assert [found["a"].names, found["a", "b"].names, found[[1]].names] == [["a"], ["b", "a"], ["a"]]
    assert "a" in found and "a" not in found[0] and [one.names for one in found] == [["b"], ["a"]]
    with pytest.raises(Yolov1Error, match="no class c; it knows a, b"):
        found["c"]
    row = {"source": "x.jpg", "label": "a", "score": 0.5, "x1": 250, "y1": 250, "x2": 500, "y2": 500}
    assert found.to_rows()[1] == row
    assert replace(found, track_id=np.array([4, 9]))["a"].to_rows() == [row | {"track_id": 9}]
    assert repr(found) == "<Detections x.jpg (500x1000), 2 detections: b 0.90, a 0.50>"


def test_crops_hold_the_boxes(detector):
    found = detector(PIXELS["cat"])
    [crop] = replace(found, boxes=np.array([[10.5, 20.2, 320, 60.1]])).crops()
    assert np.array_equal(crop, PIXELS["cat"][20:61, 10:])
    assert found[:0].crops() == []


def test_supervision_gets_boxes_names_and_tracks(detector):
    pytest.importorskip("supervision")
    found = replace(detector(CAT), track_id=np.array([3]))
    theirs = found.to_supervision()
    assert np.array_equal(theirs.xyxy, found.boxes)
    assert (list(theirs["class_name"]), list(theirs.tracker_id), len(found[:0].to_supervision())) == (["cat"], [3], 0)


def test_line_width_labels_and_track_colours():
    blank, found = Image.new("RGB", (500, 500)), detections([[100, 100, 400, 400]], [0.9], [0], ["a"])
    plain = np.asarray(draw(blank, found, labels=False, line_width=7)).any(2)
    assert plain.sum() == 300**2 - 286**2
    assert np.asarray(draw(blank, found))[:100].any()
    assert draw(blank, replace(found, track_id=np.array([5]))).getpixel((100, 300)) == track_colour(5)


def test_labels_leave_small_objects_visible():
    small = [[105, 85, 117, 99], [120, 104, 132, 118], [300, 0, 314, 14]]
    found = detections([[100, 100, 250, 400], *small], [0.9] * 4, [0] * 4, ["a long name"])
    blank = Image.new("RGB", (500, 500))
    labelled, plain = (np.asarray(draw(blank, found, labels=labels)) for labels in (True, False))
    assert (labelled != plain).any()
    assert all((labelled != plain)[y1:y2, x1:x2].any(2).mean() <= 0.25 for x1, y1, x2, y2 in small)


@pytest.mark.parametrize(
    "call",
    [
        lambda d, text: d(text),
        lambda d, text: d(CAT, classes=text),
        lambda d, text: Detector(text),
        lambda d, text: d(CAT, nms=text, threshold=text),
    ],
)
def test_no_message_repeats_a_huge_input(detector, call):
    with pytest.raises(Yolov1Error) as caught:
        call(detector, "QUJD" * 100_000)
    assert len(str(caught.value)) <= 2000


def test_a_gpu_engine_holds_few_frames_and_keeps_errors_in_place(detector):
    alive, most, sizes, outputs = weakref.WeakSet(), [], [], detector.engine.run(read_image(CAT).stretched(448)[None])

    def run(images, shared):
        sizes.append(len(images))
        return outputs._make(output.repeat(len(images), 0) for output in outputs)

    def frames():
        for number in range(200):
            alive.add(frame := DecodedImage(Image.new("RGB", (8, 8)), 8, number + 1))
            most.append(len(alive))
            yield b"" if number == 50 else frame

    engine = SimpleNamespace(spec=replace(detector.spec, size=32), name="gpu", batch=32, run=run)
    heights = list(Detector(engine, threads=16).map(lambda found: found.height, frames()))
    assert isinstance(heights.pop(50), Yolov1Error) and heights == [*range(1, 51), *range(52, 201)]
    assert max(sizes) == 32 and max(most) <= 100


def test_only_a_long_job_asks_for_a_gpu(monkeypatch):
    asked = []
    monkeypatch.setattr(loading, "_has_gpu", lambda: asked.append(True))
    detector = Detector()
    detector([CAT] * 9)
    assert not asked
    for _ in range(2):
        assert next(detector.stream(iter([CAT]))).names == ["cat"]
    assert asked == [True]


def test_openvino_keeps_float32_on_arm(monkeypatch):
    pytest.importorskip("openvino")
    exact = Detector("classic", engine="onnx")(CAT).scores
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert Detector("classic", engine="openvino")(CAT).scores == pytest.approx(exact, abs=1e-4)


def test_a_safetensors_model_needs_no_writable_home(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("XDG_CACHE_HOME", str(write("a-file", "")))
    assert len(Detector(FIXTURES / "format1.safetensors")(CAT)) == 3


def test_another_size_is_exported_once(cli, detector):
    pytest.importorskip("torch")
    assert Detector(size=detector.spec.size).spec == detector.spec and not list(Path().glob(".cache/yolov1/*.onnx"))
    resized = Detector(size=320, engine="onnx")
    assert resized.spec.size == 320 and iou(resized(CAT).boxes[0], detector(CAT).boxes[0]) > 0.7
    [line] = cli("detect", CAT, "--json", "--imgsz", 320, "--engine", "onnx").json
    assert line["detections"] == resized(CAT).to_dict()["detections"]
    assert len(list(Path().glob(".cache/yolov1/*.onnx"))) == 1


def test_an_onnx_file_alone_has_one_size():
    file = write("own.onnx", loading.model_file("small", ".onnx").read_bytes())
    with pytest.raises(Yolov1Error, match=r"own\.onnx: is fixed at size"):
        Detector(file, size=320)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("written", ["detections.jsonl", "coco.json"])
def test_eval_reads_detections_of_a_file_whose_name_is_not_utf8(cli, written):
    stem = os.fsdecode(b"set/caf\xe9")
    write(f"{stem}.jpg", CAT.read_bytes()), write(f"{stem}.txt", "0 0.47 0.5 0.94 1"), write("set/classes.txt", "cat")
    assert cli("detect", "set", "--json", "--out", "out", "--format", "jsonl", "coco").status == 0
    assert cli("eval", "set", "--detections", f"out/{written}", "--json").json[0]["map_voc12"] == 1
