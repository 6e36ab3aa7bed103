import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support import CAT, clip, shared, write

from yolov1.core.boxes import iou
from yolov1.media.live_view import LiveView
from yolov1.media.pictures import stretch
from yolov1.media.sources import redacted
from yolov1.media.video import Frame, Video

IMAGE = Image.open(CAT).convert("RGB")  # 451×300: an odd side


def played(path):
    with av.open(str(path)) as file:
        return [(frame.time, frame.width, frame.height) for frame in file.decode(video=0)]


def test_odd_sizes_variable_rates_and_sound_survive(cli):
    times = [0, 40, 80, 500, 510, 1200]
    result = cli("detect", clip("in.mp4", IMAGE, times, sound=True), "--out", "out", "--json")
    assert [(line["frame"], line["time"]) for line in result.json] == [(n, t / 1000) for n, t in enumerate(times)]
    assert {line["detections"][0]["label"] for line in result.json} == {"cat"}
    assert np.array(played("out/videos/in.mp4")) == pytest.approx(
        np.array([(t / 1000, 452, 300) for t in times]), abs=0.002
    )
    with av.open("out/videos/in.mp4") as file:
        assert (file.streams.video[0].codec.name, file.streams.video[0].pix_fmt) == ("h264", "yuv420p")
        sound = np.hstack([frame.to_ndarray() for frame in file.decode(audio=0)])
    assert sound.size / 48000 == pytest.approx(1.2, abs=0.08)
    assert sound.std() > 0.25
    with Video("out/videos/in.mp4") as video:
        middle = np.asarray(next(iter(video)).image)[100:200, 100:300].mean((0, 1))
    assert middle == pytest.approx(np.asarray(IMAGE)[100:200, 100:300].mean((0, 1)), abs=3)


@pytest.mark.parametrize(
    ("rotation", "flip"), [(0, False), (90, False), (180, False), (270, False), (0, True), (90, True)]
)
def test_frames_come_upright_and_resize_as_pictures_do(detector, rotation, flip):
    stored = (IMAGE.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else IMAGE).rotate(-rotation, expand=True)
    with Video(str(clip("in.mp4", stored, [0, 40], rotation=rotation, flip=flip))) as video:
        frame = next(iter(video))
        assert np.abs(frame.stretched(224).astype(int) - stretch(IMAGE, 224)).mean() < 3
        assert iou(detector(frame).boxes[0], detector(CAT).boxes[0]) > 0.95


@pytest.mark.parametrize(("size", "standard"), [((1280, 720), "ITU709"), ((640, 480), "ITU601")])
def test_untagged_colours_read_as_a_player_guesses_them(size, standard):
    red = av.VideoFrame.from_image(Image.new("RGB", size, (200, 30, 30)))
    raw = red.reformat(format="yuv420p", dst_colorspace=standard, dst_color_range="MPEG")
    raw.colorspace = 2
    assert Frame(raw, "", 0, 0, 1, 1).stretched(64)[0, 0].tolist() == pytest.approx([200, 30, 30], abs=3)


def test_a_real_portrait_clip_keeps_every_frame(cli):
    assert cli("detect", shared("data/formats/video/rotate-buck-bunny.mp4"), "--out", "out").status == 0
    assert [frame[1:] for frame in played("out/videos/rotate-buck-bunny.mp4")] == [(1080, 1920)] * 45  # its packets


def test_a_cut_off_file_is_named_and_leaves_a_playable_one(cli):
    whole = clip("whole.mkv", IMAGE, range(0, 2400, 40)).read_bytes()
    result = cli(
        "detect", write("cut.mkv", whole[: len(whole) // 2]), write("text.mp4", "no"), "--out", "out", "--json"
    )
    assert result.status == 1
    assert "cut.mkv: is cut off" in result.err and "text.mp4" in result.err
    assert 10 < len(played("out/videos/cut.mp4")) == len(result.json) < 60


def test_ctrl_c_leaves_a_playable_file():
    command = [
        sys.executable,
        "-m",
        "yolov1",
        "detect",
        clip("in.mp4", IMAGE, range(0, 16000, 40)),
        "--out",
        "out",
        "--json",
    ]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job's children ignore it
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=heed) as process:
        lines = [process.stdout.readline() for _ in range(10)]
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, b"Traceback" in errors) == (130, False)
    assert len(lines) <= len(played("out/videos/in.mp4")) < 400


@pytest.fixture
def camera():
    """A Motion JPEG stream on loopback, which sends 60 frames at 50 a second."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path.startswith("/live") else 401)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=x")
            self.end_headers()
            with suppress(ConnectionError):
                for _ in range(60 if self.path.startswith("/live") else 0):
                    self.wfile.write(
                        b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
                        % (CAT.stat().st_size, CAT.read_bytes())
                    )
                    time.sleep(0.02)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://user:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_slow_reader_of_a_live_source_skips_to_the_newest_frame(detector, camera):
    numbers = []
    for found in detector.stream(f"{camera}/live"):
        numbers.append(found.frame)
        time.sleep(0.2)
    assert len(numbers) < 20
    assert numbers == sorted(numbers) and numbers[-1] == 59


def test_passwords_reach_no_output(cli, camera):
    result = cli(
        "detect",
        f"{camera}/live?token=hunter2",
        f"{camera}/refused",
        "--out",
        "out",
        "--json",
        "--format",
        "jsonl",
        "csv",
        "coco",
        "pictures",
    )
    assert result.status == 1 and result.json and "401" in result.err
    assert played("out/videos/stream.mp4")
    written = b"".join(str(path).encode() + path.read_bytes() for path in Path("out").rglob("*.*"))
    assert b"hunter2" not in written + (result.out + result.err).encode()


@pytest.mark.parametrize(
    "address", ["rtsp://a:p@ss/hunter2@cam/1", "rtsp://cam/user=a&password=hunter2&c=1", "http://cam/?pwd=hunter2@x"]
)
def test_awkward_passwords_are_redacted(address):
    assert "hunter2" not in redacted(address) and "cam" in redacted(address)


def test_the_live_view_serves_frames_only_at_its_own_path():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with LiveView() as view:
        view.show(IMAGE)
        with opener.open(view.address + "frames") as stream:
            assert b"JFIF" in stream.read(200)
        assert view.address.startswith("http://127.0.0.1:")
        with pytest.raises(urllib.error.HTTPError):
            opener.open(view.address.rsplit("/", 2)[0] + "/frames")


def test_a_tag_that_is_not_utf8_does_not_stop_a_video(detector):
    path = clip("tagged.mkv", Image.open(CAT).resize((160, 120)), [0, 40, 80])
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert [found.frame for found in detector.stream(path)] == [0, 1, 2]
