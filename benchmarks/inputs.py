"""Inputs of any size, made in the current folder from the images in its `photos`. Their labels are random."""

import json
import math
import random
from functools import cache
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageCms

from yolov1.core.presets import PRESETS
from yolov1.nn.paper import dense, table
from yolov1.nn.plain import Map

chance = random.Random(0)


@cache
def _photos() -> list[Path]:
    return sorted(Path("photos").iterdir())


def _link(folder: Path, count: int) -> str:
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number}.jpg").hardlink_to(_photos()[number % len(_photos())])
    return str(folder)


def _box() -> list[float]:
    return [round(chance.uniform(low, high), 5) for low, high in ((0.1, 0.9), (0.1, 0.9), (0.03, 0.2), (0.03, 0.2))]


@cache
def images(count: int) -> str:
    return _link(Path(f"images-{count}"), count)


@cache
def phone_photos(count: int) -> str:
    """12 megapixels of real detail, with an EXIF rotation and a colour profile that is not sRGB."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile = profile.replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))
    profile[int.from_bytes(profile[profile.index(b"rXYZ") + 4 :][:4]) + 10] += 20  # a deeper red
    tags, folder = Image.Exif(), Path(f"phone-{count}")
    tags[0x0112] = 6
    folder.mkdir()
    for number in range(count):
        canvas = Image.new("RGB", (3000, 4000))
        for place in range(64):
            canvas.paste(Image.open(chance.choice(_photos())).resize((375, 500)), (place % 8 * 375, place // 8 * 500))
        canvas.rotate(90, expand=True).save(folder / f"{number}.jpg", quality=90, exif=tags, icc_profile=bytes(profile))
    return str(folder)


@cache
def clip(frames: int, width: int, height: int) -> str:
    """A slow pan over a photo."""
    wide = np.asarray(Image.open(_photos()[0]).convert("RGB").resize((2 * width, height)))
    name = f"{frames}-{width}.mp4"
    with av.open(name, "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "veryfast"}, width=width, height=height)
        for number in range(frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(wide[:, number % width :][:, :width].copy(), "rgb24")))
        file.mux(stream.encode(None))
    return name


@cache
def yolo_set(count: int, boxes: int = 8, classes: int = 20) -> str:
    """`count` training images, and a tenth as many other ones for validation."""
    root = Path(f"yolo-{count}-{boxes}-{classes}").absolute()
    _link(root / "train/images", count)
    (root / "val/images").mkdir(parents=True)
    for number in range(count // 10):  # a byte more, so that they are no copies
        (root / f"val/images/{number}.jpg").write_bytes(b"\xff\xd8\xff" + chance.choice(_photos()).read_bytes()[2:])
    for image in list(root.glob("*/images/*")):
        (labels := image.parents[1] / "labels").mkdir(exist_ok=True)
        rows = (" ".join(map(str, [chance.randrange(classes), *_box()])) for _ in range(boxes))
        (labels / f"{image.stem}.txt").write_text("\n".join(rows))
    names = [*PRESETS["small"].names, *(f"class {number}" for number in range(20, classes))]
    (root / "data.yaml").write_text(f"path: {root}\ntrain: train/images\nval: val/images\nnames: {json.dumps(names)}")
    return str(root / "data.yaml")


@cache
def coco_set(count: int) -> str:
    """30 boxes an image, with outlines as COCO has: 25 kB an image."""
    folder = Path(_link(Path(f"coco-{count}"), count))
    outline = json.dumps([[round(chance.uniform(0, 500), 2) for _ in range(92)]])
    images = [{"id": number, "file_name": f"{number}.jpg", "width": 500, "height": 375} for number in range(count)]
    categories = [{"id": number, "name": str(number)} for number in range(1, 81)]
    with (folder / "train.json").open("w") as file:
        file.write(f'{{"images":{json.dumps(images)},"categories":{json.dumps(categories)},"annotations":[')
        for number in range(30 * count):
            ids = f'"id":{number},"image_id":{number % count},"category_id":{number % 80 + 1}'
            box = [round(100 * value, 2) for value in _box()]
            file.write("," * bool(number) + f'{{{ids},"bbox":{box},"segmentation":{outline}}}')
        file.write("]}")
    return str(folder)


@cache
def class_folders(count: int) -> str:
    for name in range(10):
        _link(Path(f"classes-{count}/{name}"), count // 10)
    return f"classes-{count}"


@cache
def darknet_files(preset: str) -> str:
    """A published network's .cfg, and random .weights."""
    spec, values = PRESETS[preset], 0
    sections, shape = [f"[net]\nwidth={spec.size}\nheight={spec.size}"], Map(3, spec.size)
    for layer in (*table(spec), dense(spec.grid**2 * spec.depth, "linear")):
        kind = {"conv": "convolutional", "pool": "maxpool", "dense": "connected", "dropout": "dropout"}[layer.kind]
        options = f"filters={layer.width}\noutput={layer.width}\nsize={layer.size}\nstride={layer.stride}\npad=1"
        sections.append(f"[{kind}]\n{options}\nactivation={layer.activation}")
        values += layer.width * (1 + (shape.values if layer.kind == "dense" else shape.channels * layer.size**2))
        shape = shape.after(layer)
    Path(f"{preset}.cfg").write_text("\n".join([*sections, "[detection]\nside=7\nnum=2\nclasses=20\nsqrt=1"]))
    with Path(f"{preset}.weights").open("wb") as file:
        np.array([0, 1, 0, 0], "<i4").tofile(file)
        (np.random.default_rng(0).standard_normal(values, np.float32) / math.sqrt(9000)).tofile(file)
    return preset
