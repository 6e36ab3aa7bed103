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


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test works in an empty folder, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


@pytest.fixture
def cli(capsys):
    """Run the command in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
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
    """One whole run on eight pictures, which many tests read."""
    from yolov1 import train

    return train(shapes, out=tmp_path_factory.mktemp("runs") / "run", size=128, epochs=150, quiet=True)
