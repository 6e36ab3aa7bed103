import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolov1.core.boxes import iou
from yolov1.core.errors import OptionError
from yolov1.core.nms import select
from yolov1.core.spec import Selection

TWO = np.array([[0, 0, 0.4, 0.4], [0.1, 0, 0.5, 0.4]], np.float32)  # IoU 0.6


def chosen(boxes, scores, **how):
    scores = np.array(scores, np.float32)
    return select(boxes, scores, scores.sum(1), Selection(**{"threshold": 0.1} | how))


@given(st.integers(0, 10**6), st.integers(0, 40), st.sampled_from([0.2, 0.5, 0.8]))
def test_hard_nms_equals_the_textbook_loop(seed, count, limit):
    chance = np.random.default_rng(seed)
    corners = chance.random((count, 2), np.float32) / 3
    boxes, scores = (
        np.hstack([corners, corners + 0.2 + chance.random((count, 2), np.float32) / 3]),
        chance.random((count, 3), np.float32),
    )
    kept = []
    for score, box, label in sorted(((scores[b, c], b, c) for b in range(count) for c in range(3)), reverse=True):
        if score >= 0.1 and all(c != label or iou(boxes[b], boxes[box]) <= limit for _, b, c in kept):
            kept.append((score, box, label))
    found = chosen(boxes, scores, iou=limit)
    assert found.labels.tolist() == [label for *_, label in kept]
    assert np.array_equal(found.boxes, boxes[[box for _, box, _ in kept]])


@pytest.mark.parametrize(
    ("nms", "scores"),
    [
        ("hard", [0.9]),
        ("none", [0.9, 0.6]),
        ("linear", [0.9, 0.6 * 0.4]),
        ("gaussian", [0.9, 0.6 * math.exp(-0.36 / 0.5)]),
        ("fusion", [0.9]),
    ],
)
def test_each_form_of_suppression(nms, scores):
    assert chosen(TWO, [[0.9], [0.6]], nms=nms).scores == pytest.approx(scores)


def test_fusion_and_voting_average_the_duplicates():
    assert chosen(TWO, [[0.9], [0.6]], nms="fusion").boxes[0] == pytest.approx([0.04, 0, 0.44, 0.4])
    assert chosen(TWO, [[0.8], [0.4]], vote=0.5, threshold=0.7).boxes[0] == pytest.approx([0.02, 0, 0.42, 0.4])
    assert chosen(TWO, [[0.8], [0.4]], vote=0.7).boxes[0] == pytest.approx(TWO[0])


def test_the_best_rule_keeps_one_class_of_confident_boxes():
    scores = [[0.5, 0.3], [0.0, 0.2]]
    assert chosen(TWO, scores, nms="none").labels.tolist() == [0, 1, 1]
    assert chosen(TWO, scores, nms="none", rule="best").scores == pytest.approx([0.5, 0.2])
    assert chosen(TWO, scores, nms="none", rule="best", confidence=0.3).scores == pytest.approx([0.5])
    assert len(chosen(TWO, scores, nms="none", limit=2).scores) == 2


@pytest.mark.parametrize("bad", [{"threshold": 25}, {"iou": math.nan}, {"nms": "soft"}, {"limit": 0}])
def test_settings_out_of_range_are_refused(bad):
    with pytest.raises(OptionError, match=next(iter(bad))):
        Selection(**bad)
