import csv
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, CAT, detections, write

from yolov1 import load_dataset
from yolov1.inference.formats import csv_rows, voc_xml


def test_the_default_draws_and_json_writes_nothing(cli):
    [line] = cli("detect", CAT, "--json").json
    assert (line["source"], line["width"], line["height"], line["detections"][0]["label"]) == (
        str(CAT),
        451,
        300,
        "cat",
    )
    assert not Path("runs").exists()
    assert "runs/detect/pictures/cat.jpg" in cli("detect", CAT).out
    assert Path("runs/detect/pictures/cat.jpg").stat().st_size > 10_000


def test_no_output_replaces_an_input_or_another_and_none_is_taken_in(cli):
    inputs = [
        write(name, CAT.read_bytes())
        for name in ("in/a/x.jpg", "in/b/x.jpg", "in/a/x.png", "in/a/X.jpeg", "in/a/x-png.jpg")
    ]
    write("in/a/x.txt", "mine")
    for folder, source in (("in/detect", "in"), ("in/detect-2", "in"), ("in/detect-3", "in/**/*")):
        assert len(cli("detect", source, "--out", "in", "--format", "pictures", "yolo", "--json").json) == 5
        assert len({str(path).lower() for path in Path(folder, "pictures").rglob("*.jpg")}) == 5
    assert all(path.read_bytes() == CAT.read_bytes() for path in inputs)
    assert Path("in/a/x.txt").read_text() == "mine"


def test_a_bad_image_is_named_and_the_rest_are_done(cli):
    for number in range(10):
        write(f"in/{number}.jpg", CAT.read_bytes()[: 5000 if number == 3 else None])
    result = cli("detect", "in", "absent.jpg", "--json")
    assert (result.status, len(result.json)) == (1, 9)
    assert "in/3.jpg" in result.err and "absent.jpg" in result.err


def test_a_list_as_windows_saves_it(cli):
    write("in/sub/a b.JPG", CAT.read_bytes())
    assert len(cli("detect", write("in/list.txt", '\ufeffsub\\a b.JPG \r\n\r\n"sub\\a b.JPG"\r\n'), "--json").json) == 2


def test_every_format_holds_the_same_boxes(cli):
    lines = cli(
        "detect", ASTRONAUT, CAT, "--json", "--out", "out", "--format", "jsonl", "csv", "coco", "voc", "dataset"
    ).json
    boxes = np.array([one["box"] for line in lines for one in line["detections"]])
    assert [json.loads(line) for line in Path("out/detections.jsonl").read_text().splitlines()] == lines
    rows = list(csv.DictReader(Path("out/detections.csv").read_text().splitlines()))
    assert [[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows] == boxes.tolist()
    coco = np.array([one["bbox"] for one in json.loads(Path("out/coco.json").read_text())])
    assert coco[:, :2] + coco[:, 2:] == pytest.approx(boxes[:, 2:], abs=0.02)
    for file in ("detections.jsonl", "coco.json"):
        assert cli("eval", "out", "--detections", f"out/{file}", "--json").json[0]["map_voc12"] == 1
    for layout in ("YOLO", "VOC"):
        dataset = load_dataset("out")
        assert dataset.layout == layout
        assert np.concatenate([sample.boxes for sample in dataset.splits["train"]]) == pytest.approx(boxes, abs=0.51)
        Path("out/data.yaml").unlink(missing_ok=True)


def test_coco_results_carry_the_datasets_own_ids(cli):
    write("set/pet.jpg", CAT.read_bytes())
    annotation = {"id": 1, "image_id": 41, "category_id": 90, "bbox": [0, 0, 420, 300]}
    categories = [{"id": 5, "name": "dog"}, {"id": 90, "name": "Cat"}]
    write(
        "set/_annotations.coco.json",
        {"images": [{"id": 41, "file_name": "pet.jpg"}], "annotations": [annotation], "categories": categories},
    )
    cli("detect", "set", "--format", "coco", "--out", "out")
    [result] = json.loads(Path("out/coco.json").read_text())
    assert (result["image_id"], result["category_id"]) == (41, 90)


def test_names_stay_text_in_csv_and_xml():
    found = detections([[0, 0, 9, 9]] * 2, [1, 1], [0, 1], ["=cmd|' /C calc'!A0", "</name>&\x01"])
    assert next(csv_rows(found))[3].startswith("'=")
    assert [name.text for name in ElementTree.fromstring(voc_xml(found)).iter("name")] == [found.names[0], "</name>&?"]


@pytest.mark.parametrize(
    "arguments",
    [["detect", str(CAT), "--engine", "onnx"], ["detect", str(CAT), "--engine", "openvino"], ["explain", str(CAT)]],
)
def test_detection_needs_no_torch_and_no_network(arguments):
    script = (
        "import sys; sys.modules['torch'] = None; events = [];"
        "watched = ('socket.connect', 'socket.getaddrinfo', 'os.fork');"
        "sys.addaudithook(lambda event, _: event in watched and events.append(event));"
        "from yolov1.cli.main import run; assert run(sys.argv[1:]) == 0; assert not events, events"
    )
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


def test_help_loads_no_heavy_library_and_a_missing_extra_is_one_line():
    script = "import sys; sys.modules['torch'] = sys.modules['numpy'] = None; from yolov1.cli.main import main; main()"
    for verb in ("detect", "eval", "check", "train", "pretrain", "explain", "summary", "export", "import-darknet"):
        assert (
            b"Usage"
            in subprocess.run([sys.executable, "-c", script, verb, "--help"], capture_output=True, check=True).stdout
        )
    result = subprocess.run(
        [sys.executable, "-c", script.replace("sys.modules['numpy'] = ", ""), "train", "."],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "[train]" in result.stderr


def test_a_result_that_cannot_be_written_is_named_and_the_rest_are_done(cli):
    Image.new("RGB", (70_000, 40)).save(write("in/a.png", ""))
    write("in/b.jpg", CAT.read_bytes())
    result = cli("detect", "in", "--out", "out", "--json")
    assert (result.status, len(result.json)) == (1, 2)
    assert "a.jpg: cannot be written: a JPEG's side is at most 65,500 pixels" in result.err
    assert [path.name for path in Path("out/pictures").iterdir()] == ["b.jpg"]


@pytest.mark.parametrize("out", [[], ["--out", "new/deep"], ["--out", "empty"]])
def test_a_failed_command_leaves_no_folder(cli, out):
    Path("empty").mkdir()
    result = cli("detect", write("bad.jpg", "no"), write("bad.mp4", "no"), *out, "--format", "csv", "coco", "dataset")
    assert result.status == 1 and "Saved" not in result.out
    assert sorted(str(path) for path in Path().rglob("*") if ".cache" not in path.parts) == [
        "bad.jpg",
        "bad.mp4",
        "empty",
    ]


def test_a_number_suggests_a_camera_and_nothing_found_names_the_classes(cli):
    assert "camera:0" in cli("detect", 0).err
    Image.new("RGB", (64, 64), "grey").save("grey.png")
    result = cli("detect", "grey.png")
    assert "nothing found" in result.out and "aeroplane, bicycle" in result.err and "tvmonitor" in result.err
    assert "aeroplane" not in cli("detect", "grey.png", CAT).err
