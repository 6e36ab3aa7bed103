"""Data for the tests: small made-up sets, and the way to the real ones."""

import json
import os
import random
import shutil
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from yolov1.core.detections import Detections
from yolov1.datasets.dataset import Sample

ROOT = Path(__file__).parents[1]
CAT, ASTRONAUT = ROOT / "examples/cat.jpg", ROOT / "examples/astronaut.jpg"
LARGE = ROOT / "weights/large.safetensors"
FIXTURES = ROOT / "tests/fixtures"


def shared(name):
    """A path in the `shared` folder beside the checkout, whose data may not be redistributed."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
    return path


@contextmanager
def chromium():
    """A headless browser."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chrome", "Google Chrome"))), None)
    if not program:
        assert not os.environ.get("CI"), "CI must test the pages"
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def noise_image(path, size=(100, 80), **options):
    """An image of noise that differs with its name."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(list(str(path).encode())).integers(0, 256, (*size[::-1], 3), np.uint8)
    Image.fromarray(pixels).save(path, **options)
    return path


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def voc_xml(*objects, head=""):
    """Objects are (name, xmin, ymin, xmax, ymax), with more XML after them if need be."""
    parts = [
        f"<object><name>{name}</name>{''.join(more)}<bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for name, a, b, c, d, *more in objects
    ]
    return "\n".join([f"<annotation>{head}", *parts, "</annotation>"])


def shapes_dataset(root, count=8):
    """Red squares and blue discs, in bare YOLO folders."""
    chance = random.Random(0)
    write(root / "classes.txt", "square\ndisc\n")
    (root / "images").mkdir()
    for number in range(count):
        image, rows = Image.new("RGB", (160, 120), (200, 200 - 5 * number, 190)), []
        for label in (0, 1):
            side = chance.randint(34, 50)
            x, y = 80 * ((label + number) % 2) + chance.randint(2, 78 - side), chance.randint(2, 118 - side)
            pen = ImageDraw.Draw(image)
            (pen.ellipse if label else pen.rectangle)((x, y, x + side - 1, y + side - 1), "blue" if label else "red")
            rows.append(f"{label} {(x + side / 2) / 160} {(y + side / 2) / 120} {side / 160} {side / 120}\n")
        image.save(root / f"images/{number}.png")
        write(root / f"labels/{number}.txt", "".join(rows))
    return root


def sample(boxes, labels, difficult=None, crowd=None):
    boxes, none = np.array(boxes, float).reshape(-1, 4), [False] * len(labels)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return Sample(
        Path("x.jpg"),
        500,
        500,
        boxes,
        np.array(labels, int),
        np.array(difficult or crowd or none, bool),
        np.array(crowd or none, bool),
        areas,
    )


def detections(boxes, scores, labels, classes):
    return Detections(
        np.array(boxes, float).reshape(-1, 4), np.array(scores, float), np.array(labels, int), tuple(classes), 500, 500
    )


def played(path):
    """The time, width and height of each frame that a player shows."""
    import av

    with av.open(str(path)) as file:
        return [(frame.time, frame.width, frame.height) for frame in file.decode(video=0)]


def clip(path, image, milliseconds, codec="libx264", rotation=0, flip=False, sound=False, format=None):
    """A video with a frame at each of the given times. `image` is one for all frames, or a list."""
    import av

    images = image if isinstance(image, list) else [image] * len(milliseconds)
    with av.open(str(path), "w", format=format) as file:
        stream = file.add_stream(codec, 25, {"preset": "ultrafast", "g": "10"} if codec == "libx264" else {})
        coder = stream.codec_context
        coder.width, coder.height, coder.pix_fmt, coder.time_base = *images[0].size, "yuv444p", Fraction(1, 1000)
        if rotation or flip:
            stream.set_display_rotation(rotation, hflip=flip)
        audio = file.add_stream("aac", 44100, layout="mono") if sound else None
        for time, one in zip(milliseconds, images, strict=True):
            frame = av.VideoFrame.from_image(one)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
        if audio:
            wave = np.sin(np.arange(44 * milliseconds[-1], dtype=np.float32) / 16)[None] / 2
            tone = av.AudioFrame.from_ndarray(wave, "fltp", "mono")
            tone.sample_rate, tone.pts = 44100, 0
            file.mux([*audio.encode(tone), *audio.encode(None)])
    return Path(path)
