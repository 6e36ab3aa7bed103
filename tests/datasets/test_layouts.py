"""Each layout as its tools write it, and as it is after a trip through someone else's computer."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from dataset_support import BOX, ROW, coco, contents, problems, yolo
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import exif, noise_image, shared, voc_xml, write

from yolov1 import Yolov1Error, load_dataset
from yolov1.datasets.dataset import combine
from yolov1.datasets.splits import training_splits


@pytest.mark.parametrize(
    ("name", "counts", "faults"),
    [
        ("voc2007-sample", {"train": (126, 379), "test": (248, 718)}, 0),
        ("bccd", {"train": (205, 2804), "val": (87, 1137), "test": (72, 945)}, 2),
        ("raccoon", {"train": (200, 217)}, 0),
        ("roboflow-yolo-tomato", {"train": (252, 3667), "val": (17, 261)}, 1),
        ("roboflow-yolo-bottlecaps/data.yaml", {"train": (30, 192), "val": (1, 5), "test": (1, 10)}, 0),
        ("roboflow-coco-chess-sample", {"train": (8, 94), "val": (4, 30)}, 0),
        ("darknet-yolo-mark", {"train": (10, 35)}, 1),
    ],
)
def test_real_datasets_load_unedited(cli, name, counts, faults):
    [findings] = cli("check", shared(f"data/{name}"), "--json").json
    assert {split: (found["pictures"], found["boxes"]) for split, found in findings["splits"].items()} == counts
    assert len(findings["problems"]) == faults


@pytest.mark.parametrize(
    "paths",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        "path: /home/someone/sets/x\ntrain: train/images\nval: valid/images\ntest:",
        "train: C:\\Users\\x\\set\\train\\images\nval: [/content/set/valid/images]",
        "train: train\nval: valid.txt",
        "train: Train/IMAGES\nval: VALID.txt",
    ],
)
def test_splits_are_found_wherever_the_yaml_was_written(paths, monkeypatch):
    yolo("set", "train", "valid")
    yolo(".", "train", rows="0 0.1 0.1 0.1 0.1")  # a stranger where `../train` really points
    write("set/valid.txt", "./valid/images/A.JPG")
    write("set/data.yaml", f"{paths}\nnames: [cat]")
    expected = {"train": [("cat", BOX)], "val": [("cat", BOX)]}
    assert contents("set") == contents("set/data.yaml") == expected
    monkeypatch.chdir("set/train")
    assert contents("../data.yaml") == expected


def test_files_as_windows_saves_them():
    noise_image("set/데이터 é/缺陷 1.JPG")
    write("set/데이터 é/缺陷 1.txt", "\ufeff\r\n1\t0.5  0.5 0.2 0.5 \r\n\r\n")
    write("set/obj.names", "\ufeffx \r\n划 痕 \r\n\r\n")
    write("set/train.txt", "\ufeffdata\\데이터 é\\缺陷 1.JPG \r\n\r\n")
    write("set/obj.data", "\ufeffclasses= 2\r\ntrain = data\\train.txt \r\nnames = data\\obj.names\r\n")
    write("set/데이터 é/._缺陷 1.JPG", "what macOS leaves")
    assert contents("set") == {"train": [("划 痕", BOX)]}
    assert problems("set") == []


@pytest.mark.parametrize(
    ("names", "first"),
    [
        ("[0, 1]", "0"),
        ("[no, yes]", "no"),
        ("{1: b, 0: 1.10}", "1.10"),
        ("\n  - hard hat", "hard hat"),
        ('["cat\\0"]', "cat"),
    ],
)
def test_class_names_stay_as_written(names, first):
    yolo("set", "train")
    write("set/data.yaml", f"train: train/images\nnames: {names}")
    assert contents("set") == {"train": [(first, BOX)]}


@pytest.mark.parametrize("config", ["classes.txt", "data.yaml"])
def test_stems_match_whatever_their_case_and_accents_unless_that_tells_images_apart(config):
    for stem in ("IMG_1", "cafe\u0301", "B", "b"):
        noise_image(f"set/images/{stem}.jpg")
    for stem in ("img_1", "caf\u00e9", "b"):
        write(f"set/LABELS/{stem}.txt", ROW)
    write(f"set/{config}", "cat" if config == "classes.txt" else "train: images\nnames: [cat]")
    boxes = {sample.path.stem: len(sample.boxes) for sample in load_dataset("set").splits["train"]}
    assert boxes == {"B": 0, "IMG_1": 1, "b": 1, "cafe\u0301": 1}
    assert problems("set") == []


def test_a_disk_that_ignores_case_gives_no_false_problems(monkeypatch):
    noise_image("set/JPEGImages/a.jpg")
    write("set/Annotations/a.xml", voc_xml(("cat", 41, 21, 60, 60)))
    for name in ("stat", "listdir"):  # as on macOS, any spelling opens the folder
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda p, real=real, **k: real(str(p).replace("/annot", "/Annot"), **k))
    assert problems("set") == []


def test_copies_of_training_images_are_not_held_out():
    for number in range(40):
        noise_image(f"set/{number}.png", (8, 8))
    for number in range(20):
        shutil.copy(f"set/{number}.png", f"set/{number}-copy.png")
    for path in list(Path("set").iterdir()):
        write(path.with_suffix(".txt"), ROW)
    train, val = training_splits(load_dataset("set"), False, print)[:2]
    assert 0 < len(val) < 20 and not {s.path.read_bytes() for s in train} & {s.path.read_bytes() for s in val}


def test_bad_rows_are_named_by_file_and_line_and_polygons_become_boxes():
    rows = [
        "0 0.5 0.5 0.2 1.03",
        "0 50 40 20 40",
        "2 0.5 0.5 0.1 0.1",
        "0 0.5 0.5 0 0.1",
        "0 nan 0.5 0.1 0.1",
        "0 0,5 0,5 0,1 0,1",
        "1 0.4 0.25 0.6 0.3 0.5 0.75",
        ROW,
    ]
    yolo("set", "train", rows="\n".join(rows))
    write("set/classes.txt", "a\nb")
    assert contents("set") == {"train": [("a", [40, 0, 60, 80]), ("b", BOX), ("a", BOX)]}
    causes = {problem.line: problem.cause for problem in load_dataset("set").problems if problem.file.endswith("a.txt")}
    assert sorted(causes) == [1, 2, 3, 4, 5, 6]
    assert all(
        word in causes[line]
        for line, word in enumerate(["clipped", "pixels", "class 2", "no area", "finite", "decimal"], 1)
    )


def test_an_emptied_data_yaml_does_not_turn_names_into_numbers():
    yolo("set", "train")
    write("set/data.yaml", "")
    with pytest.raises(Yolov1Error, match=r"data\.yaml: is empty"):
        load_dataset("set")


def test_a_box_slightly_too_high_is_clipped_and_counted():
    yolo("set", "train", rows="0 0.5 0.5 0.2 1.003")
    assert contents("set") == {"train": [("0", [40, 0, 60, 80])]}
    assert "clipped" in problems("set")[0]


def test_empty_and_absent_labels_are_background_but_none_at_all_is_an_error():
    yolo("set", "train")
    noise_image("set/train/images/absent.jpg")
    noise_image("set/train/images/empty.jpg")
    write("set/train/labels/empty.txt", "")
    assert [len(sample.boxes) for sample in load_dataset("set").splits["train"]] == [1, 0, 0]
    write("set/train/labels/a.txt", "")
    with pytest.raises(Yolov1Error, match="no usable labels"):
        load_dataset("set")


def test_coco_classes_match_by_name_across_splits():
    for split in ("train", "valid"):
        noise_image(f"set/{split}/a.jpg")
    coco("set/train/_annotations.coco.json", {0: "things", 90: "dog", 5: "cat"}, 90)
    coco("set/valid/_annotations.coco.json", {1: "dog", 2: "cat"}, 1)
    assert contents("set") == {"train": [("dog", BOX)], "val": [("dog", BOX)]}
    assert load_dataset("set").names == ("cat", "dog")


def test_cocos_own_layout():
    for split in ("train2017", "val2017"):
        noise_image(f"set/{split}/a.jpg")
        coco(f"set/annotations/instances_{split}.json", {1: split}, 1)
    write("set/annotations/captions_val2017.json", {"images": [], "annotations": []})
    assert [samples[0].path.parent.name for samples in load_dataset("set").splits.values()] == ["train2017", "val2017"]
    assert contents("set/annotations/instances_val2017.json") == {"val": [("val2017", BOX)]}


def test_voc_trusts_the_image_and_its_stem_and_skips_parts():
    noise_image("set/a.png")
    part = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"
    write(
        "set/a.xml",
        voc_xml(
            ("person", 41.5, 21, 60.0, 60, part),
            head="<filename>old.jpg</filename><size><width>0</width><height>0</height></size>",
        ),
    )
    assert contents("set") == {"train": [("person", [40.5, 20, 60, 60])]}


def test_a_devkit_of_several_years_never_trains_on_test_images_or_their_copies():
    for year, lists in {
        "VOC2007": {"trainval": "a\nb", "test": "c"},
        "VOC2012": {"train": "a\ncopy", "val": "d", "trainval": "a\ncopy\nd"},
    }.items():
        for name, stems in lists.items():
            write(f"kit/{year}/ImageSets/Main/{name}.txt", stems)
            for stem in stems.split():
                noise_image(f"kit/{year}/JPEGImages/{stem}.jpg")
                write(f"kit/{year}/Annotations/{stem}.xml", voc_xml(("cat", 41, 21, 60, 60)))
    shutil.copy("kit/VOC2007/JPEGImages/c.jpg", "kit/VOC2012/JPEGImages/copy.jpg")
    train, val = training_splits(load_dataset("kit"), False, print)[:2]
    assert ([s.path.stem for s in train], [s.path.stem for s in val]) == (["a", "b", "a"], ["d"])


def test_a_test_folder_is_not_trained_on_even_by_its_own_name():
    yolo("set", "train", "test")
    with pytest.raises(Yolov1Error, match="no objects to train on"):
        training_splits(load_dataset("set/test"), False, print)


@settings(max_examples=5)
@given(st.sets(st.integers(0, 119), min_size=60), st.randoms())
def test_an_image_keeps_its_side_when_others_are_added_or_renamed(chosen, chance):
    def held_out(stems):
        with tempfile.TemporaryDirectory() as folder:
            for number, stem in stems.items():
                Image.new("L", (4, 4), number).save(f"{folder}/{stem}.png")
                write(f"{folder}/{stem}.txt", ROW)
            val = training_splits(load_dataset(folder), False, said.append).val
        return {number for number, stem in stems.items() if stem in {sample.path.stem for sample in val}}

    said = []
    everything = held_out({number: str(number) for number in range(120)})
    assert 9 <= len(everything) <= 27 and f"{len(everything)} images" in said[0]
    some = held_out(dict(zip(chosen, map(str, chance.sample(range(1000), len(chosen))), strict=True)))
    assert some >= everything & chosen and len(some) == max(3, len(everything & chosen))


@pytest.mark.parametrize(("stated", "box"), [((80, 100), BOX), ((100, 80), [20, 40, 60, 60])])
def test_labels_sit_on_the_upright_photo(stated, box):
    noise_image("set/a.jpg", exif=exif(6))  # stored 100×80, shown 80×100
    coco("set/labels.json", {1: "cat"}, 1, width=stated[0], height=stated[1])
    assert contents("set") == {"train": [("cat", box)]}


def test_datasets_combine_by_name():
    for root, names in (("one", "cat\ndog"), ("two", "bird\ncat")):
        yolo(root, "train", rows="1 0.5 0.5 0.2 0.5")
        write(f"{root}/classes.txt", names)
    both = combine([load_dataset("one"), load_dataset("two")])
    assert [both.names[sample.labels[0]] for sample in both.splits["train"]] == ["dog", "cat"]
    assert len(both.names) == 3


def test_check_reports_cut_images_duplicates_and_crowding(cli):
    yolo("set", "train", "valid", rows=ROW + "0 0.55 0.55 0.1 0.1")
    shutil.copy("set/train/images/a.jpg", "set/valid/images/a.jpg")
    write("set/train/images/cut.jpg", Path("set/train/images/a.jpg").read_bytes()[:2000])
    [findings] = cli("check", "set", "--json").json
    assert [Path(problem["file"]).name for problem in findings["problems"]] == ["cut.jpg", "a.jpg"]
    assert findings["splits"]["train"]["pictures"] == 1
    assert (findings["lost_to_grid"]["paper"]["share"], findings["lost_to_grid"]["small"]["share"]) == (0.5, 0)
