"""Datasets with the slips that people and their tools make. Each is read correctly, or its cause is reported."""

from pathlib import Path

import pytest
from dataset_support import BOX, ROW, coco, contents, problems, yolo
from support import ASTRONAUT, CAT, noise_image, voc_xml, write

from yolov1 import Yolov1Error, load_dataset
from yolov1.core.names import class_numbers
from yolov1.datasets.dataset import Dataset, combine

ONE = [("cat", BOX)]
XML = voc_xml(("cat", 41, 21, 60, 60))


def stems(source):
    return {split: [sample.path.stem for sample in samples] for split, samples in load_dataset(source).splits.items()}


def left_out(source):
    return sorted(path.name for path in load_dataset(source).left_out)


def voc(*names, xml=XML):
    for name in names:
        noise_image(f"set/JPEGImages/{name}.jpg")
        write(f"set/Annotations/{name}.xml", xml)


def size(width, height):
    return f"<size><width>{width}</width><height>{height}</height></size>"


def test_label_studios_yolo_export():
    yolo("set", ".")
    write("set/classes.txt", "cat")
    write("set/notes.json", {"categories": [{"id": 0, "name": "cat"}], "info": {"contributor": "Label Studio"}})
    assert contents("set") == {"train": ONE} and problems("set") == []


def test_cvats_subsets_in_voc_lists():
    voc("a", "b", "c", "d")
    for name, stem in {"Train": "a", "Validation": "b", "Test": "c", "night": "d", "cat_Train": "a  1"}.items():
        write(f"set/ImageSets/Main/{name}.txt", stem)
    assert stems("set") == {"train": ["a"], "val": ["b"], "test": ["c"]}
    assert left_out("set") == ["d.jpg", "d.xml"]
    assert stems("set/ImageSets/Main/night.txt") == {"train": ["d"]}


@pytest.mark.parametrize("subsets", [{"Train": "train", "Validation": "val"}, {"default": "train"}])
def test_cvats_subsets_in_data_yaml(subsets):
    for name in subsets:
        noise_image(f"set/images/{name}/a.jpg")
        write(f"set/labels/{name}/a.txt", ROW)
        write(f"set/{name}.txt", f"data/images/{name}/a.jpg")
    write(
        "set/data.yaml",
        "".join(f"{name}: {name}.txt\n" for name in subsets) + "names: {0: cat}\npath: .\nval_ratio: 0.2",
    )
    assert contents("set") == dict.fromkeys(subsets.values(), ONE) and problems("set") == []


def test_folders_that_may_be_held_out_are_not_trained_on():
    yolo("set", "train", "eval", "holdout", "test/train", "unseen")
    assert {split: len(names) for split, names in stems("set").items()} == {"train": 1, "val": 1, "test": 2}
    assert "may be held out" in problems("set")[0]
    assert list(stems("set/holdout")) == ["test"]


@pytest.mark.parametrize("wrapper", ["my_test_project", "train_test_split"])
def test_a_folder_around_the_splits_is_not_one(wrapper):
    yolo(f"set/{wrapper}", "train", "val")
    assert stems("set") == {"train": ["a"], "val": ["a"]}


def test_one_annotation_file_follows_the_images_folders():
    noise_image("set/test/a.jpg")
    coco("set/labels.json", {1: "cat"}, 1, name="test/a.jpg")
    assert contents("set") == {"test": ONE}


@pytest.mark.parametrize("source", ["set", "set/train.txt"])
def test_a_training_list_is_obeyed(source):
    for number in range(15):
        noise_image(f"set/images/{number}.jpg", (8, 8))
        write(f"set/labels/{number}.txt", ROW)
    write("set/train.txt", "images/3.jpg\nC:\\data\\images\\4.jpg")
    assert stems(source) == {"train": ["3", "4"]}
    if source == "set":
        [problem] = problems(source)
        assert "13 files" in problem and len(left_out(source)) == 26


def test_a_voc_list_is_the_dataset_when_it_is_named(monkeypatch):
    voc("a", "b", "c")
    for name, stem in {"train": "a", "val": "b", "test": "c"}.items():
        write(f"set/ImageSets/Main/{name}.txt", stem)
    assert stems("set/ImageSets/Main/val.txt") == {"val": ["b"]} and problems("set/ImageSets/Main/val.txt") == []
    monkeypatch.chdir("set/ImageSets/Main")
    assert stems("val.txt") == {"val": ["b"]}


