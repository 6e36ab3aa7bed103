"""A Detector in other processes. Each case runs in a process of its own, so that a hang is a failure."""

import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import CAT, write

from yolov1 import Detector, Yolov1Error
from yolov1.core.locate import model_file

FORK = """
import os, signal, sys
from yolov1 import Detector
cat, engine = sys.argv[1:]
used, idle = (Detector(engine=engine, device="cpu", threads=2) for _ in range(2))
used(cat), idle(cat)
if os.fork() == 0:
    signal.alarm(40)
    print(used(cat).names, used([cat] * 9)[8].names, Detector(device="cpu")(cat).names, flush=True)
    sys.exit()  # the interpreter's whole shutdown runs, as in a web server's worker
print(os.wait()[1], used(cat).names)
"""
POOL = """
import multiprocessing, sys
from yolov1 import Detector
if __name__ == "__main__":
    cat, method = sys.argv[1:]
    detector = Detector(classes="cat")
    detector(cat)
    with multiprocessing.get_context(method).Pool(2) as pool:
        print([(found.names, found.draw().size) for found in pool.map_async(detector, [cat] * 2).get(40)])
"""


def output_of(script, *arguments):
    command = [sys.executable, write("script.py", script), CAT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout.splitlines()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("engine", ["onnx", "openvino", "torch"])
def test_a_used_detector_works_on_both_sides_of_a_fork(engine):
    if engine != "onnx" and not find_spec(engine):
        pytest.skip(f"needs {engine}")
    assert output_of(FORK, engine) == ["['cat'] ['cat'] ['cat']", "0 ['cat']"]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_of_processes_takes_a_detector_and_returns_results(method):
    assert output_of(POOL, method) == [str([(["cat"], (451, 300))] * 2)]


def test_a_pickled_detector_keeps_its_options_and_finds_its_model(monkeypatch):
    shutil.copyfile(model_file("small", ".onnx"), "own.onnx")
    detector = Detector("own.onnx", threshold=0.01, classes="dog,cat", bgr=True)
    stored = pickle.dumps(detector)
    monkeypatch.chdir(write("elsewhere/x", "").parent)
    copy = pickle.loads(stored)
    assert (copy.threshold, copy.classes, copy.bgr) == (0.01, ("cat", "dog"), True)
    assert json.dumps(copy(CAT).to_dict()) == json.dumps(detector(CAT).to_dict())
    found = pickle.loads(pickle.dumps(copy(np.zeros((20, 30, 3), np.uint8))))
    assert found.draw().size == (30, 20)


def test_a_model_that_was_replaced_meanwhile_is_refused():
    shutil.copyfile(model_file("small", ".onnx"), "own.onnx")
    stored = pickle.dumps(Detector("own.onnx"))
    Path("own.onnx").write_bytes(Path("own.onnx").read_bytes().replace(b'"cat"', b'"rat"'))
    with pytest.raises(Yolov1Error, match=r"own\.onnx: has changed"):
        pickle.loads(stored)


@pytest.mark.skipif(sys.platform != "linux", reason="asks glibc for the stack that signal handlers run on")
def test_freeing_openvino_detectors_leaves_signal_handlers_a_stack():
    script = f"""
import ctypes, gc
from yolov1 import Detector
def signal_stack():
    ctypes.CDLL(None).sigaltstack(None, stack := (ctypes.c_size_t * 3)())
    return stack[0]
first, second = (Detector(engine="openvino") for _ in range(2))
first({str(CAT)!r})
stack = signal_stack()
second({str(CAT)!r})
assert signal_stack() == stack  # a second stack would put the first one back after that was freed
del first, second
gc.collect()
assert signal_stack() == stack
"""
    subprocess.run([sys.executable, "-c", script], check=True)
