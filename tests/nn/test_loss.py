"""The paper's loss against a plain, loop-by-loop reading of its formula."""

import itertools
import math

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from yolov1.nn.assign import Targets, assign_nearby
from yolov1.nn.grid import decode, encode, split
from yolov1.nn.losses import PaperLoss, modern_loss

# Sixteenths are exact in binary, so centres fall exactly on cell borders, and ties are true ties.
sixteenths = st.integers(0, 16).map(lambda n: n / 16)
extent = st.integers(0, 8).map(lambda n: n / 8)
objects = st.lists(st.tuples(sixteenths, sixteenths, extent, extent, st.integers(0, 2)), max_size=5)


def as_targets(images):
    boxes = [[(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for x, y, w, h, _ in found] for found in images]
    padded = Targets.pad(boxes, [[one[4] for one in found] for found in images])
    return padded._replace(boxes=padded.boxes.double())


def owners(found, side):
    cells = {}
    for one in sorted(found, key=lambda one: one[2] * one[3]):
        cells.setdefault((min(int(one[1] * side), side - 1), min(int(one[0] * side), side - 1)), one)
    return cells


def plain_iou(a, b):
    across = min(a[0] + a[2] / 2, b[0] + b[2] / 2) - max(a[0] - a[2] / 2, b[0] - b[2] / 2)
    down = min(a[1] + a[3] / 2, b[1] + b[3] / 2) - max(a[1] - a[3] / 2, b[1] - b[3] / 2)
    return across * down / (a[2] * a[3] + b[2] * b[3] - across * down) if across > 0 and down > 0 else 0.0


def plain_loss(grid, images, boxes, target_one):
    side, terms = grid.shape[1], dict.fromkeys(["centre", "size", "object", "no_object", "class"], grid.sum() * 0)
    for number, found in enumerate(images):
        for row in range(side):
            for column in range(side):
                cell, truth, best = grid[number, row, column], owners(found, side).get((row, column)), None
                slots = [cell[5 * j : 5 * j + 5] for j in range(boxes)]
                if truth:
                    x, y, w, h, label = truth
                    guesses = [
                        ((column + a) / side, (row + b) / side, c * c, d * d)
                        for a, b, c, d, _ in (s.tolist() for s in slots)
                    ]
                    ious = [plain_iou(guess, truth) for guess in guesses]
                    distances = [sum((g - t) ** 2 for g, t in zip(guess, truth[:4], strict=True)) for guess in guesses]
                    best = ious.index(max(ious)) if max(ious) > 0 else distances.index(min(distances))
                    a, b, c, d, confidence = slots[best]
                    terms["centre"] = terms["centre"] + 5 * (
                        (a - (x * side - column)) ** 2 + (b - (y * side - row)) ** 2
                    )
                    terms["size"] = terms["size"] + 5 * ((c - math.sqrt(w)) ** 2 + (d - math.sqrt(h)) ** 2)
                    terms["object"] = terms["object"] + (confidence - (1 if target_one else ious[best])) ** 2
                    terms["class"] = terms["class"] + sum(
                        (cell[5 * boxes + k] - (k == label) * 1) ** 2 for k in range(3)
                    )
                terms["no_object"] = terms["no_object"] + sum(0.5 * slots[j][4] ** 2 for j in range(boxes) if j != best)
    return {name: term / len(images) for name, term in terms.items()}


@given(
    st.lists(objects, min_size=1, max_size=3),
    st.sampled_from([1, 2, 4]),
    st.integers(1, 3),
    st.sampled_from(["random", "zero", "twins"]),
    st.booleans(),
    st.integers(0, 999),
)
@example([[]], 2, 2, "random", False, 0)
@example([[(1.0, 1.0, 0.5, 0.5, 1), (0.9375, 0.9375, 0.25, 0.25, 2)]], 4, 2, "twins", False, 0)
@example([[(0.5, 0.5, 0.25, 0.25, 0)]], 7, 2, "zero", False, 0)
def test_value_and_gradient_equal_the_formula(images, side, boxes, kind, target_one, seed):
    grid = (
        torch.randn(len(images), side, side, 5 * boxes + 3, dtype=torch.float64, generator=torch.manual_seed(seed)) / 2
        + 0.3
    )
    slots = grid[..., : 5 * boxes].unflatten(-1, (boxes, 5))
    if kind == "zero":
        slots[..., 2] = 0
    if kind == "twins":
        slots[..., :4] = slots[..., :1, :4].clone()
    grid.requires_grad_()
    ours = PaperLoss(object_target="one" if target_one else "iou")(split(grid, boxes), as_targets(images))
    theirs = plain_loss(grid, images, boxes, target_one)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(sum(terms.values()), grid) for terms in (ours, theirs)))


@given(objects, st.sampled_from([1, 4, 7]), st.integers(1, 3))
def test_encoding_then_decoding_returns_the_boxes(found, side, boxes):
    outputs = decode(encode(as_targets([found]), side, boxes, 3), boxes)
    cells = owners(found, side)
    assert outputs.scores.sum() == boxes * len(cells)
    for (row, column), one in cells.items():
        for index in range((row * side + column) * boxes, (row * side + column + 1) * boxes):
            assert outputs.scores[0, index, one[4]] == 1
            torch.testing.assert_close(outputs.boxes[0, index], as_targets([[one]]).boxes[0, 0].clamp(0, 1))


