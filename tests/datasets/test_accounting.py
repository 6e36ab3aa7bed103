"""The rule of every layout: each image, label file and list is either used, or reported with its reason."""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import voc_xml, write

from yolov1 import load_dataset
from yolov1.core.errors import FileError

SUBSETS = {
    "train": "train",
    "Validation": "val",
    "eval": "val",
    "test": "test",
    "holdout": "test",
    "test/train": "test",
}
PER_IMAGE = {"yolo": ".txt", "yaml": ".txt", "voc": ".xml", "labelme": ".json"}
LAYOUTS = [*PER_IMAGE, "coco", "cvat", "csv"]
FAULTS = ["no image", "damaged image", "no labels", "bad box", "doubled suffix", "unlisted"]


class Item(NamedTuple):
    """Images of different subsets may share a stem. Only this one has a box that starts at `left`."""

    subset: str
    stem: str
    fault: str | None
    left: int


items = st.dictionaries(
    st.tuples(st.sampled_from([*SUBSETS, "extra"]), st.sampled_from("abc")),
    st.none() | st.sampled_from(FAULTS),
    max_size=8,
).map(
    lambda faults: [
        Item(*key, fault, 2 + 2 * n) for n, (key, fault) in enumerate(({("train", "z"): None} | faults).items())
    ]
)


def box_of(item):
    return [item.left, 8, item.left + (0 if item.fault == "bad box" else 8), 24]


def label_text(layout, item):
    left, top, right, bottom = box_of(item)
    if layout == "voc":
        return voc_xml(("cat", left + (right > left), top + 1, right, bottom))
    if layout == "labelme":
        return {"shapes": [{"label": "cat", "shape_type": "rectangle", "points": [[left, top], [right, bottom]]}]}
    return f"0 {(left + right) / 64} 0.5 {(right - left) / 32} 0.5"


def annotation_text(layout, members):
    if layout == "coco":
        images = [{"id": item.left, "file_name": f"{item.stem}.png"} for item in members]
        boxes = [
            {"image_id": i.left, "category_id": 1, "bbox": [i.left, 8, box_of(i)[2] - i.left, 16]} for i in members
        ]
        return {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}
    if layout == "cvat":
        form = '<image name="{}.png"><box label="cat" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/></image>'
        return f"<annotations>{''.join(form.format(item.stem, *box_of(item)) for item in members)}</annotations>"
    rows = ("{}.png,cat,{},{},{},{}\n".format(item.stem, *box_of(item)) for item in members)
    return "filename,class,xmin,ymin,xmax,ymax\n" + "".join(rows)


def lay_out(root, layout, dataset, apart, with_lists):
    """Write the dataset. Return each image's item, and the items that each text file labels."""
    images, texts, subsets = {}, {}, defaultdict(list)
    for item in dataset:
        folder = root / item.subset
        image = folder / ("images" if apart else "") / f"{item.stem}.png"
        image.parent.mkdir(parents=True, exist_ok=True)
        subsets[item.subset].append((item, image))
        if item.fault != "no image":
            write(image, "junk") if item.fault == "damaged image" else Image.new("L", (32, 32)).save(image)
            images[image] = item
        if layout in PER_IMAGE and item.fault != "no labels":
            name = item.stem + ".png" * (item.fault == "doubled suffix") + PER_IMAGE[layout]
            texts[write(folder / ("labels" if apart else "") / name, label_text(layout, item))] = [item]
    keys = []
    for subset, members in subsets.items():
        name = subset.replace("/", "_")
        if layout not in PER_IMAGE:
            labelled = [item for item, _ in members if item.fault != "no labels"]
            suffix = {"coco": ".json", "cvat": ".xml", "csv": ".csv"}[layout]
            file = root / (f"annotations/{name}" if apart else f"{subset}/_annotations")
            texts[write(file.with_suffix(suffix), annotation_text(layout, labelled))] = labelled
        if with_lists and subset != "extra":
            lines = (f"{image.relative_to(root)}\n" for item, image in members if item.fault != "unlisted")
            write(root / f"{name}.txt", "".join(lines))
        if subset != "extra":
            keys.append(f"{name}: {name}.txt" if with_lists else f"{name}: {subset}{'/images' * apart}")
    if layout == "yaml":
        write(root / "data.yaml", "\n".join([*keys, "names: [cat]"]))
    return images, texts


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=40)
@given(items, st.booleans(), st.booleans())
def test_every_file_is_used_or_reported_and_no_label_strays(layout, dataset, apart, with_lists):
    with tempfile.TemporaryDirectory() as folder:
        images, texts = lay_out(Path(folder), layout, dataset, apart, with_lists)
        found = load_dataset(folder)
    samples = [(split, sample) for split, members in found.splits.items() for sample in members]
    used = {images[sample.path] for _, sample in samples}
    with_boxes = {images[sample.path] for _, sample in samples if len(sample.boxes)}

    for path, item in images.items():
        assert (item in used) != (path in found.left_out), path
    for path, members in texts.items():
        assert bool(with_boxes.intersection(members)) != (path in found.left_out), path
    for path, problem in found.left_out.items():
        assert isinstance(problem, FileError) and problem in found.problems, path

    for split, sample in samples:
        item = images[sample.path]
        assert split == SUBSETS[item.subset]
        assert sample.boxes.tolist() == ([] if item.fault == "no labels" else [box_of(item)])
        assert not (item.fault == "unlisted" and with_lists and split == "train")
    assert used >= {item for item in dataset if item.subset != "extra" and item.fault in (None, "doubled suffix")}
    if all(item.subset != "extra" and not item.fault for item in dataset):
        assert found.problems == []
