"""RTSP against a real server, MediaMTX, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from itertools import islice
from urllib.parse import quote

import av
import numpy as np
import pytest
from PIL import Image
from support import CAT, played, write

from yolov1.media import streams, video
from yolov1.media.recording import Recording, encodable
from yolov1.media.streams import Stream

PASSWORD = "hunter2@#&="


def free_port(kind=socket.SOCK_STREAM):
    """An even port that is free, as is the next one. RTP needs such a pair."""
    for _ in range(100):
        with socket.socket(type=kind) as first, socket.socket(type=kind) as second, suppress(OSError):
            first.bind(("127.0.0.1", 0))
            port = first.getsockname()[1]
            second.bind(("127.0.0.1", port ^ 1))
            return port & ~1
    raise OSError("no two neighbouring ports are free")


class Camera(ExitStack):
    """The server, and a thread that publishes H.264 and AAC to it at 20 frames a second."""

    def __init__(self, transport="tcp", authentication="basic"):
        super().__init__()
        self.port, rtp = free_port(), free_port(socket.SOCK_DGRAM)
        self.address = f"rtsp://viewer:{quote(PASSWORD, '')}@127.0.0.1:{self.port}/live"
        self.transport, self.sending = transport, threading.Event()
        users = [
            {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
            {"user": "camera", "pass": "camera", "permissions": [{"action": "publish"}]},
        ]
        ports = {"rtspAddress": self.port, "rtpAddress": rtp, "rtcpAddress": rtp + 1}
        settings = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        settings |= {"rtspTransports": [transport], "rtspAuthMethods": [authentication], "authInternalUsers": users}
        write("server.yml", json.dumps(settings | {"paths": {"live": {}}}))

    def start(self):
        others = {f"MTX_{name}": "no" for name in ("RTMP", "HLS", "WEBRTC", "SRT", "MOQ")}
        options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | others}
        server = self.enter_context(subprocess.Popen(["mediamtx", "server.yml"], **options))
        self.callback(server.kill)
        assert any("[RTSP]" in line for line in server.stdout)
        publisher = threading.Thread(target=self._publish, args=(stop := threading.Event(),))
        self.sending.set()
        publisher.start()
        self.callback(publisher.join)
        self.callback(stop.set)
        self.callback(server.kill)
        assert any("is publishing" in line for line in server.stdout)
        return self

    def _publish(self, stop):
        address, image = f"rtsp://camera:camera@127.0.0.1:{self.port}/live", Image.open(CAT).resize((224, 150))
        with suppress(av.FFmpegError), av.open(address, "w", "rtsp", {"rtsp_transport": self.transport}) as file:
            frames = file.add_stream("libx264", 20, {"preset": "ultrafast", "tune": "zerolatency", "g": "5"})
            frames.codec_context.width, frames.codec_context.height = image.size
            sound, began = file.add_stream("aac", 16000, layout="mono"), time.monotonic()
            for number in range(100_000):
                if stop.wait(max(0, began + number / 20 - time.monotonic())):
                    return
                frame = av.VideoFrame.from_image(image)
                tone = av.AudioFrame.from_ndarray(np.sin(np.arange(800, dtype="f") / 4)[None] / 2, "fltp", "mono")
                frame.pts, frame.time_base = number, Fraction(1, 20)
                tone.pts, tone.time_base, tone.sample_rate = 800 * number, Fraction(1, 16000), 16000
                packets = [*frames.encode(frame), *sound.encode(tone)]
                if self.sending.is_set():
                    file.mux(packets)


@pytest.fixture(autouse=True)
def server_program(monkeypatch):
    if not shutil.which("mediamtx"):
        pytest.skip("needs mediamtx on the PATH; conda-forge has it")
    monkeypatch.setattr(video, "TIMEOUT_SECONDS", 3.0)
    monkeypatch.setattr(streams, "RETRY_SECONDS", 0.2)


@pytest.mark.parametrize(("transport", "authentication"), [("tcp", "basic"), ("tcp", "digest"), ("udp", "basic")])
def test_detection_with_a_password(detector, transport, authentication):
    with Camera(transport, authentication) as camera, closing(detector.stream(camera.start().address)) as results:
        found = list(islice(results, 8))
    assert {one.names[0] for one in found} == {"cat"}
    assert found[0].source == f"rtsp://***@127.0.0.1:{camera.port}/live"
    assert (found[-1].time - found[2].time) / (found[-1].frame - found[2].frame) == pytest.approx(1 / 20, abs=0.005)


def test_a_wrong_password_is_named(cli):
    with Camera() as camera:
        camera.start()
        result = cli("detect", camera.address.replace("hunter2", "hunter22"))
    assert result.status == 1 and "401 Unauthorized" in result.err and "hunter2" not in result.err


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_a_stall_is_named(transport):
    with Camera(transport) as camera, Stream(camera.start().address, False, 0, print) as stream:
        items = iter(stream)
        next(items)
        camera.sending.clear()
        *_, fault = items
    assert fault.cause == "sent no frame for 3 s"


@pytest.mark.parametrize(("transport", "event"), [("tcp", "restart"), ("udp", "restart"), ("tcp", "stall")])
def test_a_stream_and_its_recording_continue_after_a_restart_or_a_stall(tmp_path, transport, event):
    notices, times = [], []

    def notify(message):
        notices.append(message)
        if len(notices) == 1:
            camera.start() if event == "restart" else camera.sending.set()

    with (
        Camera(transport) as camera,
        Stream(camera.start().address, True, 20, notify) as stream,
        Recording(tmp_path / "out.mp4", stream.info, stream.sounds, stream.info.rate) as recording,
    ):
        for frame in islice(stream, 30):
            recording.write(encodable(frame.image), frame.time)
            times.append(frame.time)
            if len(times) == 10:
                camera.close() if event == "restart" else camera.sending.clear()
    assert len(notices) == 2 and "connected again" in notices[1]
    assert np.diff(times).min() > 0 and np.diff(times).max() > 0.2
    assert [frame[0] for frame in played("out.mp4")] == pytest.approx(times, abs=0.001)
    with av.open("out.mp4") as file:
        sound = np.hstack([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    assert len(sound) / 48000 == pytest.approx(times[-1], abs=0.4) and sound[-9600:].std() > 0.2
