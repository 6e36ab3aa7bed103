"""LabelMe, CVAT, CSV and .zip files, and the formats that are refused by name."""

import shutil
import zipfile
from pathlib import Path

import pytest
from dataset_support import BOX, ROW, contents, problems, yolo
from support import noise_image, write

from yolov1 import Yolov1Error, load_dataset
from yolov1.datasets import archive
from yolov1.datasets.single import sample_of

ONE = [("cat", BOX)]
HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


def shape(kind, *points, **more):
    return {"label": "cat", "shape_type": kind, "points": points, "group_id": None} | more


@pytest.mark.parametrize(
    ("shapes", "box"),
    [
        ([shape("rectangle", [60, 20], [40, 60])], BOX),
        ([shape("rectangle", [40, 20], [60, 20], [60, 60], [40, 60], score=None)], BOX),
        ([shape("rotation", [50, 20], [60, 30], [50, 60], [40, 50])], BOX),
        ([shape(None, [40, 20], [60, 30], [50, 60])], BOX),
        ([shape("circle", [50, 40], [53, 44])], [45, 35, 55, 45]),
        ([shape("mask", [40, 20], [59, 59])], BOX),
        ([shape("polygon", [40, 20], [45, 25], group_id=0), shape("polygon", [55, 55], [60, 60], group_id=0)], BOX),
    ],
)
def test_labelme_shapes_become_their_bounding_boxes(shapes, box):
    image = noise_image("set/a.jpg")
    file = write("set/a.json", {"shapes": shapes, "imagePath": "..\\old.jpg", "imageWidth": 100, "imageHeight": 80})
    assert contents("set") == contents(file) == {"train": [("cat", box)]} and problems("set") == []
    assert sample_of(image, file, ())[0].boxes.tolist() == [box]


def test_labelme_shapes_without_an_area_are_reported():
    noise_image("set/a.jpg")
    shapes = [shape("rectangle", [40, 20], [60, 60], difficult=True), shape("point", [1, 1]), shape("circle", [1, 1])]
    write("set/a.json", {"shapes": shapes})
    assert load_dataset("set").splits["train"][0].difficult.tolist() == [True]
    assert ["point shapes" in problems("set")[0], "shape 3" in problems("set")[1]] == [True, True]


@pytest.mark.parametrize(
    "element",
    [
        'box xtl="40" ytl="20" xbr="60" ybr="60"',
        'box xtl="30" ytl="30" xbr="70" ybr="50" rotation="90.00"',
        'ellipse cx="50" cy="40" rx="20" ry="10" rotation="270"',
        'polygon points="40,20;60.00,30;50,60"',
        'mask rle="0, 800" left="40" top="20" width="20" height="40"',
    ],
)
def test_a_cvat_project(element):
    labels = "<label><name>cat</name></label><label><name>indoors</name><type>tag</type></label>"
    images = ""
    for subset in ("Train", "Validation"):
        noise_image(f"set/images/{subset}/a.jpg")
        images += f'<image name="a.jpg" subset="{subset}"><tag label="indoors"/><{element} label="cat"/></image>'
    file = write(
        "set/annotations.xml",
        f"<annotations><meta><project><labels>{labels}</labels></project></meta>{images}</annotations>",
    )
    assert contents("set") == contents(file) == {"train": ONE, "val": ONE} and problems("set") == []
    dataset = load_dataset("set")
    assert dataset.names == ("cat",) and dataset.splits["val"][0].path.parent.name == "Validation"


def test_cvat_tracks():
    for frame in range(2):
        noise_image(f"set/images/frame_00000{frame}.PNG", format="PNG")
    boxes = "".join(f'<box frame="{n}" outside="{n}" xtl="40" ytl="20" xbr="60" ybr="60"/>' for n in range(2))
    write("set/annotations.xml", f'<annotations><track label="cat">{boxes}</track></annotations>')
    assert contents("set") == {"train": ONE} and problems("set") == []


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.jpg,100,80,cat,40,20,60,60\n\n,,,,,,,\n",
        '\ufeffMay\r\n\r\n"Class";X_min;Y_min;X_max;Y_max;File name\r\n cat ;40,0;20;60;60,00;C:\\x\\A.JPG\r\n',
        "image\tlabel\tx1\ty1\tx2\ty2\twidth\theight\na\tcat\t40\t20\t60\t60\t20\t40",
        (HEADER + "a.jpg,100,80,cat,40,20,60,60").encode("utf-16"),
    ],
)
def test_csv_as_spreadsheets_save_it(text):
    noise_image("set/images/a.jpg")
    assert contents(write("set/labels.csv", text)) == contents("set") == {"train": ONE} and problems("set") == []


