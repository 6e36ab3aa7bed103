import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolov1 import Detections, Yolov1Error
from yolov1.tracking import kalman
from yolov1.tracking.counting import LineCounter
from yolov1.tracking.tracker import Tracker

CLASSES = ("car", "bus", "person")


def frame(*objects, number=None, size=40, ids=None):
    """Objects are (centre x, centre y), and then optionally a score and a class number."""
    rows = np.array([(*one, *(0.9, 0)[len(one) - 2 :]) for one in objects], float).reshape(-1, 4)
    boxes = np.hstack([rows[:, :2] - size / 2, rows[:, :2] + size / 2])
    track_id = None if ids is None else np.array(ids, int)
    return Detections(boxes, rows[:, 2], rows[:, 3].astype(int), CLASSES, 640, 480, "", number, track_id=track_id)


def ids_of(frames, threshold=0.5):
    tracker = Tracker(threshold)
    return [tracker.update(found).track_id.tolist() for found in frames]


def test_two_objects_keep_their_ids_as_they_pass_each_other():
    frames = [frame((100 + 10 * n, 200), (300 - 10 * n, 215)) for n in range(20)]
    assert ids_of(frames) == [[1, 2]] * 20


@pytest.mark.parametrize("threshold", [0.05, 0.5, 0.9])
def test_a_weak_detection_continues_a_track_but_starts_none(threshold):
    scores = [threshold, threshold, threshold / 2, threshold / 2, threshold / 3]
    frames = [frame((100, 100, score), (400, 300, threshold / 2)) for score in scores]
    assert ids_of(frames, threshold) == [[1]] * 4 + [[]]


def test_a_detection_in_one_frame_only_is_no_object():
    tracker = Tracker(0.5)
    assert not any(len(tracker.update(found)) for found in (frame(), frame((100, 100)), frame(), frame((100, 100))))
    assert tracker.counts == {}


@pytest.mark.parametrize(("hidden", "same"), [(20, True), (40, False)])
def test_a_hidden_object_keeps_its_id_for_a_second(hidden, same):
    frames = [frame() if 10 <= n < 10 + hidden else frame((50 + 5 * n, 100)) for n in range(hidden + 13)]
    assert ids_of(frames)[-1] == [1 if same else 2]


def test_skipped_frames_and_small_fast_objects_are_followed():
    assert ids_of(frame((20 + 6 * n, 100), number=n) for n in (0, 1, 2, 3, 4, 20, 21, 50, 90)) == [[1]] * 9
    assert ids_of(frame((20 + 15 * n, 100), size=12) for n in range(9)) == [[1]] * 9


def test_an_object_has_one_track_and_one_class_though_the_detector_wavers():
    tracker = Tracker(0.5)
    wavering = [frame((100, 100, 0.8, 0)), frame((101, 100, 0.7, 1), (100, 100, 0.6, 0)), frame((101, 100, 0.6, 1))]
    assert [(found.names, found.track_id.tolist()) for found in map(tracker.update, wavering)] == [(["car"], [1])] * 3
    assert tracker.counts == {"car": 1}


def test_the_filter_is_the_textbooks():
    states = np.zeros(1, kalman.STATE)
    kalman.initiate(states, np.array([[0.0, 0, 10, 10]]))
    mean, covariance = np.array([5.0, 0]), np.diag([4, 100 / 64])
    for frames, x in ((1, 7), (3, 16), (1, 18)):
        kalman.predict(states, frames)
        kalman.correct(states, np.array([0]), np.array([[x - 5.0, 0, x + 5, 10]]))
        step = np.array([[1, frames], [0, 1]])
        mean, covariance = step @ mean, step @ covariance @ step.T + frames * np.diag([1, 1 / 64])
        gain = covariance[:, 0] / (covariance[0, 0] + 1)
        mean, covariance = mean + gain * (x - mean[0]), covariance - np.outer(gain, covariance[0])
    assert [states["box"][0, 0], states["velocity"][0, 0]] == pytest.approx(mean)
    assert states["covariance"][0] == pytest.approx(covariance.ravel()[[0, 1, 3]])


OBJECTS = st.tuples(st.integers(0, 200), st.integers(0, 100), st.floats(0, 1), st.integers(0, 2))


@given(st.lists(st.lists(OBJECTS, max_size=6), max_size=12), st.sampled_from([0, 5, 60]))
def test_ids_are_distinct_boxes_are_the_detectors_and_the_counts_add_up(frames, size):
    tracker, seen = Tracker(0.5), set()
    for found in (frame(*objects, size=size) for objects in frames):
        tracked = tracker.update(found)
        assert len(set(tracked.track_id)) == len(tracked)
        assert all(box in found.boxes.tolist() for box in tracked.boxes.tolist())
        seen |= set(tracked.track_id)
    assert seen == set(range(1, sum(tracker.counts.values()) + 1))


def test_the_state_does_not_grow():
    tracker, counter, sizes = Tracker(0.5), LineCounter((320, 0, 320, 480)), []
    for n in range(3000):
        counter.update(tracker.update(frame((n % 50 * 12, 100 + n // 50 % 2 * 200))))
        if n % 1000 == 999:
            sizes.append(len(pickle.dumps((tracker, counter))))
    assert counter.counts == {"right": {"car": 60}, "left": {}} and tracker.counts == {"car": 60}
    assert sizes[-1] < 1.1 * sizes[0]


def crossings(line, path):
    counter = LineCounter(line)
    for point in path:
        counter.update(frame(point, ids=[1]))
    return {direction: names for direction, names in counter.counts.items() if names}


@pytest.mark.parametrize("line", [(100, 240, 500, 240), (500, 250, 100, 230), "0.2, 0.5, 0.8, 0.5"])
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ([(300, 200), (300, 280)], {"down": {"car": 1}}),
        ([(300, 280), (300, 240), (300, 200)], {"up": {"car": 1}}),
        ([(300, 200), (300, 280), (300, 200)], {"down": {"car": 1}, "up": {"car": 1}}),
        ([(300, 200), *[(300, 238), (300, 242)] * 9, (300, 280)], {"down": {"car": 1}}),
        ([(300, 238), (300, 242)] * 9, {}),
        ([(300, 200), (600, 200), (600, 280), (300, 280)], {}),
        ([(0, 200), (600, 280)], {"down": {"car": 1}}),
        ([(300, 200, 1, 1), (300, 280, 1, 1), (300, 300, 1, 0)], {"down": {"car": 1}}),
    ],
    ids=["down", "up", "back", "trembling", "parked", "around", "oblique", "class revised"],
)
def test_crossings(line, path, expected):
    assert crossings(line, path) == expected


@pytest.mark.parametrize("line", [(320, 0, 320, 480), (330, 480, 310, 0)])
def test_a_vertical_line_has_a_left_and_a_right(line):
    assert crossings(line, [(400, 100), (200, 100)]) == {"left": {"car": 1}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,2,3", "four numbers"),
        ("a," * 9999, "four numbers"),
        ("5,5,5,5", "two different ends"),
        ("0,nan,5,5", "under a million"),
        ("0,540,1920,540", "not inside the 640x480 frame"),
    ],
    ids=range(5),
)
def test_a_bad_line_is_refused(line, cause):
    with pytest.raises(Yolov1Error, match=cause) as error:
        crossings(line, [(1, 1)])
    assert len(str(error.value)) < 500


def test_counting_needs_tracks():
    with pytest.raises(Yolov1Error, match="track=True"):
        LineCounter((0, 9, 99, 9)).update(frame())