def test_a_voc_dataset_keeps_the_order_of_its_lists():
    voc("a", "b", "c")
    write("set/ImageSets/Main/trainval.txt", "c\na\nb")
    write("set/ImageSets/Main/train.txt", "b\nc")
    write("set/ImageSets/Main/val.txt", "a")
    assert stems("set") == {"train": ["c", "b"], "val": ["a"]} and problems("set") == []


def test_csv_files_made_from_voc_files_give_the_splits():
    voc("a", "b")
    for split, stem in {"train": "a", "test": "b"}.items():
        write(f"set/data/{split}_labels.csv", f"filename,class,xmin,ymin,xmax,ymax\n{stem}.jpg,cat,41,21,60,60")
    assert stems("set") == {"train": ["a"], "test": ["b"]}


@pytest.mark.parametrize("config", [False, True])
def test_each_folders_own_class_list_holds(config):
    yolo("set", "train", "val")
    write("set/train/labels/classes.txt", "kettle\nmug")
    write("set/val/labels/classes.txt", "Mug\nkettle")
    if config:
        write("set/data.yaml", "train: train/images\nval: val/images\nnames: [kettle, mug]")
    assert contents("set") == {"train": [("kettle", BOX)], "val": [("mug", BOX)]}
    assert load_dataset("set").names == ("kettle", "mug")


def test_an_outdated_class_list_does_not_overrule_data_yaml():
    yolo("set", "train")
    write("set/train/labels/classes.txt", "dog\nperson\ncat")
    write("set/data.yaml", "train: train/images\nnames: [cat]")
    assert contents("set") == {"train": ONE} and "disagrees" in problems("set")[0]


@pytest.mark.parametrize(
    ("extra", "shape"),
    [
        (".45 .45 .55 .55", "kpt_shape: [2, 2]"),
        (".45 .45 2 .55 .55 1", "kpt_shape: [2, 3]"),
        (".45 .45 .9 .55 .55 .8 .93 4", "kpt_shape: [2, 3]"),
        (".45 .45 2.000 0 0 0", ""),
        (".93", ""),
        (".93 17", ""),
        (".93 1", ""),
        ("17", ""),
    ],
)
def test_the_four_numbers_after_the_class_are_the_box(extra, shape):
    yolo("set", "train", rows=f"{ROW.strip()} {extra}")
    write("set/data.yaml", f"train: train/images\nnames: [cat]\n{shape}")
    assert contents("set") == {"train": ONE} and problems("set") == []


@pytest.mark.parametrize("source", ["set", "set/data.yaml"])
@pytest.mark.parametrize("label", ["val/labels/b.txt.txt", "val/labels/b.jpg.txt", "val/label/b.txt"])
def test_a_misnamed_label_file_is_used_and_reported(source, label):
    yolo("set", "train")
    noise_image("set/val/images/b.jpg")
    write(f"set/{label}", ROW)
    write("set/train/labels/orphan.txt", ROW)
    write("set/data.yaml", "train: train/images\nval: val/images\nnames: [cat]")
    assert contents(source) == {"train": ONE, "val": ONE}
    assert len(problems(source)) == 2 and left_out(source) == ["orphan.txt"]


@pytest.mark.parametrize("label", ["train/labels/b.xml", "val/labels/b.txt"])
def test_an_image_whose_labels_may_be_elsewhere_is_not_a_background(label):
    yolo("set", "train", "val")
    noise_image("set/train/images/b.jpg")
    write(f"set/{label}", ROW)
    assert stems("set") == {"train": ["a"], "val": ["a"]} and left_out("set") == sorted(["b.jpg", Path(label).name])


@pytest.mark.parametrize(
    "paths",
    [
        "train : data/a/images\nval : data/b/images",
        '"train": data/a/images\n"val": data/b/images',
        "path: /Users/someone/project/data\ntrain: a/images\nval: b/images",
        "path: D:\\project\\data\\\ntrain: a\\images\nval: D:\\data\\b\\images",
    ],
)
def test_yaml_as_people_write_it(paths):
    yolo("set/data", "a", "b")
    write("set/pets.yaml", f"{paths}\nnames : [cat]")
    assert contents("set") == contents("set/pets.yaml") == {"train": ONE, "val": ONE}


def test_a_moved_folder_of_images_is_found_but_never_as_another_split():
    yolo("set", ".")
    write("set/data.yaml", "train: D:\\data\\images\nval: D:\\data\\val\\images\nnames: [cat]")
    assert contents("set") == {"train": ONE} and "does not exist" in problems("set")[0]


