"""The command in a process of its own: signals, closed streams, and several at once."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image
from streaming import camera, motion_jpeg
from support import CAT, clip, played

from yolov1.core.files import results_folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
# A background job's children ignore SIGINT, which a user's shell does not.
SCRIPT = "import signal; signal.signal(2, signal.default_int_handler); from yolov1.cli.main import main; main()"


def started(*arguments):
    command = [sys.executable, "-c", SCRIPT, "detect", *map(str, arguments), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "in.mp4"
    return clip(path, Image.open(CAT).resize((224, 150)), range(0, 20_000, 40), sound=True)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_leaves_every_output_whole(long_clip, name):
    number, formats = getattr(signal, name), ("video", "jsonl", "csv", "coco", "mot")
    with started(long_clip, "--out", "out", "--line", "0,.9,1,.9", "--format", *formats) as process:
        for _ in range(50):
            process.stdout.readline()
        process.send_signal(number)
        process.send_signal(number)  # as `timeout` does
        _, errors = process.communicate()
    assert process.returncode == (-number if name == "SIGKILL" else 128 + number) and "Traceback" not in errors
    lines = [json.loads(line) for line in Path("out/detections.jsonl").read_text().splitlines()]
    assert 50 <= len(lines) < 500
    assert len(lines) - len(played("out/videos/in.mp4")) in range(25 if name == "SIGKILL" else 2)
    rows = list(csv.DictReader(Path("out/detections.csv").read_text().splitlines()))
    counts = [
        len(rows),
        len(json.loads(Path("out/coco.json").read_text())),
        len(Path("out/mot/in.txt").read_text().split()),
    ]
    assert counts == pytest.approx([len(lines)] * 3, abs=1) and rows[-1]["track_id"] == "1"
    assert json.loads(Path("out/counts.json").read_text())[0]["objects"] == {"cat": 1}


def test_a_kill_loses_under_a_second_of_a_slow_live_source():
    with (
        camera(motion_jpeg(100, pause=0.25)) as address,
        started(address, "--out", "out", "--format", "video") as process,
    ):
        last = [json.loads(process.stdout.readline()) for _ in range(8)][-1]
        process.kill()
    assert last["time"] - played("out/videos/stream.mp4")[-1][0] < 1


def test_ctrl_c_does_not_wait_for_a_stalled_stream():
    with camera(motion_jpeg(3, then="stall")) as address, started(address) as process:
        while json.loads(process.stdout.readline())["frame"] < 2:
            pass
        process.send_signal(signal.SIGINT)
        began = time.monotonic()
        assert process.wait() == 130
    assert time.monotonic() - began < 8  # the stream's own timeout is 10 s


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams_do_no_harm(closed):
    subprocess.run(
        ["sh", "-c", f'"$0" -m yolov1 detect "$1" --out out --json {closed}', sys.executable, CAT], check=True
    )
    assert json.loads(Path("out/detections.jsonl").read_text())["width"] == 451


@pytest.mark.parametrize("out", [None, Path("out")])
def test_commands_that_start_together_each_get_a_folder(out):
    with ThreadPoolExecutor(16) as pool:
        folders = list(pool.map(lambda _: results_folder(out, "detect"), range(64)))
    assert len(set(folders)) == 64
