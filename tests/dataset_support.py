"""Small datasets for the tests of the readers."""

from support import noise_image, write

from yolov1 import load_dataset

ROW = "0 0.5 0.5 0.2 0.5\n"
BOX = [40, 20, 60, 60]


def contents(source):
    dataset = load_dataset(source)
    return {
        split: [
            (dataset.names[label], box)
            for s in samples
            for label, box in zip(s.labels, s.boxes.round(3).tolist(), strict=True)
        ]
        for split, samples in dataset.splits.items()
    }


def problems(source):
    return [str(problem) for problem in load_dataset(source).problems]


def yolo(root, *splits, rows=ROW):
    for split in splits:
        noise_image(f"{root}/{split}/images/a.jpg")
        write(f"{root}/{split}/labels/a.txt", rows)


def coco(path, categories, category, name="a.jpg", **more):
    annotations = [{"id": 1, "image_id": 7, "category_id": category, "bbox": [40, 20, 20, 40]}]
    listed = [{"id": number, "name": text, "supercategory": "things"} for number, text in categories.items()]
    return write(
        path, {"images": [{"id": 7, "file_name": name, **more}], "annotations": annotations, "categories": listed}
    )