@pytest.mark.parametrize("encoding", ["gb2312", "GBK", "Big5", "Shift_JIS", "EUC-KR", "UTF-16"])
def test_xml_in_the_encoding_that_it_declares(encoding):
    voc("a", xml=f'<?xml version="1.0" encoding="{encoding}"?>{XML.replace("cat", "人")}'.encode(encoding))
    assert contents("set") == {"train": [("人", BOX)]}
    voc("b", xml=XML.replace("cat", "人").encode("GBK"))
    assert "encoding" in problems("set")[0] and left_out("set") == ["b.jpg", "b.xml"]


@pytest.mark.parametrize(
    ("file", "name"), [("val/_annotations", "1.jpg"), ("annotations/val", "1.jpg"), ("annotations/val", "val/1.jpg")]
)
def test_a_missing_image_is_not_replaced_by_its_namesake(file, name):
    noise_image("set/train/1.jpg")
    coco("set/annotations/train.json", {1: "cat"}, 1, name="1.jpg")
    coco(f"set/{file}.json", {1: "cat"}, 1, name=name)
    assert contents("set") == {"train": ONE} and "missing" in problems("set")[0]


def coco_set(images, boxes, categories=((1, "cat"),)):
    for _, name in images:
        noise_image(f"set/{name}")
    content = {
        "images": [{"id": number, "file_name": name, "width": ""} for number, name in images],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [40, 20, 20, 40]} | box for box in boxes],
        "categories": [{"id": number, "name": name} for number, name in categories],
    }
    return write("set/labels.json", content)


def test_validation_images_may_be_drawn_from_the_training_folder():
    for split, name in {"train": "a.jpg", "val": "b.jpg"}.items():
        noise_image(f"set/train2017/{name}")
        coco(f"set/annotations/{split}.json", {1: "cat"}, 1, name=name)
    assert stems("set") == {"train": ["a"], "val": ["b"]}


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("images", "{}/labels"),
        ("images/{}", "annotations/{}/labels"),
        ("{}/images", "{}/annotations/labels"),
        ("images/{}2017", "{}"),
        ("photos", "data/{}_labels"),
    ],
)
def test_annotation_files_find_their_images_in_other_folders(images, labels):
    noise_image("set/runs/detect/train/batch.jpg")
    for split in ("train", "val"):
        noise_image(f"set/{images.format(split)}/{split[0]}.jpg")
        coco(f"set/{labels.format(split)}.json", {1: "cat"}, 1, name=f"{split[0]}.jpg")
    assert stems("set") == {"train": ["t"], "val": ["v"]} and left_out("set") == ["batch.jpg"]


def test_coco_ids_that_stand_for_two_things():
    categories = [(1, "cat"), (2, "dog"), (2, "bird")]
    coco_set([(1, "a.jpg"), (2, "b.jpg"), (2, "c.jpg")], [{}, {"category_id": 2}, {"image_id": 2}], categories)
    assert contents("set") == {"train": ONE} and left_out("set") == ["b.jpg", "c.jpg"]
    assert "both dog and bird" in problems("set")[0] and "both b.jpg and c.jpg" in problems("set")[1]


def test_one_bad_coco_value_costs_at_most_one_box():
    boxes = [{"area": "", "iscrowd": ""}, {"bbox": ""}, {"bbox": [[1, 2], None]}, {"image_id": 2, "bbox": [1, 1, 0, 0]}]
    coco_set([(1, "a.jpg"), (2, "b.jpg")], boxes)
    assert contents("set") == {"train": ONE} and left_out("set") == ["b.jpg"]


def test_an_image_with_no_usable_box_is_not_a_background():
    voc("a")
    voc("b", xml=voc_xml(("cat", 141, 21, 160, 60), ("cat", "x", 1, 2, 3)))
    assert stems("set") == {"train": ["a"]} and left_out("set") == ["b.jpg", "b.xml"]


def test_fractions_are_read_as_fractions_where_that_is_clear():
    coco_set([(1, "a.jpg")], [{"bbox": [0.4, 0.25, 0.2, 0.5]}])
    assert contents("set") == {"train": ONE} and "fractions" in problems("set")[0]
    coco_set([(1, "a.jpg")], [{"bbox": [0.4, 0.25, 0.2, 0.5]}, {"bbox": [0.8, 0.8, 0.4, 0.4]}])  # centres, perhaps
    with pytest.raises(Yolov1Error, match="fractions"):
        load_dataset("set")
    Path("set/labels.json").unlink()
    write("set/a.xml", voc_xml(("cat", 0.4, 0.25, 0.6, 0.75)))
    assert contents("set") == {"train": ONE} and "fractions" in problems("set")[0]


