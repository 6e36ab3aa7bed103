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
from support import sample
from torch.utils._python_dispatch import TorchDispatchMode

from yolov1 import Yolov1Error
from yolov1.core.presets import PRESETS
from yolov1.core.recipe import BaseRecipe, Recipe
from yolov1.nn.assign import Targets
from yolov1.nn.losses import PaperLoss, modern_loss
from yolov1.nn.model import Model
from yolov1.nn.modelfile import load_model
from yolov1.training import data, image_cache, start
from yolov1.training.augment import AUGMENTATIONS, Augmentation
from yolov1.training.cpu import Depthwise, GlobalPool, speed_up
from yolov1.training.data import Labels, batch_indices
from yolov1.training.defaults import detection_defaults, fitted_to_objects, pretraining_defaults
from yolov1.training.distillation import FeatureMatch
from yolov1.training.distributed import ProcessGroup
from yolov1.training.image_cache import ImageCache
from yolov1.training.objective import DetectionObjective
from yolov1.training.optimisers import Optimiser, lr_factor, orthogonalised, stages
from yolov1.training.progress import Reporter
from yolov1.training.start import starting_model
from yolov1.training.step import TrainStep

CPU = ProcessGroup(torch.device("cpu"))


@given(st.integers(0, 10**6), st.sampled_from(["modern", "paper"]))
def test_boxes_follow_their_pixels(seed, name):
    """Image n has one object, in colour channel n."""
    generator, augmentation = torch.manual_seed(seed), replace(AUGMENTATIONS[name], colour=1)
    images, boxes = torch.zeros(3, 64, 64, 3, dtype=torch.uint8), []
    for number in range(3):
        x, y = torch.randint(0, 40, (2,)).tolist()
        images[number, y : y + 16, x : x + 24, number] = 255
        boxes.append([[x / 64, y / 64, (x + 24) / 64, (y + 16) / 64]])
    pixels, moved = augmentation(images, Targets.pad(boxes, [[0], [1], [2]]), augmentation.draw(3, generator), 96)
    for image, *targets in zip(pixels, *moved, strict=True):
        unexplained = image > 128
        for box, label in zip(targets[0][targets[2]], targets[1][targets[2]], strict=True):
            left, top, right, bottom = (box * 96).round().int().tolist()
            assert (image[label, top + 1 : bottom - 1, left + 1 : right - 1] > 128).all()
            unexplained[label, max(0, top - 1) : bottom + 1, max(0, left - 1) : right + 1] = False
        assert unexplained.sum((1, 2)).max() < 0.25 * 36 * 24 * 2.3 * 2  # only slivers go unlabelled


def test_no_augmentation_changes_nothing():
    images, targets = (
        torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8),
        Targets.pad([[[0.1, 0.2, 0.5, 0.9]], []], [[1], []]),
    )
    pixels, moved = Augmentation()(images, targets, Augmentation().draw(2, torch.Generator()), 32)
    torch.testing.assert_close(pixels, images.permute(0, 3, 1, 2).float(), atol=0.01, rtol=0)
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


class RecordReads(TorchDispatchMode):
    """Notes each operator that would wait for a GPU, because its result or its result's shape is a tensor's value."""

    def __init__(self):
        super().__init__()
        self.reads, self.count = [], 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += 1
        by_mask = operator is torch.ops.aten.index.Tensor and any(getattr(i, "dtype", 0) == torch.bool for i in args[1])
        by_value = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
        if by_mask or (by_value and operator is not torch.ops.aten.index.Tensor):
            self.reads.append(operator)
        return operator(*args, **kwargs or {})


def reading_loss(prediction, targets):
    return {"size": prediction.grid.sum() * targets.boxes[targets.mask].sum()}