@pytest.mark.parametrize(
    ("output", "roots"),
    [
        ("linear", True),
        ("linear", False),
        ("sigmoid", True),
        ("sigmoid-all", True),
        ("softmax", True),
        ("modern", True),
    ],
)
@pytest.mark.parametrize("value", [0.0, -0.5, -200.0])
@pytest.mark.parametrize("found", [[], [(0.5, 0.5, 0.25, 0.25, 1)]])
def test_zero_and_negative_sizes_give_finite_losses_and_gradients(output, roots, value, found):
    for loss in (PaperLoss(), modern_loss):
        grid = torch.full((1, 3, 3, 13), value, dtype=torch.float64, requires_grad=True)
        total = sum(loss(split(grid, 2, output, roots), as_targets([found])).values())
        assert total.isfinite() and torch.autograd.grad(total, grid)[0].isfinite().all()


def test_each_weight_scales_its_own_term():
    arguments = split(torch.rand(1, 2, 2, 13, dtype=torch.float64)), as_targets([[(0.3, 0.3, 0.5, 0.5, 0)]])
    ones, weighted = PaperLoss(1, 1, 1, 1, 1)(*arguments), PaperLoss(2, 3, 4, 5, 6)(*arguments)
    assert [(weighted[name] / ones[name]).item() for name in ones] == pytest.approx([2, 3, 4, 5, 6])


def test_the_modern_assignment():
    big, tiny = (10.5 / 28, 10.5 / 28, 0.5, 0.5, 0), (11.2 / 28, 10.7 / 28, 0.01, 0.01, 1)
    assert [assign_nearby(as_targets([[one]]), 28).mask.sum() for one in (big, tiny)] == [25, 4]
    cells = assign_nearby(as_targets([[big, tiny]]), 28)
    assert cells.labels[0, 10:12, 10:12].tolist() == [[0, 1], [1, 1]]  # the big one keeps the cell of its centre


@given(objects, st.integers(1, 2), st.sampled_from(["modern", "modern-exp"]), st.integers(0, 999))
def test_the_modern_loss_follows_its_formula(found, boxes, output, seed):
    """The formula of docs/train.md, one cell and one box at a time."""
    side, targets = 5, as_targets([found])
    grid = torch.randn(1, side, side, 5 * boxes + 3, dtype=torch.float64, generator=torch.manual_seed(seed))
    cells, totals = assign_nearby(targets, side), dict.fromkeys(("box", "confidence", "class"), 0.0)
    for row, column, slot in itertools.product(range(side), range(side), range(boxes)):
        x, y, a, b, logit = grid[0, row, column, 5 * slot : 5 * slot + 5].tolist()
        x, y = (column + x) / side, (row + y) / side
        w, h = (a * a, b * b) if output == "modern" else (math.exp(a) / side, math.exp(b) / side)
        iou = 0
        if cells.mask[0, row, column]:
            tx, ty, tw, th, label = found[cells.objects[0, row, column]]
            xs, ys = (x - w / 2, tx - tw / 2, x + w / 2, tx + tw / 2), (y - h / 2, ty - th / 2, y + h / 2, ty + th / 2)
            shared = max(0, min(xs[2:]) - max(xs[:2])) * max(0, min(ys[2:]) - max(ys[:2]))
            union, hull = w * h + tw * th - shared, (max(xs) - min(xs)) * (max(ys) - min(ys))
            iou, cell = shared / union, 1 / side
            distance = sum(
                abs(math.log((size + cell / 16) / (true_size + cell / 16))) + abs(shift) / max(true_size, cell)
                for size, true_size, shift in ((w, tw, x - tx), (h, th, y - ty))
            )
            totals["box"] += 3 * (1 - (iou - (hull - union) / hull)) + 0.5 * distance
            totals["class"] -= math.log(grid[0, row, column, 5 * boxes :].softmax(0)[label])
        p = 1 / (1 + math.exp(-logit))
        totals["confidence"] -= 3 * (p - iou) ** 2 * (iou * math.log(p) + (1 - iou) * math.log(1 - p))
    ours = {name: term.item() for name, term in modern_loss(split(grid, boxes, output), targets).items()}
    count = boxes * max(1, int(cells.mask.sum()))
    assert ours == pytest.approx({name: total / count for name, total in totals.items()}, rel=1e-4)


@pytest.mark.parametrize(("output", "size"), [("modern", 1.5), ("modern-exp", 4.0)])
def test_a_box_that_encloses_its_object_is_pulled_in_and_towards_it(output, size):
    grid = torch.tensor([3, 0.5, size, size, 0, 0], dtype=torch.float64).repeat(1, 28, 28, 1).requires_grad_()
    modern_loss(split(grid, 1, output), as_targets([[(0.5, 0.5, 0.02, 0.02, 0)]]))["box"].backward()
    x, _, w, h = grid.grad.sum((0, 1, 2))[:4].tolist()
    assert min(x, w, h) > 0.4