def test_boxes_follow_images_that_were_resized():
    voc("a", xml=voc_xml(("cat", 81, 41, 120, 120), head=size(200, 160)))
    voc("b", xml=voc_xml(("cat", 1, 1, 20, 20), head=size(200, 160)))
    assert contents("set") == {"train": [*ONE, ("cat", [0, 0, 10, 10])]}
    assert len(problems("set")) == 2 and "200x160" in problems("set")[0]


@pytest.mark.parametrize(("stated", "used"), [((200, 160), ["a"]), ((80, 100), ["a", "b"]), ((50, 40), ["a", "b"])])
def test_a_wrong_size_is_reported_and_an_ambiguous_one_is_left_out(stated, used):
    voc("a")
    voc("b", xml=voc_xml(("cat", 41, 21, 60, 60), head=size(*stated)))
    assert contents("set") == {"train": ONE * len(used)} and "states a size" in problems("set")[0]


def test_nc_that_disagrees_with_the_names():
    yolo("set", "train")
    write("set/data.yaml", "train: train/images\nnc: 2\nnames: [cat]")
    assert "`nc` is 2" in problems("set")[0]


def test_class_ids_that_start_at_one():
    yolo("set", "train", rows="1 0.5 0.5 0.2 0.5\n2 0.5 0.5 0.2 0.5")
    write("set/classes.txt", "cat\ndog")
    assert contents("set") == {"train": [*ONE, ("dog", BOX)]} and "start at 1" in problems("set")[0]
    write("set/train/labels/a.txt", "1 0.5 0.5 0.2 0.5")  # the first class is merely absent
    assert contents("set") == {"train": [("dog", BOX)]} and problems("set") == []


@pytest.mark.parametrize("layout", ["yolo", "yaml", "voc", "none"])
def test_a_subfolder_that_detect_wrote_is_read_with_its_own_classes(cli, layout):
    assert cli("detect", CAT, "--format", "dataset", "--out", "set/train/more").status == 0
    assert cli("detect", CAT, "--out", "set/train/drawn").status == 0
    if layout != "none":
        noise_image("set/train/a.jpg")
        write(*(("set/train/a.xml", XML.replace("cat", "mug")) if layout == "voc" else ("set/train/a.txt", ROW)))
    if layout in ("yolo", "yaml"):
        write(*(("set/classes.txt", "mug") if layout == "yolo" else ("set/data.yaml", "train: train\nnames: [mug]")))
    assert [name for name, _ in contents("set")["train"]] == ["mug"] * (layout != "none") + ["cat"]
    assert len(stems("set")["train"]) == 1 + (layout != "none") and problems("set") == []


def test_a_second_detect_into_one_folder_adds_to_the_dataset(cli):
    for image in (CAT, ASTRONAUT):
        assert cli("detect", image, "--format", "dataset", "--out", "pool/set").status == 0
    for source in ("pool", "pool/set", "pool/set/data.yaml"):
        assert stems(source) == {"train": ["cat", "astronaut"]} and problems(source) == []


def test_one_splits_folder_of_images_is_a_dataset():
    for split in ("train", "val"):
        noise_image(f"set/images/{split}/a.jpg")
        write(f"set/labels/{split}/a.txt", ROW)
    write("set/data.yaml", "train: images/train\nval: images/val\nnames: [cat]")
    assert contents("set/images/val") == {"val": ONE} and problems("set/images/val") == []


@pytest.mark.parametrize(
    ("lists", "names"),
    [
        ([["Cat"], ["cat", "dog"]], ["Cat", "dog"]),
        ([["sofa", "tvmonitor"], ["TV", "couch"]], ["sofa", "tvmonitor"]),
        ([["sofa"], ["couch"], ["sofa", "couch"]], ["sofa", "couch"]),
        ([["cat"], ["Cat", "cat"]], ["cat", "Cat"]),
    ],
)
def test_datasets_share_a_class_under_two_names_unless_one_has_both(lists, names):
    assert list(combine([Dataset(tuple(one), {}) for one in lists]).names) == names


def test_vocs_and_cocos_names_match():
    ours = ["aeroplane", "motorbike", "Sofa", "tvmonitor", "pottedplant", "diningtable"]
    theirs = ["airplane", "motorcycle", "couch", "tv", "potted plant", "dining table"]
    assert class_numbers(ours, theirs).tolist() == class_numbers(theirs, ours).tolist() == list(range(6))
    assert class_numbers(["sofa", "couch"], ["couch"]).tolist() == [-1, 0]
    assert class_numbers(["couch", "tv"], ["sofa", "couch"]).tolist() == [1, -1]
