import colorsys
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch._subclasses.fake_tensor import FakeTensorMode

from yolov1.core.recipe import Recipe
from yolov1.nn.assign import Targets
from yolov1.nn.grid import split
from yolov1.nn.losses import PaperLoss, modern_loss
from yolov1.nn.modelfile import load_model
from yolov1.training import start
from yolov1.training.augment import AUGMENTATIONS, Augmentation
from yolov1.training.cpu import Depthwise, speed_up
from yolov1.training.feed import Labels, PictureCache, batches
from yolov1.training.optimisers import orthogonalised, rate_factor, stages
from yolov1.training.progress import Reporter
from yolov1.training.start import starting_model
from yolov1.training.world import World

CPU = World(torch.device("cpu"))


@given(st.integers(0, 10**6), st.sampled_from(["modern", "paper"]))
def test_boxes_follow_their_pixels(seed, name):
    """Picture n has one object, in colour channel n."""
    generator, augmentation = torch.manual_seed(seed), replace(AUGMENTATIONS[name], colour=1)
    pictures, boxes = torch.zeros(3, 64, 64, 3, dtype=torch.uint8), []
    for number in range(3):
        x, y = torch.randint(0, 40, (2,)).tolist()
        pictures[number, y : y + 16, x : x + 24, number] = 255
        boxes.append([[x / 64, y / 64, (x + 24) / 64, (y + 16) / 64]])
    pixels, moved = augmentation(pictures, Targets.pad(boxes, [[0], [1], [2]]), augmentation.draw(3, generator), 96)
    for picture, *targets in zip(pixels, *moved, strict=True):
        unexplained = picture > 128
        for box, label in zip(targets[0][targets[2]], targets[1][targets[2]], strict=True):
            left, top, right, bottom = (box * 96).round().int().tolist()
            assert (picture[label, top + 1 : bottom - 1, left + 1 : right - 1] > 128).all()
            unexplained[label, max(0, top - 1) : bottom + 1, max(0, left - 1) : right + 1] = False
        assert unexplained.sum((1, 2)).max() < 0.25 * 36 * 24 * 2.3 * 2  # only slivers go unlabelled


def test_no_augmentation_changes_nothing():
    pictures, targets = (
        torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8),
        Targets.pad([[[0.1, 0.2, 0.5, 0.9]], []], [[1], []]),
    )
    pixels, moved = Augmentation()(pictures, targets, Augmentation().draw(2, torch.Generator()), 32)
    torch.testing.assert_close(pixels, pictures.permute(0, 3, 1, 2).float(), atol=0.01, rtol=0)
    torch.testing.assert_close(moved, targets)


@given(st.tuples(*[st.integers(0, 255)] * 3), st.integers(0, 999))
def test_the_papers_colour_change_is_in_hsv(colour, seed):
    augmentation = Augmentation(colour=1.5, hue=0.1)
    draws = augmentation.draw(1, torch.manual_seed(seed))
    pixels, _ = augmentation(
        torch.tensor(colour, dtype=torch.uint8).expand(1, 2, 2, 3), Targets.pad([[]], [[]]), draws, 2
    )
    (hue, saturation, value), (more, brighter, turn) = colorsys.rgb_to_hsv(*colour), draws[0, [7, 8, 13]].tolist()
    expected = colorsys.hsv_to_rgb(
        (hue + 0.1 * turn) % 1, min(1, saturation * 1.5**more), min(255, value * 1.5**brighter)
    )
    assert pixels[0, :, 0, 0].tolist() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("name", "loss"), [("modern", modern_loss), ("paper", PaperLoss())])
def test_a_step_never_reads_a_value_so_a_cuda_graph_can_hold_it(name, loss):
    """Fake tensors have shapes but no values: `.item()` or boolean indexing would raise."""
    with FakeTensorMode():
        targets = Targets(
            torch.empty(4, 9, 4), torch.empty(4, 9, dtype=torch.long), torch.empty(4, 9, dtype=torch.bool)
        )
        _, moved = AUGMENTATIONS[name](torch.empty(4, 64, 64, 3, dtype=torch.uint8), targets, torch.empty(4, 14), 64)
        grid = torch.empty(4, 7, 7, 13, requires_grad=True)
        sum(loss(split(grid, 2, "modern"), moved).values()).backward()
    assert grid.grad.shape == grid.shape


