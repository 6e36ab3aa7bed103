import re
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from PIL import Image
from support import CAT, chromium

from yolov1.media.live_view import LiveView


def test_frames_are_served_only_at_the_views_own_path():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with LiveView() as view:
        view.show(Image.new("RGB", (3840, 2160)), "4K")
        assert Image.open(opener.open(view.address + "frame/0")).size == (1920, 1080)
        assert view.address.startswith("http://127.0.0.1:")
        with pytest.raises(urllib.error.HTTPError):
            opener.open(view.address.rsplit("/", 2)[0] + "/frame/0")


def test_the_page_tells_running_from_waiting_from_finished():
    with chromium() as browser, LiveView() as view:
        (page := browser.new_page()).goto(view.address)
        view.show(Image.new("RGB", (64, 48), "red"), "<b>猫</b>.mp4")
        for state in ("Running.", "Waiting for the next frame…"):
            page.get_by_text(state).wait_for()
        view.finish()
        page.get_by_text("Finished.").wait_for()
        assert page.inner_text("#caption") == "<b>猫</b>.mp4"


def test_an_image_stays_until_the_browser_has_it(monkeypatch):
    monkeypatch.setenv("BROWSER", "echo")  # in place of the user's own
    command = [sys.executable, "-m", "yolov1", "detect", CAT, "--show", "--json"]
    with chromium() as browser, subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        address = re.search(r"http\S+", next(line for line in process.stderr if "stays at" in line))[0]
        (page := browser.new_page()).goto(address)
        page.get_by_text("Finished.").wait_for()
        assert process.wait(20) == 0
        assert page.locator("canvas").evaluate("canvas => [canvas.width, canvas.height]") == [451, 300]
