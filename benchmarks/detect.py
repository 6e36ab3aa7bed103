"""Time detection, file to boxes, beside Ultralytics' nano models.

python benchmarks/detect.py FOLDER_OF_PICTURES [--video FILE]
"""

import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import cyclopts
from harness import PEER_HOME, Worker, hardware, peer_python, timed_process

from yolov1.media.sources import expand

GOALS = {
    "lead at 640": 2.2,
    "lead over yolo26n float32 at 448": 2.0,
    "lead at start": 5.0,
    "MB": 250,
    "help seconds": 0.2,
}


def main(
    pictures: Path, /, *, video: Path | None = None, count: int = 60, rounds: int = 5, python: Path | None = None
) -> None:
    """Print the medians of interleaved rounds. `python` is an interpreter that already has Ultralytics."""
    python = peer_python(python)
    engines = ["onnx", "openvino"] if find_spec("openvino") else ["onnx"]
    us, peer = Worker(sys.executable, "yolov1"), Worker(python, "peer")
    forms = {f"{model}/{engine}": us for model in ("small", "classic") for engine in engines}
    forms |= {
        f"{m}/{kind}/{size}": peer
        for size in (640, 448)
        for m in ("yolo26n", "yolo11n")
        for kind in ("torch", "onnx", "openvino")
    }
    forms |= {f"yolo26n/int8/{size}": peer for size in (640, 448)}

    with tempfile.TemporaryDirectory() as folder:
        files = [shutil.copy(str(file), folder) for file in list(expand([pictures]))[-count:]]
        tasks = {"single": files, "folder": folder} | ({"video": str(video.resolve())} if video else {})
        peer.ask("calibration", "", folder)
        times: dict[tuple[str, str], list[float]] = {}
        for _ in range(rounds + 1):
            for task, source in tasks.items():
                for form, worker in forms.items():
                    if "/torch/" not in form or len(times.get((form, task), [])) < 2:  # far from the fastest: one round
                        times.setdefault((form, task), []).append(worker.ask(task, form, source))
        ms = {key: median(values[1:]) for key, values in times.items()}  # the first round warms up

        print(f"{hardware()}; ms a picture, the median of {rounds} interleaved rounds of {len(files)} pictures\n")
        print(f"| form | {' | '.join(tasks)} |\n|---|{'---|' * len(tasks)}")
        for form in forms:
            print(f"| {form} | {' | '.join(f'{ms[form, task]:.1f}' for task in tasks)} |")
        print()
        rivals = {
            "the fastest peer at 640": "/640",
            "the fastest peer at 448": "/448",
            "yolo26n in float32 at 448": "yolo26n/onnx/448",
        }
        for engine in engines:
            for title, ending in rivals.items():
                leads = (
                    min(ms[f, task] for f in forms if f.endswith(ending)) / ms[f"small/{engine}", task]
                    for task in tasks
                )
                print(
                    f"small/{engine} against {title}:",
                    ", ".join(f"{t} {lead:.2f}x" for t, lead in zip(tasks, leads, strict=True)),
                )
        starts(python, files[0], engines, rounds)
    print("\nGoals:", GOALS)


def starts(python: Path, picture: str, engines: list[str], rounds: int) -> None:
    script = "import sys; from ultralytics import YOLO; print(len(YOLO(sys.argv[1], task='detect')(sys.argv[2])[0]))"
    command = [sys.executable, "-m", "yolov1"]
    commands: dict[str, list[str | Path]] = {"yolov1 --help": [*command, "--help"]}
    commands |= {f"small/{engine}": [*command, "detect", picture, "--json", "--engine", engine] for engine in engines}
    commands |= {
        name: [python, "-c", script, PEER_HOME / name, picture] for name in ("yolo26n-640.pt", "yolo26n-640.onnx")
    }
    runs = [{name: timed_process(line) for name, line in commands.items()} for _ in range(rounds + 1)][1:]
    print("\n| process start to first result | s | peak MB |\n|---|---|---|")
    for name in commands:
        timings = [run[name] for run in runs]
        print(f"| {name} | {median(t.first_line for t in timings):.2f} | {max(t.megabytes for t in timings):.0f} |")


if __name__ == "__main__":
    cyclopts.run(main)
