"""The example scripts, run as a user would run them."""

import json
import runpy
import socket
import subprocess
import sys
from http.client import HTTPConnection

import numpy as np
import pytest
from support import CAT, ROOT, clip, write

from yolov1.media.images import read_image

WSGI = """
import json
from yolov1 import Detector
detector = Detector(threads=2)
detector({cat!r})
def app(environ, start_response):
    start_response("200 OK", [])
    return [json.dumps(detector(environ["wsgi.input"]).names).encode()]
"""


def test_the_opencv_loop_finds_the_cat_and_keeps_its_colours(monkeypatch, capsys):
    cv2, _ = pytest.importorskip("cv2"), pytest.importorskip("av")
    image = read_image(CAT).image.resize((448, 300))
    monkeypatch.setattr(sys, "argv", ["", str(clip("in.mp4", image, [0, 40, 80])), "out.mp4"])
    runpy.run_path(str(ROOT / "examples/opencv_loop.py"))
    assert capsys.readouterr().out.splitlines() == ["['cat']"] * 3
    written = cv2.VideoCapture("out.mp4").read()[1]
    assert np.median(np.abs(written[..., ::-1].astype(int) - image)) < 8


def test_the_fastapi_service_answers_and_names_bad_input():
    client = pytest.importorskip("fastapi.testclient").TestClient(
        runpy.run_path(str(ROOT / "examples/fastapi_service.py"))["app"]
    )
    cat = {"image": ("cat.jpg", CAT.read_bytes())}
    answer = client.post("/detect", files=cat).json()
    assert (answer["source"], [one["label"] for one in answer["detections"]]) == ("cat.jpg", ["cat"])
    assert client.post("/detect?classes=dog", files=cat).json()["detections"] == []
    for query, files, words in (("", {"image": b"text"}, "is not an image"), ("?threshold=7", cat, "from 0 to 1")):
        refusal = client.post(f"/detect{query}", files=files)
        assert refusal.status_code == 422 and words in refusal.text


def test_gunicorn_may_preload_a_detector_that_has_run():
    pytest.importorskip("gunicorn.arbiter")
    write("service.py", WSGI.format(cat=str(CAT)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers", "2", "--bind", f"fd://{listener.fileno()}", "--no-control-socket"]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "service:app"], pass_fds=[listener.fileno()]
        )
        try:
            for _ in range(4):
                connection = HTTPConnection(*listener.getsockname(), timeout=30)
                connection.request("POST", "/", CAT.read_bytes())
                assert json.load(connection.getresponse()) == ["cat"]
        finally:
            server.terminate()
        assert server.wait(20) == 0  # a worker that hung at exit would take 30 seconds
