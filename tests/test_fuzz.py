"""Whatever a parser is given, it ends in a result or in an error that names the file."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import noise_image, voc_xml, write

from yolov1 import load_dataset
from yolov1.core.errors import FileError
from yolov1.core.names import clean_name
from yolov1.core.presets import PRESETS
from yolov1.core.spec import FORMAT, ModelSpec
from yolov1.evaluation.files import read_detections
from yolov1.nn.darknet import import_darknet

COCO = {
    "images": [{"id": 1, "file_name": "a.png"}],
    "categories": [{"id": 1, "name": "c"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 4]}],
}
LABELS = {
    "a.txt": "0 0.5 0.5 0.2 0.2\n0 0.1 0.1 0.3 0.1 0.2 0.4",
    "a.xml": voc_xml(("c", 1, 1, 5, 5)),
    "x.json": json.dumps(COCO),
    "a.json": json.dumps({"shapes": [{"label": "c", "shape_type": "circle", "points": [[4, 4], [4, 6]]}]}),
    "x.xml": '<annotations><image name="a.png"><box label="c" xtl="1" ytl="1" xbr="5" ybr="5" rotation="9"/>'
    "</image></annotations>",
    "x.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,8,8,c,1,1,5,5\na.png,8,8,c,2,2,6,6",
    "train.txt": "./a.png\na",
    "data.yaml": "path: .\ntrain: [.]\nnames: {0: c}",
    "obj.data": "train = list.txt\nnames = list.txt",
}
CFG = "[net]\nwidth=4\nheight=4\n[convolutional]\nfilters=2\nsize=3\npad=1\n"
CFG += "[maxpool]\nstride=2\n[connected]\noutput=6\nactivation=linear\n[detection]\nside=1"
SPLINTERS = [
    b"",
    b"-",
    b"0",
    b"9" * 30,
    b"1e999",
    b"nan",
    b"\0",
    b"\xff",
    b"\n",
    b"[",
    b"{",
    b'"',
    b"null",
    b"&a ",
    b"*a",
    b"<",
    b"/" + b"x" * 300,
    b"..",
    b": ",
]
edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.sampled_from(SPLINTERS)), min_size=1, max_size=3)
thorough = settings(max_examples=150)


def mutated(text, changes):
    data = text if isinstance(text, bytes) else text.encode()
    for place, length, splinter in changes:
        start = int(place * len(data))
        data = data[:start] + splinter + data[start + length :]
    return data


@pytest.mark.parametrize("name", LABELS)
@thorough
@given(changes=edits)
def test_label_files(name, changes):
    with tempfile.TemporaryDirectory() as folder:
        noise_image(f"{folder}/a.png", (8, 8))
        if name in ("data.yaml", "obj.data", "train.txt"):
            write(f"{folder}/a.txt", LABELS["a.txt"])
            write(f"{folder}/list.txt", "a.png")
        file = write(f"{folder}/{name}", mutated(LABELS[name], changes))
        try:
            dataset = load_dataset(file)
        except FileError as error:
            assert error.file.startswith(folder) and error.cause
            return
    [sample] = [sample for samples in dataset.splits.values() for sample in samples]
    assert sample.path.name == "a.png" and len(sample.boxes) == len(sample.labels) == len(sample.areas) > 0
    assert ((sample.boxes[:, :2] >= 0) & (sample.boxes[:, :2] < sample.boxes[:, 2:]) & (sample.boxes[:, 2:] <= 8)).all()
    assert all(name and name == clean_name(name) for name in dataset.names)


@thorough
@given(changes=edits, name=st.sampled_from(["a.txt", "a.xml", "a.json"]))
def test_a_damaged_label_file_costs_only_its_own_image_and_is_never_silently_a_background(name, changes):
    with tempfile.TemporaryDirectory() as folder:
        noise_image(f"{folder}/b.png", (8, 8))
        write(f"{folder}/b{name[1:]}", LABELS[name])
        [clean] = load_dataset(folder).splits["train"]
        image, file = noise_image(f"{folder}/a.png", (8, 8)), write(f"{folder}/{name}", mutated(LABELS[name], changes))
        dataset = load_dataset(folder)
    *damaged, other = dataset.splits["train"]
    assert other.boxes.tolist() == clean.boxes.tolist()
    assert len(damaged[0].boxes) if damaged else dataset.left_out[image].file == str(file)


@thorough
@given(edits)
def test_zip_files(changes):
    if not Path("set.zip").exists():
        noise_image("set/a.png", (8, 8))
        write("set/a.txt", LABELS["a.txt"])
        shutil.make_archive("set", "zip", "set")
    try:
        [sample] = load_dataset(write("x.zip", mutated(Path("set.zip").read_bytes(), changes))).splits["train"]
    except FileError as error:
        assert error.file.startswith("x.zip")
    else:
        assert sample.path.read_bytes() == Path("set/a.png").read_bytes() and len(sample.boxes) == 2


@thorough
@given(edits, st.booleans())
def test_darknet_files(changes, in_weights):
    weights = np.array([0, 1, 0, 0], "<i4").tobytes() + np.ones(56 + 54, "<f4").tobytes()
    files = (
        write("x.cfg", CFG if in_weights else mutated(CFG, changes)),
        write("x.weights", mutated(weights, changes) if in_weights else weights),
    )
    try:
        assert all(tensor.isfinite().all() for tensor in import_darknet(*files)[1].values())
    except FileError as error:
        assert error.file.startswith("x.")


@thorough
@given(edits)
def test_model_metadata(changes):
    text = mutated(PRESETS["small"].to_json(), changes).decode(errors="replace")
    try:
        spec = ModelSpec.from_json(text, "m")
    except FileError as error:
        assert error.file == "m"
        return
    written = json.loads(text)
    assert all(getattr(spec, key) == written[key] for key in ("size", "grid", "boxes", "output") if key in written)
    assert list(spec.names) == written["names"] and ModelSpec.from_json(spec.to_json(), "m") == spec


@thorough
@given(
    edits,
    st.sampled_from(
        [
            '{"source":"a.png","detections":[{"label":"c","score":0.5,"box":[1,1,4,4]}]}',
            '[{"image_id":1,"category_id":1,"score":0.5,"bbox":[1,1,4,4]}]',
        ]
    ),
)
def test_detection_files(changes, text):
    noise_image("set/a.png", (8, 8))
    try:
        [found] = read_detections(
            write("d.json", mutated(text, changes)), load_dataset(write("set/x.json", COCO)), "train"
        ).found
        assert np.isfinite(found.boxes).all()
    except FileError as error:
        assert error.file == "d.json"


def test_entity_and_alias_bombs_are_refused():
    noise_image("set/a.png")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    write("set/a.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]>' + voc_xml(("&e10;", 1, 1, 5, 5)))
    with pytest.raises(FileError, match=r"a\.xml.*amplification"):
        load_dataset("set")
    aliases = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(10))
    for use in ("train: .\nnames: *a10", "train: *a10\nnames: [c]"):
        with pytest.raises(FileError, match="nested"):
            load_dataset(write("set/data.yaml", aliases + use))


def test_a_model_file_cannot_name_a_place_or_come_from_the_future():
    entry = PRESETS["small"].to_json()
    with pytest.raises(FileError, match="plain timm"):
        ModelSpec.from_json(json.dumps(json.loads(entry) | {"backbone": "hf-hub:someone/model"}), Path("m"))
    with pytest.raises(FileError, match="upgrade"):
        ModelSpec.from_json(entry.replace(f'"format":{FORMAT}', f'"format":{FORMAT + 1}'), Path("m"))
