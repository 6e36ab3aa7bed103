"""What the benchmarks share: the peer's environment, and workers that take turns."""

import json
import os
import platform
import subprocess
import sys
import time
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from yolov1.core.locate import cache_folder
from yolov1.core.parallel import usable_cores

HERE = Path(__file__).parent
PEER_HOME = cache_folder() / "peer"
PEER_PACKAGES = ["ultralytics", "onnx", "onnxslim", "onnxruntime", "openvino", "nncf"]
OFFLINE = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "YOLO_CONFIG_DIR": str(PEER_HOME),
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "NNCF_CI": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # without cached bytecode, the peer would start several times as slowly
}


def peer_python(given: Path | None) -> Path:
    """An interpreter that has Ultralytics. It is AGPL, so it lives in an environment of its own."""
    PEER_HOME.mkdir(parents=True, exist_ok=True)
    python = given or PEER_HOME / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not given and not (PEER_HOME / "installed").exists():
        venv.create(PEER_HOME / "venv", with_pip=True)
        subprocess.run([python, "-m", "pip", "install", *PEER_PACKAGES], check=True, stdout=sys.stderr)
        (PEER_HOME / "installed").touch()
    return python.absolute()


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    names = (
        [line.partition(":")[2].strip() for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    return f"{names[0] if names else platform.processor()}, {usable_cores()} cores"


class Timing(NamedTuple):
    first_line: float
    """Seconds from the process's start to its first line of output."""
    seconds: float
    megabytes: float


def timed_process(command: Sequence[str | Path]) -> Timing:
    """Run a command through a small process of its own, since a child's peak memory starts from its parent's."""
    watched = [sys.executable, "-S", HERE / "stopwatch.py", *command]
    done = subprocess.run(watched, capture_output=True, text=True, env=os.environ | OFFLINE)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    return Timing(*map(float, done.stdout.split()))


class Worker:
    """A process that answers requests one at a time, so that contenders can be interleaved."""

    def __init__(self, python: str | Path, side: str) -> None:
        self._process = subprocess.Popen(
            [python, HERE / "worker.py", side],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=PEER_HOME,
            env=os.environ | OFFLINE,
        )

    def ask(self, task: str, form: str, source: object = None) -> float:
        assert self._process.stdin and self._process.stdout
        print(json.dumps([task, form, source]), file=self._process.stdin, flush=True)
        answer = float(self._process.stdout.readline())
        time.sleep(0.25)  # thread pools spin for a while after their work, which would slow the next contender
        return answer