@pytest.mark.parametrize(
    ("preset", "loss", "reads"), [("nano", modern_loss, 0), ("classic", PaperLoss(), 0), ("nano", reading_loss, 1)]
)
def test_a_step_never_reads_a_value_so_a_cuda_graph_can_hold_it(preset, loss, reads, monkeypatch):
    # On the CPU, one_hot and AdamW read values that their CUDA kernels leave on the device.
    monkeypatch.setattr("yolov1.nn.grid.one_hot", lambda x, n: (x[..., None] == torch.arange(n)).long())
    monkeypatch.setattr("yolov1.nn.losses.one_hot", lambda x, n: (x[..., None] == torch.arange(n)).long())
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda _: None)
    recipe = Recipe(optimiser="muon", augment="modern", early_size=1, chunk=2, batch=4)
    objective = DetectionObjective(Model(replace(PRESETS[preset], size=128)), recipe, loss, None)
    step = TrainStep(objective, Optimiser(objective, recipe, objective.lr_scales()), recipe, CPU)
    targets = Targets.pad([[[0.1, 0.1, 0.5, 0.6]]] * 4, [[3]] * 4)
    batch = data.Batch(torch.randint(256, (4, 128, 128, 3), dtype=torch.uint8), torch.empty(4, 0, 0, 0), *targets)
    draws = objective.augmentation.draw(4, torch.Generator())
    with RecordReads() as record:
        step.on_device(128, draws, *batch)
    assert record.count > 1000 and len(record.reads) == 2 * reads


@given(st.integers(0, 10**6))
def test_stored_teacher_maps_move_with_their_images(seed):
    augmentation, generator = replace(AUGMENTATIONS["modern"], colour=1), torch.manual_seed(seed)
    images, draws = torch.randint(256, (4, 16, 16, 3), dtype=torch.uint8), augmentation.draw(4, generator)
    pixels, _ = augmentation(images, Targets.pad([[]] * 4, [[]] * 4), draws, 16)
    torch.testing.assert_close(augmentation.warp(images - 114.0, draws) + 114, pixels, atol=0.01, rtol=0)


def test_images_too_many_to_cache_are_read_from_their_files(shapes, monkeypatch):
    paths, chosen = sorted((shapes / "images").iterdir()), np.array([5, 0, 2])
    cached = ImageCache(Path("cached"), paths, 32, CPU, print)
    monkeypatch.setattr(image_cache, "MAX_CACHE_BYTES", 1000)
    uncached = ImageCache(Path("uncached"), paths, 32, CPU, print)
    assert torch.equal(cached[chosen], uncached[chosen]) and uncached.file.stat().st_size == 0


def test_images_that_fit_on_the_device_are_the_files_images_and_take_no_disk(shapes):
    Path("broken.jpg").write_bytes(b"not an image")
    paths = [*sorted((shapes / "images").iterdir()) * 3, Path("broken.jpg")]
    needed, everything = len(paths) * 32 * 32 * 3, np.arange(len(paths))[::-1].copy()
    held = ImageCache(Path("held"), paths, 32, CPU, print, needed)
    cached = ImageCache(Path("cached"), paths, 32, CPU, print, needed - 1)
    assert not Path("held").exists() and cached.file.stat().st_size == needed
    assert torch.equal(held[everything], cached[everything]) and held.usable.tolist() == list(range(len(paths) - 1))
    assert [str(problem) for problem in held.problems] == [str(problem) for problem in cached.problems]


def test_small_images_are_held_at_their_own_size_and_enlarged_as_detection_enlarges_them():
    sides, chosen = [64, 300, 128, 64, 128], np.array([4, 1, 0, 4, 3, 2])
    paths = [Path(f"{number}.png") for number in range(len(sides))]
    for seed, (path, side) in enumerate(zip(paths, sides, strict=True)):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8)).save(path)
    held = ImageCache(Path("held"), paths, 192, CPU, print, 3 * (2 * 64**2 + 2 * 128**2 + 192**2), sides)
    cached = ImageCache(Path("cached"), paths, 192, CPU, print)
    assert held.on_device and (held[chosen].int() - cached[chosen]).abs().max() <= 1


