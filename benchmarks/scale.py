"""Time every verb, with its peak memory, on small inputs and on very large ones that it makes from a few photos.

python benchmarks/scale.py FOLDER_OF_PICTURES [--only WORD]
"""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cyclopts
from harness import hardware
from PIL import Image

from yolov1.media.sources import expand

chance = random.Random(0)
TINY = str(Path(__file__).resolve().parents[1] / "tests/fixtures/format1.safetensors")


def box() -> list[float]:
    return [round(chance.uniform(low, high), 5) for low, high in ((0.1, 0.9), (0.1, 0.9), (0.03, 0.2), (0.03, 0.2))]


@cache
def pictures(count: int) -> str:
    """Hard links to the photos, over and over."""
    folder, photos = Path(f"{count}-pictures"), sorted(Path("photos").iterdir())
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.jpg").hardlink_to(photos[number % len(photos)])
    return str(folder)


@cache
def big_photos() -> str:
    Path("big").mkdir()
    for photo in sorted(Path("photos").iterdir())[:20]:
        Image.open(photo).resize((4000, 3000)).save(Path("big", photo.name), quality=92)
    return "big"


@cache
def yolo_set(count: int, boxes: int, classes: int) -> str:
    root = Path(f"yolo-{count}-{boxes}-{classes}")
    shutil.copytree(pictures(count), root / "images", copy_function=os.link)
    (root / "labels").mkdir()
    (root / "classes.txt").write_text("person\n" + "".join(f"class {n}\n" for n in range(1, classes)))
    for number in range(count):
        rows = (" ".join(map(str, [chance.randrange(classes), *box()])) for _ in range(boxes))
        (root / "labels" / f"{number}.txt").write_text("\n".join(rows))
    return str(root)


@cache
def coco_set(count: int, boxes: int) -> str:
    """With outlines, as COCO has: about 830 bytes for each box."""
    folder, outline = Path(pictures(count)), json.dumps([[round(chance.uniform(0, 500), 2) for _ in range(92)]])
    with (folder / "train.json").open("w") as file:
        images = [{"id": n, "file_name": f"{n}.jpg"} for n in range(count)]
        file.write(json.dumps({"images": images, "categories": [{"id": n, "name": str(n)} for n in range(80)]})[:-1])
        for number in range(count * boxes):
            annotation = {
                "id": number,
                "image_id": number % count,
                "category_id": number % 80,
                "bbox": [round(100 * v, 2) for v in box()],
            }
            file.write(
                ("," if number else ',"annotations":[') + json.dumps(annotation)[:-1] + f',"segmentation":{outline}}}'
            )
        file.write("]}")
    return str(folder / "train.json")


def video(frames: int) -> list[str]:
    """A long clip with a tiny model, so that the memory of reading and writing is what shows."""
    import av

    frame = av.VideoFrame.from_image(Image.open(min(Path("photos").iterdir())).resize((320, 240))).reformat(
        format="yuv420p"
    )
    with av.open(f"{frames}.mp4", "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "ultrafast"}, width=320, height=240)
        for frame.pts in range(frames):
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    subprocess.run(
        [sys.executable, "-m", "yolov1", "detect", "photos", "--model", TINY], capture_output=True, check=True
    )  # exports it
    return ["detect", f"{frames}.mp4", "--model", TINY]


CASES: dict[str, Callable[[], list[str]]] = {
    "detect, 100 pictures": lambda: ["detect", pictures(100), "--json"],
    "detect, 10,000 pictures": lambda: ["detect", pictures(10_000), "--json"],
    "detect and draw, 100 pictures": lambda: ["detect", pictures(100)],
    "detect, 20 photos of 12 megapixels": lambda: ["detect", big_photos(), "--json"],
    "detect and draw, the same": lambda: ["detect", big_photos()],
    "explain, a photo of 12 megapixels, small": lambda: [
        "explain",
        str(min(Path(big_photos()).iterdir())),
        "--model",
        "small",
    ],
    "detect and record, 200 frames, a tiny model": lambda: video(200),
    "detect and record, 20,000 frames, a tiny model": lambda: video(20_000),
    "check, 5,000 label files": lambda: ["check", yolo_set(5000, 8, 20)],
    "check, 50,000 label files": lambda: ["check", yolo_set(50_000, 8, 20)],
    "check, a 500 MB COCO file of 20,000 pictures": lambda: ["check", coco_set(20_000, 30)],
    "check --out, 1,000 classes, 100 pictures of 500 boxes": lambda: [
        "check",
        yolo_set(100, 500, 1000),
        "--out",
        "pages",
    ],
    "train one epoch, the same": lambda: ["train", yolo_set(100, 500, 1000), "--epochs", "1", "--out", "crowded"],
    "eval --out of that model, the same": lambda: [
        "eval",
        yolo_set(100, 500, 1000),
        "--model",
        "crowded",
        "--out",
        "pages",
    ],
    "train one epoch, 200 pictures": lambda: ["train", yolo_set(200, 8, 20), "--epochs", "1"],
    "train one epoch, 2,000 pictures": lambda: ["train", yolo_set(2000, 8, 20), "--epochs", "1"],
    "export --nms": lambda: ["export", "small", "--nms"],
}


def main(photos: Path, /, *, only: str = "") -> None:
    """Run the cases whose names hold `only`."""
    files = [Path(str(file)).resolve() for file in list(expand([photos]))[:200]]
    print(f"{hardware()}\n\n| command | s | peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("photos").mkdir()
        for file in files:
            shutil.copy(file, "photos")
        for name in (name for name in CASES if only in name):
            command = [sys.executable, "-m", "yolov1", *CASES[name]()]
            began = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                _, status, usage = os.wait4(process.pid, 0)
            print(
                f"| {name} | {time.perf_counter() - began:.1f} | {usage.ru_maxrss / 1e3:.0f} |"
                + " failed" * bool(status),
                flush=True,
            )


if __name__ == "__main__":
    cyclopts.run(main)
