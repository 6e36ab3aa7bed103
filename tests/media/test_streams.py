import sys
import threading
import time
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from streaming import JPEG, PASSWORD, camera, file, motion_jpeg, refusal
from support import CAT, clip, played

from yolov1 import Yolov1Error
from yolov1.media import streams, video
from yolov1.media.sources import redacted
from yolov1.media.streams import Stream


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(video, "TIMEOUT_SECONDS", 1.5)
    monkeypatch.setattr(streams, "RETRY_SECONDS", 0.1)


def received(address, reconnect=0):
    """The frames, the faults' causes and the notices of a stream that is read as fast as it comes."""
    notices = []
    with Stream(address, False, reconnect, notices.append) as stream:
        items = list(stream)
    faults = [item.cause for item in items if isinstance(item, Exception)]
    return [item for item in items if not isinstance(item, Exception)], faults, notices


def test_a_slow_reader_skips_to_the_newest_frame(detector):
    numbers = []
    with camera(motion_jpeg(60)) as address:
        for found in detector.stream(address):
            numbers.append(found.frame)
            time.sleep(0.2)
    assert len(numbers) < 20
    assert numbers == sorted(numbers) and numbers[-1] == 59


@pytest.mark.parametrize("lengths", [True, False])
def test_motion_jpeg_has_the_times_of_arrival(lengths):
    with camera(motion_jpeg(6, pause=0.25, lengths=lengths)) as address:
        frames, faults, _ = received(address)
    assert not faults
    assert np.median(np.diff([frame.time for frame in frames])) == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize(("then", "cause"), [("stall", "sent no frame for 1.5 s"), ("cut", "the middle of a frame")])
def test_a_stream_that_fails_names_the_cause(then, cause):
    with camera(motion_jpeg(5, then=then)) as address:
        frames, [fault], _ = received(address)
    assert cause in fault
    assert frames[-1].frame == 4


@pytest.mark.parametrize("then", ["stall", "cut"])
def test_a_dropped_stream_reconnects_and_its_numbers_and_times_continue(then):
    with camera(motion_jpeg(5, then=then), refusal, refusal, motion_jpeg(5)) as address:
        frames, faults, notices = received(address, reconnect=5)
    assert not faults and frames[-1].frame == 9
    assert np.diff([frame.time for frame in frames]).min() > 0 and frames[-1].time > 0.3
    assert ["reconnect" in notices[0], "connected again" in notices[1]] == [True, True]
    assert PASSWORD not in str(notices)


def test_a_server_that_restarts_between_two_frames_is_waited_for():
    with camera(motion_jpeg(5), refusal, motion_jpeg(5)) as address:
        frames, faults, _ = received(address, reconnect=5)
    assert not faults and frames[-1].frame == 9


def test_reconnecting_gives_up_with_both_causes(cli):
    with camera(motion_jpeg(3, then="cut"), refusal) as address:
        result = cli("detect", address, "--reconnect", 0.3, "--json")
    assert result.status == 1 and result.json
    assert "middle of a frame; after 0.3 s of trying to reconnect, it cannot be opened" in result.err


@pytest.mark.parametrize(
    ("options", "saved"),
    [([], []), (["--line", "0,.5,1,.5"], ["counts.json"]), (["--out", "runs"], ["detections.jsonl"])],
)
def test_a_live_source_is_not_recorded_unasked(cli, options, saved):
    with camera(motion_jpeg(8)) as address:
        result = cli("detect", address, *options)
    assert result.status == 0 and "0:00 1 cat" in result.out and "--format video" in result.err
    assert [path.name for path in Path().glob("runs/**/*.*") if not path.name.startswith(".")] == saved
    assert Path("runs").exists() == bool(saved)


