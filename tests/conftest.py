import json
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from support import shapes_dataset

from yolov1 import Detector
from yolov1.cli.main import run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

TRAIN_PACKAGES = ("torch", "timm", "onnx", "onnxscript", "safetensors", "filelock")
DEV_PACKAGES = ("cv2", "fastapi", "gunicorn", "pandas", "supervision")
NEEDS_TRAIN = "needs the train extra"


def pytest_addoption(parser):
    parser.addoption(
        "--light", action="store_true", help="skip the tests that need torch or another package of the dev extra"
    )


def skip_if_it_needs_more(config, report):
    """Under --light, a test or a file that fails only because such a package is absent is skipped."""
    if report.failed and config.getoption("--light"):
        text = report.longreprtext
        if NEEDS_TRAIN in text or any(f"No module named '{name}'" in text for name in TRAIN_PACKAGES + DEV_PACKAGES):
            report.outcome, report.longrepr = "skipped", (report.nodeid.partition("::")[0], 0, "needs the dev extra")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skip_if_it_needs_more(collector.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skip_if_it_needs_more(item.config, (yield))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test works in an empty folder, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


@pytest.fixture
def cli(capsys, pytestconfig):
    """Run the command in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        if NEEDS_TRAIN in err and pytestconfig.getoption("--light"):
            pytest.skip(NEEDS_TRAIN)
        lines = [json.loads(line) for line in out.splitlines()] if "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, json=lines)

    return call


@pytest.fixture(scope="session")
def detector():
    return Detector(engine="onnx")


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return shapes_dataset(tmp_path_factory.mktemp("data") / "shapes")


@pytest.fixture(scope="session")
def trained(shapes, tmp_path_factory):
    """One whole run on eight images, which many tests read."""
    from yolov1 import train

    return train(shapes, out=tmp_path_factory.mktemp("runs") / "run", size=128, epochs=150, quiet=True)
