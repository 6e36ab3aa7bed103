"""Tracking and counting from end to end, on a cat that moves to the right."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support import CAT, clip

from yolov1.media.drawing import track_colour


def scenes():
    cat = Image.open(CAT).resize((240, 160))
    for number in range(12):
        (scene := Image.new("RGB", (480, 240), "white")).paste(cat, (20 * number, 40))
        yield scene


@pytest.fixture
def walk():
    return clip("walk.mp4", list(scenes()), range(0, 480, 40))


def test_a_line_is_counted_printed_saved_and_drawn(cli, walk):
    result = cli("detect", walk, walk, "--line", "240,0,240,240", "--line", "0,0.05,1,0.05", "--out", "out")
    assert result.out.count("distinct objects: 1 cat") == result.out.count("right: 1 cat; left: 0") == 2
    lines = [
        {"line": [240, 0, 240, 240], "crossings": {"right": {"cat": 1}, "left": {}}},
        {"line": [0, 12, 480, 12], "crossings": {"down": {}, "up": {}}},
    ]
    assert (
        json.loads(Path("out/counts.json").read_text())
        == [{"source": "walk.mp4", "objects": {"cat": 1}, "lines": lines}] * 2
    )
    with av.open("out/videos/walk.mp4") as file:
        *_, last = (frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode(video=0))
    assert last[220, 235:246].min() < 60  # the line's dark edge
    assert np.abs(last[100:140, 140:200] - track_colour(1)).sum(-1).min() < 120  # the trail, where the cat has been


def test_the_command_and_python_agree_and_mot_counts_from_one(cli, detector, walk):
    lines = cli("detect", walk, "--engine", "onnx", "--stride", 2, "--json", "--out", "out", "--format", "mot").json
    assert [found.to_dict() for found in detector.stream(walk, track=True, stride=2)] == lines
    table = np.loadtxt("out/mot/walk.txt", delimiter=",")
    boxes = np.array([line["detections"][0]["box"] for line in lines])
    assert table[:, :2].tolist() == [[number, 1] for number in range(1, 12, 2)]
    assert table[:, 2:6] == pytest.approx(np.hstack([boxes[:, :2] + 1, boxes[:, 2:] - boxes[:, :2]]), abs=0.02)


def test_a_folder_of_numbered_frames_and_a_generator_of_arrays_are_tracked(cli, detector):
    Path("street/img1").mkdir(parents=True)
    for number, scene in enumerate(scenes(), 1):
        scene.save(f"street/img1/{number}.jpg")
    result = cli("detect", "street/img1", "--line", ".5,0,.5,1", "--out", "out", "--format", "mot", "pictures")
    assert "right: 1 cat; left: 0" in result.out and len(list(Path("out/pictures").iterdir())) == 12
    table = np.loadtxt("out/mot/street.txt", delimiter=",")
    assert table[:, :2].tolist() == [[number, 1] for number in range(1, 13)]
    assert [found.track_id.tolist() for found in detector.stream(map(np.asarray, scenes()), track=True)] == [[1]] * 12


def test_without_tracking_the_summary_does_not_add_up_frames(cli, walk):
    assert "most in one frame: 1 cat" in cli("detect", walk, "--format", "jsonl").out


def test_a_line_outside_the_frame_is_refused_and_leaves_nothing(cli, walk):
    result = cli("detect", walk, "--line", "0,540,1920,540")
    assert result.status == 1 and "walk.mp4: the line 0,540,1920,540 is not inside the 480x240 frame" in result.err
    assert not Path("runs").exists()