def test_passwords_reach_no_output(cli):
    with camera(motion_jpeg(8)) as address:
        sources = (f"{address}/live?token={PASSWORD}", address.replace(PASSWORD, f"{PASSWORD}x") + "/other")
        formats = ("jsonl", "csv", "coco", "pictures", "mot")
        result = cli("detect", *sources, "--out", "out", "--json", "--format", *formats)
    assert result.status == 1 and result.json and "401" in result.err
    assert len(played("out/videos/stream.mp4")) == len(result.json)
    written = b"".join(str(path).encode() + path.read_bytes() for path in Path("out").rglob("*.*"))
    assert PASSWORD.encode() not in written + (result.out + result.err).encode()


@pytest.mark.parametrize(
    "address", ["rtsp://a:p@ss/hunter2@cam/1", "rtsp://cam/user=a&password=hunter2&c=1", "http://cam/?pwd=hunter2@x"]
)
def test_awkward_passwords_are_redacted(address):
    assert "hunter2" not in redacted(address) and "cam" in redacted(address)


@pytest.mark.parametrize(("path", "name"), [("/a b/cat.jpg?size=2", "cat"), ("/snapshot", "stream")])
@pytest.mark.parametrize("ffmpeg", [True, False])
def test_an_images_address_is_an_image(cli, detector, monkeypatch, path, name, ffmpeg):
    if not ffmpeg:
        for module in ("streams", "video", "frames"):
            monkeypatch.delitem(sys.modules, f"yolov1.media.{module}")
        monkeypatch.setitem(sys.modules, "av", None)
    with camera(file(CAT.read_bytes(), "image/jpeg")) as address:
        [line] = cli("detect", address + path, "--out", "out", "--json").json
    assert "frame" not in line and PASSWORD not in line["source"]
    assert (line["width"], line["detections"][0]["label"]) == (451, "cat")
    assert Image.open(f"out/pictures/{name}.jpg").size == (451, 300)


def test_a_stream_under_an_images_name_is_a_stream_and_a_page_is_named(cli):
    with camera(motion_jpeg(4)) as address:
        assert cli("detect", f"{address}/video.jpg", "--json").json[-1]["frame"] == 3
    with camera(file(b"<html>Log in</html>", "text/html")) as address:
        result = cli("detect", f"{address}/a.jpg", f"{address}/a")
    assert result.status == 1 and result.err.count("error: http://***@127.0.0.1") == 2


@pytest.mark.parametrize("name", ["in.mkv", "in.ts", "in.h264", "in.mjpeg"])
def test_a_file_on_a_server_keeps_every_frame(detector, name):
    data = JPEG * 12 if name == "in.mjpeg" else clip(name, Image.open(CAT), range(0, 480, 40)).read_bytes()
    with camera(file(data, "application/octet-stream")) as address:
        found = list(detector.stream(f"{address}/{name}"))
    assert [one.frame for one in found] == list(range(12))
    assert found[-1].time == pytest.approx(0.44)
    with pytest.raises(Yolov1Error, match="keep_frames=True"):
        found[0].draw()


def test_a_macos_camera_that_has_no_frame_yet_is_asked_again(monkeypatch):
    real, asked = av.open(str(clip("in.mkv", Image.open(CAT), [0, 40, 80]))), []
    packets = real.demux()

    class Camera:
        """Like AVFoundation's demuxer, it fails with EAGAIN before every frame."""

        duration = None

        def __getattr__(self, name):
            return getattr(real, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            asked.append("closed")

        def demux(self):
            if (packet := next(packets, None)) is not None:
                yield packet
                raise av.error.BlockingIOError(35, "Resource temporarily unavailable")

    monkeypatch.setattr(av, "open", lambda name, **options: asked.append((name, options["format"])) or Camera())
    monkeypatch.setattr(sys, "platform", "darwin")
    frames, faults, _ = received("camera:0")
    assert (frames[-1].frame, faults, asked) == (2, [], [("0", "avfoundation"), "closed"])


def test_leaving_a_stream_early_ends_its_thread(detector):
    with camera(motion_jpeg(500)) as address:
        results = detector.stream(address)
        next(results)
        [receiver] = [thread for thread in threading.enumerate() if thread.name == redacted(address)]
        results.close()
        receiver.join(5)
        assert not receiver.is_alive()