@given(st.sampled_from([3, 5, 7]), st.integers(1, 2), st.integers(1, 12), st.integers(1, 12))
def test_the_quick_depthwise_gradients_are_torchs(size, stride, height, width):
    x, weight = (
        torch.randn(*shape, dtype=torch.float64, requires_grad=True)
        for shape in ((2, 4, height, width), (4, 1, size, size))
    )
    outputs = Depthwise.apply(x, weight, stride), torch.conv2d(x, weight, None, stride, size // 2, 1, 4)
    torch.testing.assert_close(*(torch.autograd.grad(output.sin().sum(), (x, weight)) for output in outputs))


def test_speeding_up_leaves_the_network_as_it_was():
    model, pictures = load_model("small"), torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    before = model(pictures).grid
    speed_up(model)
    torch.testing.assert_close(model(pictures).grid, before, atol=1e-3, rtol=0)
    assert sorted(set(stages(model.network.backbone).values())) == list(range(8))


def test_muon_evens_out_singular_values():
    values = torch.linalg.svdvals(orthogonalised(torch.randn(2, 16, 40) * torch.linspace(0.2, 5, 16)[:, None]))
    assert 0.6 < values.min() <= values.max() < 1.25


def test_the_papers_schedule_and_the_modern_one():
    paper = [0.01 * rate_factor("sgd", int(epoch * 260), epoch / 135) for epoch in (0, 0.5, 1, 74, 76, 104, 106, 134)]
    assert paper == pytest.approx([0.001, 0.0055, 0.01, 0.01, 0.001, 0.001, 0.0001, 0.0001])
    assert [rate_factor("muon", int(share * 1000), share) for share in (0.05, 0.1, 0.3, 1)] == pytest.approx(
        [0.5, 1, 1, 0.01]
    )


def test_every_picture_comes_once_an_epoch_over_all_ranks():
    feeds = [batches(np.arange(12), 4, 0, 0, replace(CPU, rank=rank, size=2)) for rank in (0, 1)]
    epochs = [np.concatenate([next(feed) for _ in range(3) for feed in feeds]).tolist() for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(12)) and epochs[0] != epochs[1]


def test_no_box_is_dropped_however_many():
    labels = Labels(np.random.default_rng(0).random((702, 4)), np.arange(702), np.array([2, 0, 700]))
    targets = labels.targets(np.array([2, 1, 0]), steady=False)
    assert targets.mask.sum(1).tolist() == [700, 0, 2]
    assert targets.labels[targets.mask].tolist() == [*range(2, 702), 0, 1]


def test_the_cache_never_outlives_a_change_to_a_picture():
    path = Path("a.bmp")
    for colour in (10, 200):
        Image.new("RGB", (8, 8), (colour,) * 3).save(path)
        os.utime(path, (0, 0))  # the same length, and the same time
        assert PictureCache(Path("cache"), [path], 4, CPU, print)[np.array([0])].unique().tolist() == [colour]
    assert len(list(Path("cache").glob("*.pictures"))) == 1


def test_known_classes_keep_their_rows_of_the_last_layer():
    old, new = load_model("small"), starting_model(Recipe(size=100), ("yeti", "Cat"), Reporter(True))
    assert (new.spec.size, new.spec.grid) == (128, 8)
    assert torch.equal(
        new.network.out.weight[[0, 1, 2, 3, 4, 6]],
        old.network.out.weight[[0, 1, 2, 3, 4, 5 + old.spec.names.index("cat")]],
    )


def test_random_weights_are_announced(capsys):
    starting_model(Recipe(preset="fast", size=64), ("a",), Reporter(False))
    assert "random weights" in capsys.readouterr().err


def test_vgg16_takes_timms_convolutions(monkeypatch):
    source = start.timm_backbone("vgg16", 224, False)
    monkeypatch.setattr(start, "timm_backbone", lambda *_: source)
    model = starting_model(Recipe(preset="vgg16", backbone="vgg16.tv_in1k", size=64), ("a",), Reporter(True))
    x = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(model.network.layers[:18](x), source(x)[0])
    assert model.spec.input == "imagenet"
