import json
import subprocess
import sys
import venv
from pathlib import Path

from support import CAT, ROOT


def test_the_wheel_is_small_and_detects_with_only_the_base_install():
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT], check=True)
    [wheel] = Path().glob("*.whl")
    assert wheel.stat().st_size <= 35_000_000
    venv.create("bare")
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        "bare",
        "install",
        "-q",
        "--no-compile",
        "-c",
        ROOT / "requirements.lock",
        wheel,
    ]
    subprocess.run(install, check=True)
    assert not list(Path("bare").glob("lib/*/site-packages/torch"))
    result = subprocess.run(
        ["bare/bin/yolov1", "detect", CAT, "--json", "--out", "out"], capture_output=True, check=True
    )
    assert json.loads(result.stdout)["detections"][0]["label"] == "cat"
    subprocess.run(["bare/bin/yolov1", "explain", CAT], check=True)