def test_csv_rows_that_are_bad_or_empty_or_name_their_split():
    for stem in "abc":
        noise_image(f"set/{stem}.jpg")
    rows = [
        "a.jpg,,,cat,40,20,60,60,train",
        "a.jpg,,,cat,4,5,20,60,60,train",
        "b.jpg,,,,,,,,test",
        "gone.jpg,,,cat,1,1,9,9",
    ]
    write("set/labels.csv", HEADER.replace("\n", ",split\n") + "\n".join(rows))
    assert contents("set") == {"train": ONE, "test": []}
    assert {problem.line for problem in load_dataset("set").problems} == {3, 5, None}
    with pytest.raises(Yolov1Error, match="needs a header"):
        load_dataset(write("set/other.csv", "a.jpg,1,1,9,9,cat"))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("project-1.json", [{"annotations": [{"result": [{"type": "rectanglelabels"}]}]}], "Label Studio.*YOLO"),
        ("project-1.csv", 'image,label\na.jpg,"[{""rectanglelabels"": []}]"', "Label Studio.*YOLO"),
        ("_annotations.createml.json", [{"image": "a.jpg", "annotations": [{"coordinates": {}}]}], "CreateML.*COCO"),
        ("a.json", [{"image": "a.jpg", "annotations": [{"coordinates": {}}]}], "CreateML.*COCO"),
    ],
)
def test_other_formats_are_named_with_the_export_to_choose(name, content, words):
    noise_image("set/a.jpg")
    for source in (write(f"set/{name}", content), "set"):
        with pytest.raises(Yolov1Error, match=f"{name}.*{words}"):
            load_dataset(source)


def test_a_zip_is_unpacked_to_the_same_place_every_time():
    yolo("my test/set", "train", "val")
    write("my test/set/data.yaml", "train: train/images\nval: val/images\nnames: [cat]")
    write("my test/set/val/labels/orphan.txt", ROW)
    shutil.make_archive("set", "zip", ".", "my test")
    assert contents("set.zip") == {"train": ONE, "val": ONE}
    dataset = load_dataset("set.zip")
    assert list(dataset.left_out) == [Path("set.zip/my test/set/val/labels/orphan.txt")]
    assert dataset.problems[0].file.startswith("set.zip")

    image = dataset.splits["train"][0].path
    image.unlink()
    assert load_dataset(Path("set.zip").rename("moved.zip")).splits["train"][0].path == image and image.exists()
    write("my test/set/train/labels/a.txt", ROW.replace("0.2", "0.4"))
    assert contents(shutil.make_archive("moved", "zip", ".", "my test"))["train"] == [("cat", [30, 20, 70, 60])]


def test_a_zip_from_windows_or_macos():
    with zipfile.ZipFile("set.zip", "w") as file:
        file.write(noise_image("a.jpg"), "set\\images\\XX.jpg")
        file.writestr("set\\labels\\é.txt", ROW)
        file.writestr("__MACOSX/set/images/._XX.jpg", "attributes")
    write("set.zip", Path("set.zip").read_bytes().replace(b"XX.jpg", "é.jpg".encode()))  # UTF-8, without its flag
    assert contents("set.zip") == {"train": [("0", BOX)]} and problems("set.zip") == []


@pytest.mark.parametrize("name", ["../a.txt", "x/../../a.txt", "..\\a.txt", "C:/a.txt", "{}/a.txt"])
def test_no_member_lands_outside_its_folder(name, tmp_path):
    with zipfile.ZipFile("set.zip", "w") as file:
        file.writestr("first.txt", ROW)
        file.writestr(name.format(tmp_path), ROW)
    with pytest.raises(Yolov1Error, match="outside its folder"):
        load_dataset("set.zip")
    assert [path.name for path in tmp_path.rglob("*")] == ["set.zip"]


def test_a_zip_that_is_damaged_or_too_large(monkeypatch):
    yolo("set", "train")
    whole = Path(shutil.make_archive("set", "zip", "set")).read_bytes()
    for damaged in (whole[:-30], whole[:900] + bytes(20) + whole[920:]):
        with pytest.raises(Yolov1Error, match=r"bad\.zip: .*damaged"):
            load_dataset(write("bad.zip", damaged))
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(Yolov1Error, match="the limit is"):
        load_dataset("set.zip")
