"""Every GPU path, on generated data: `pytest -m gpu`. The same checks run on the CPU where a path allows it."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import CAT

from yolov1 import Detector, Yolov1Error, evaluate, train
from yolov1.core.presets import PRESETS
from yolov1.core.recipe import Recipe
from yolov1.nn import devices
from yolov1.nn.losses import modern_loss
from yolov1.nn.model import Model
from yolov1.training import loop
from yolov1.training.defaults import detection_defaults
from yolov1.training.distributed import ProcessGroup
from yolov1.training.image_cache import ImageCache
from yolov1.training.memory import room_for_images


def on(device, *values):
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}[device]
    return pytest.param(
        device, *values, marks=[pytest.mark.gpu, pytest.mark.skipif(not present, reason=f"no {device}")]
    )


@pytest.mark.parametrize("device", ["cpu", on("cuda"), on("mps")])
def test_many_batches_give_the_cpus_boxes(device, detector):
    expected, found = detector(CAT), Detector(engine="torch", device=device)([CAT] * (3 if device == "cpu" else 100))
    for result in found:
        assert result.names == expected.names and np.abs(result.boxes - expected.boxes).max() < 1


@pytest.mark.parametrize(
    ("device", "options"),
    [
        on("cuda", {}),
        on("cuda", {"precision": "float16"}),
        on("cuda", {"precision": "float32", "chunk": 4}),
        on("cuda", {"cuda_graphs": True}),
        on("cuda", {"compile": True, "early_size": 1}),
        on("cuda", {"teacher": "classic", "cache_teacher": True}),
        on("mps", {}),
    ],
)
def test_training_learns(shapes, device, options):
    run = train(shapes, device=device, size=128, epochs=300, batch=8, quiet=True, **options)
    assert evaluate(shapes, Detector(run, device="cpu"))["map_voc12"] > 0.9


@pytest.mark.parametrize("device", [on("cuda"), on("mps")])
def test_a_resumed_run_follows_an_unbroken_one(shapes, device):
    calls, options = (
        [],
        {"device": device, "size": 128, "epochs": 40, "batch": 8, "precision": "float32", "quiet": True},
    )

    def stopping(prediction, targets):
        calls.append(1)
        if len(calls) == 12:
            os.kill(os.getpid(), signal.SIGINT)
        return modern_loss(prediction, targets)

    with pytest.raises(KeyboardInterrupt):
        train(shapes, out="broken", loss=stopping, **options)
    resumed, whole = train(out="broken", resume=True, loss=stopping, device=device), train(shapes, **options)
    assert resumed.metrics["loss"] == pytest.approx(whole.metrics["loss"], rel=0.1)


@pytest.mark.parametrize("device", [on("cuda")])
def test_running_out_of_memory_is_one_line(shapes, device):
    with pytest.raises(Yolov1Error, match="ran out of memory; use a --chunk below"):
        train(shapes, device=device, size=4096, batch=128, chunk=128, early_size=1, epochs=1, quiet=True)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA cards")
def test_two_cards_train_one_model(shapes):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "-m", "yolov1"]
    subprocess.run([*launch, "train", shapes, "--size=128", "--epochs=300", "--batch=8", "--out=run"], check=True)
    assert evaluate(shapes, Detector("run", device="cuda:1"))["map_voc12"] > 0.9


def test_auto_passes_over_an_apple_gpu_and_a_card_with_no_kernels(monkeypatch):
    def no_kernel(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device().type == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(shape))
    monkeypatch.setattr(torch, "conv2d", no_kernel)
    with pytest.warns(UserWarning, match="no kernel image.*using the CPU"):
        assert devices.choose_device().type == "cpu"


def test_an_apple_gpu_never_gets_channels_last():
    assert devices.memory_format(torch.device("mps")) == torch.contiguous_format


def test_an_older_card_gets_eager_float16_and_a_chunk_that_leaves_room_for_the_weights(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (8e9, 16e9))
    with torch.device("meta"):
        model = Model(PRESETS["paper"])
    recipe = detection_defaults(Recipe(minutes=600), model, 20_000, ProcessGroup(torch.device("cuda")), False)
    assert (recipe.precision, recipe.compile, recipe.cuda_graphs) == ("float16", False, False)
    assert recipe.chunk * 250e6 + 5 * 4 * 271e6 < 8e9 and recipe.batch == 64


@pytest.mark.parametrize(("chunk", "cards", "fit"), [(16, 1, True), (96, 1, False), (16, 2, False)])
def test_images_get_only_the_memory_that_one_cards_steps_leave(monkeypatch, chunk, cards, fit):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (24e9, 24e9))
    group = ProcessGroup(torch.device("cuda"), world_size=cards)
    room = room_for_images(Recipe(chunk=chunk, size=448, precision="bfloat16"), Model(PRESETS["nano"]), group)
    assert (room > 10_000 * 448 * 448 * 3) == fit and room < 24e9 - chunk * 150e6


def test_holding_the_images_on_the_device_changes_no_loss(shapes, monkeypatch):
    options = {"device": "cpu", "size": 64, "epochs": 3, "quiet": True}
    from_file = train(shapes, **options)
    monkeypatch.setattr(loop, "room_for_images", lambda *_: 1e9)
    monkeypatch.setattr(ImageCache, "_write", lambda *_: pytest.fail("a cache file was written"))
    assert train(shapes, **options).metrics["loss"] == from_file.metrics["loss"]