@given(st.sampled_from([3, 5, 7]), st.integers(1, 2), st.integers(1, 12), st.integers(1, 12))
def test_the_quick_depthwise_gradients_are_torchs(size, stride, height, width):
    x, weight, bias = (
        torch.randn(*shape, dtype=torch.float64, requires_grad=True)
        for shape in ((2, 4, height, width), (4, 1, size, size), (4,))
    )
    outputs = Depthwise.apply(x, weight, stride, bias), torch.conv2d(x, weight, bias, stride, size // 2, 1, 4)
    torch.testing.assert_close(*(torch.autograd.grad(output.sin().sum(), (x, weight, bias)) for output in outputs))


def test_the_quick_pooling_has_the_gradient_of_a_mean():
    x = torch.randn(2, 4, 3, 5, requires_grad=True)
    outputs = GlobalPool.apply(x), x.mean((2, 3), keepdim=True)
    torch.testing.assert_close(*(torch.autograd.grad((x * output).sin().sum(), x) for output in outputs))


@pytest.mark.parametrize("side", [3, 6, 9])
def test_the_feature_loss_is_the_cosine_distance_of_the_shuffled_projection(side):
    student, teacher = torch.randn(2, 5, 3, 3), torch.randn(2, 7, side, side)
    teacher[:, :, 0] = 0  # outside the image
    match = FeatureMatch(student, teacher)
    guess = torch.pixel_shuffle(match.project(student), side // 3)
    torch.testing.assert_close(match(student, teacher), 1 - torch.cosine_similarity(guess, teacher).mean())


def test_speeding_up_leaves_the_network_as_it_was():
    model, images = load_model("small"), torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    before = model(images).grid
    speed_up(model)
    torch.testing.assert_close(model(images).grid, before, atol=1e-3, rtol=0)
    assert sorted(set(stages(model.network.backbone).values())) == list(range(8))


def test_muon_evens_out_singular_values():
    values = torch.linalg.svdvals(orthogonalised(torch.randn(2, 16, 40) * torch.linspace(0.2, 5, 16)[:, None]))
    assert 0.6 < values.min() <= values.max() < 1.25


def test_the_papers_schedule_and_the_modern_one():
    paper = [
        0.01 * lr_factor(Recipe(optimiser="sgd"), int(epoch * 260), epoch / 135)
        for epoch in (0, 0.5, 1, 74, 76, 104, 106, 134)
    ]
    assert paper == pytest.approx([0.001, 0.0055, 0.01, 0.01, 0.001, 0.001, 0.0001, 0.0001])
    assert [
        lr_factor(Recipe(optimiser="muon"), int(share * 1000), share) for share in (0.05, 0.1, 0.3, 1)
    ] == pytest.approx([0.5, 1, 1, 0.01])


@pytest.mark.parametrize(
    ("images", "switch", "batch", "clip"), [(16_551, False, 64, 0), (100, False, 6, 10), (100, True, 64, 0)]
)
def test_the_papers_presets_depart_from_it_only_on_small_datasets(images, switch, batch, clip):
    with torch.device("meta"):
        recipe = detection_defaults(Recipe(as_published=switch), Model(PRESETS["fast"]), images, CPU, False)
    assert (recipe.epochs, recipe.batch, recipe.clip, recipe.augment) == (135, batch, clip, "paper")
    if batch == 64:  # Darknet's steps: its gradient is half of the loss's, at a rate of 0.01 and a decay of 0.0005
        assert (recipe.rate, recipe.rate * recipe.weight_decay) == pytest.approx((0.01 / 2, 0.01 * 0.0005))
    assert (lr_factor(recipe, 2, 1 / 135) == 1) == switch  # a warm-up of one epoch, though that is only two steps


def test_as_published_covers_pretraining_and_only_the_papers_networks():
    recipe = pretraining_defaults(BaseRecipe(as_published=True), PRESETS["paper"], torch.nn.Identity(), 500, CPU)
    assert (recipe.optimiser, recipe.clip, recipe.precision) == ("sgd", 0, "float32")
    with pytest.raises(Yolov1Error, match="for the paper's networks"):
        detection_defaults(Recipe(as_published=True), Model(PRESETS["nano"]), 500, CPU, False)


def test_the_loaders_thread_gives_torch_nothing_to_compute(shapes):
    images = ImageCache(Path("cache"), sorted((shapes / "images").iterdir()), 32, CPU, print)
    labels = Labels(np.zeros((5, 4)), np.arange(5), np.array([2, 3]))
    with RecordReads() as record:
        tensors = [images[np.array([1, 0])], *labels.targets(np.array([1, 0]), fixed_shape=False)]
    assert record.count == len(tensors)  # one from_numpy for each


def test_every_image_comes_once_an_epoch_over_all_ranks():
    feeds = [batch_indices(np.arange(12), 4, 0, 0, replace(CPU, rank=rank, world_size=2)) for rank in (0, 1)]
    epochs = [np.concatenate([next(feed) for _ in range(3) for feed in feeds]).tolist() for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(12)) and epochs[0] != epochs[1]


def test_no_box_is_dropped_however_many():
    labels = Labels(np.random.default_rng(0).random((702, 4)), np.arange(702), np.array([2, 0, 700]))
    targets = labels.targets(np.array([2, 1, 0]), fixed_shape=False)
    assert targets.mask.sum(1).tolist() == [700, 0, 2]
    assert targets.labels[targets.mask].tolist() == [*range(2, 702), 0, 1]


def test_the_cache_never_outlives_a_change_to_an_image():
    path = Path("a.bmp")
    for colour in (10, 200):
        Image.new("RGB", (8, 8), (colour,) * 3).save(path)
        os.utime(path, (0, 0))  # the same length, and the same time
        assert ImageCache(Path("cache"), [path], 4, CPU, print)[np.array([0])].unique().tolist() == [colour]
    assert len(list(Path("cache").glob("*.images"))) == 1


def test_known_classes_keep_their_rows_of_the_last_layer():
    old, new = load_model("small"), starting_model(Recipe(size=100), ("yeti", "Cat"), Reporter(True))
    assert (new.spec.size, new.spec.grid) == (128, 8)
    roots = (448 / 128) ** 0.5  # the same pixels are a larger share of a smaller input
    torch.testing.assert_close(
        new.network.out.weight[[0, 1, 2, 3, 4, 6]].flatten(1),
        old.network.out.weight[[0, 1, 2, 3, 4, 5 + old.spec.names.index("cat")]].flatten(1)
        * torch.tensor([1, 1, roots, roots, 1, 1])[:, None],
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


@pytest.mark.parametrize(
    ("box", "pixels", "options", "size", "reason"),
    [
        (0.2, 1000, {}, None, ""),
        (0.05, 1000, {}, 640, "under 22 pixels wide at 448 px, so the input is raised to 640 px."),
        (0.01, 1000, {}, 768, "the most that is chosen"),
        (0.01, 400, {}, 608, "detail"),
        (0.01, 1000, {"minutes": 2}, 544, "time"),
        (0.01, 1000, {"minutes": 1}, None, ""),
    ],
)
def test_small_objects_get_a_larger_input_if_the_time_allows(box, pixels, options, size, reason, monkeypatch):
    monkeypatch.setattr("yolov1.training.defaults.usable_cores", lambda: 2)
    samples, said = [replace(sample([[0, 0, box * pixels, box * pixels]], [0]), width=pixels, height=pixels)] * 30, []
    assert fitted_to_objects(Recipe(**options), PRESETS["small"], samples, CPU, said.append).size == size
    assert reason in "".join(said) and len(said) == bool(size)


@pytest.mark.parametrize(
    ("box", "options", "expected"),
    [
        (20, {}, (0, 1)),
        (20, {"size": 640}, (0, 1)),
        (20, {"freeze": 2}, (2, 1)),
        (20, {"minutes": 5}, (3, 0.7)),
        (100, {}, (3, 0.7)),
    ],
)
def test_small_objects_train_every_layer_at_full_size_unless_the_time_is_limited(box, options, expected):
    samples = [sample([[0, 0, box, box]], [0])] * 30
    recipe = fitted_to_objects(Recipe(**options), PRESETS["small"], samples, CPU, print)
    recipe = detection_defaults(recipe, Model(PRESETS["small"]), len(samples), CPU, False)
    assert (recipe.freeze, recipe.early_size) == expected


@pytest.mark.parametrize(("size", "images", "epochs"), [(448, 400, 40), (896, 400, 10), (896, 60, 50), (224, 400, 40)])
def test_a_larger_input_does_not_lengthen_a_long_run(size, images, epochs):
    model = Model(replace(PRESETS["small"], size=size, grid=size // 16))
    assert detection_defaults(Recipe(), model, images, CPU, False).epochs == epochs


@pytest.mark.parametrize(("early", "share"), [(1, 0.4), (0.5, 0.4 * 4 / (0.4 * 4 + 0.2 * 9 + 0.4 * 16))])
def test_the_time_left_allows_for_the_larger_inputs_to_come(early, share):
    model, recipe = Model(replace(PRESETS["nano"], size=256, grid=16)), Recipe(early_size=early, freeze=0)
    objective = DetectionObjective(model, recipe, modern_loss, None)
    assert [objective.work_done(progress) for progress in (0, 0.4, 1)] == pytest.approx([0, share, 1])
