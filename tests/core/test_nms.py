import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolov1.core.boxes import iou
from yolov1.core.errors import OptionError
from yolov1.core.nms import default_selection, select
from yolov1.core.selection import DEFAULT, Selection, for_detection, for_map

TWO = np.array([[0, 0, 0.4, 0.4], [0.1, 0, 0.5, 0.4]], np.float32)  # IoU 0.6


def chosen(boxes, scores, **how):
    scores = np.array(scores, np.float32)
    return select(boxes, scores, scores.sum(1), Selection(**{"threshold": 0.1} | how))


@given(
    st.integers(0, 10**6),
    st.integers(0, 40),
    st.sampled_from([0.2, 0.5, 0.8]),
    st.sampled_from([0.3, 0.7, 1, "agnostic"]),
)
def test_hard_nms_equals_the_textbook_loop(seed, count, limit, across):
    chance = np.random.default_rng(seed)
    corners = chance.random((count, 2), np.float32) / 3
    boxes, scores = (
        np.hstack([corners, corners + 0.2 + chance.random((count, 2), np.float32) / 3]),
        chance.random((count, 3), np.float32),
    )
    kept, agnostic = [], across == "agnostic"
    across = limit if agnostic else across
    for score, box, label in sorted(((scores[b, c], b, c) for b in range(count) for c in range(3)), reverse=True):
        if score >= 0.1 and all(iou(boxes[b], boxes[box]) <= (limit if c == label else across) for _, b, c in kept):
            kept.append((score, box, label))
    found = chosen(boxes, scores, iou=limit, **{"agnostic_nms": True} if agnostic else {"cross_class_iou": across})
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


def by_default(boxes, scores, wanted=None):
    scores = np.array(scores, np.float32)
    return select(np.array(boxes, np.float32), scores, scores.sum(1), replace(DEFAULT, threshold=0.3), wanted)


def test_by_default_a_close_neighbour_keeps_its_score():
    assert by_default([[0, 0, 0.7, 1], [0.3, 0, 1, 1]], [[0.9], [0.77]]).scores == pytest.approx([0.9, 0.77])


def test_by_default_an_object_has_one_label_and_a_rider_keeps_theirs():
    boxes = [[0, 0.2, 1, 1], [0.02, 0.2, 1, 1], [0.2, 0, 0.8, 0.9]]
    scores = [[0.6, 0.35, 0], [0, 0.55, 0], [0, 0, 0.5]]  # horse, cow, person
    assert by_default(boxes, scores).labels.tolist() == [0, 2]
    assert by_default(boxes, scores, np.array([False, True, False])).labels.tolist() == []


def test_classes_that_overlap_in_the_ground_truth_are_not_merged():
    face, mask, far = [0, 0, 100, 100], [0, 20, 100, 100], [200, 0, 300, 100]
    assert (
        default_selection() == default_selection([(np.array([face, face, far]), np.array([0, 0, 1]))] * 20) == DEFAULT
    )
    assert default_selection([(np.array([face, mask]), np.array([0, 1]))] * 20) == replace(DEFAULT, cross_class_iou=0.9)
    assert default_selection([(TWO, np.array([0, 0])), (TWO[:0], np.zeros(0, int))] * 20).iou == 0.6


def test_models_of_earlier_releases_get_todays_nms_and_keep_their_map():
    stored = Selection(0.31, nms="linear", iou=0.4, vote=0.8)
    assert for_detection(stored) == replace(DEFAULT, threshold=0.31, cross_class_iou=0.85)
    assert for_map(stored, True) == stored
    in_the_graph = Selection(0.31, iou=0.45)  # as `export --nms` stores it
    assert for_detection(in_the_graph) == in_the_graph and for_detection(DEFAULT) == DEFAULT
