"""The tracker on simulated detections. The benchmark case `tracking` measures it behind a trained detector."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image
from square_finder import SquareFinder, square
from videos import save_video

import shardline
from benchmarks.cases import tracking as scenes
from shardline.core.data.instances import SWAP_AXES, Instances
from shardline.inference.counting import SEEN, Line, Passage
from shardline.inference.drawing import draw_answers
from shardline.inference.tracking import Tracker
from shardline.inference.video.frames import Frame

LABELS = {1: "nut", 2: "bolt"}
PIXELS = np.zeros((480, 640, 3), np.uint8)


def follow(frames, rate=15, line=None, is_live=False, thresholds=None):
    """A frame has rows of class id, score, xmin, ymin, xmax and ymax. Returns the answers, and the last counts."""
    predicted = []
    for index, rows in enumerate(frames):
        rows = np.reshape(sorted(rows, key=lambda row: -row[1]), (-1, 6))
        boxes = (rows[:, 2:] / (640, 480, 640, 480))[:, SWAP_AXES]
        predicted.append((Frame(index, index / rate, PIXELS), Instances(rows[:, 0].astype(int), boxes, rows[:, 1])))
    followed = list(Tracker(LABELS, thresholds or {1: 0.5, 2: 0.5}, rate, line).follow(predicted, is_live))
    return [answers for _, answers, _ in followed], followed[-1][2]


def box_at(x, y=200, class_id=1, score=0.9):
    return (class_id, score, x - 30, y - 30, x + 30, y + 30)


def ids_of(answers):
    return [found.track_ids.tolist() for found in answers]


def poorly_detected(truth, classes, rng):
    """Hidden objects are missed, and some others. Boxes jitter, scores dip, and names and objects are made up."""
    rows = [box_at(*rng.uniform(30, 450, 2), score=0.6)] if rng.random() < 0.1 else []
    for box, visible, class_id in zip(truth.boxes, truth.visible, classes, strict=True):
        if visible > 0.4 and rng.random() > 0.03:
            named = 3 - class_id if rng.random() < 0.1 else class_id
            rows.append((named, visible * rng.uniform(0.4, 1), *box + rng.normal(0, 2, 4)))
    return rows


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", scenes.LAYOUTS)
def test_objects_that_hide_each_other_keep_their_ids_and_are_counted_once(layout, seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(1, 3, scenes.OBJECTS).tolist()
    labels = [LABELS[class_id] for class_id in classes]
    sprites = [scenes.Sprite(name, Image.new("RGBA", rng.integers(50, 100, 2).tolist(), "red")) for name in labels]
    truths = [truth for _, truth in scenes.play(sprites, scenes.paths(layout, rng), Image.new("RGB", (640, 480)))]
    answers, counts = follow([poorly_detected(truth, classes, rng) for truth in truths], line=Line(*scenes.LINE))
    tracks = [(found.track_ids, found.boxes[:, SWAP_AXES] * (640, 480, 640, 480)) for found in answers]
    assert counts.by_label(SEEN) == Counter(labels)
    assert not scenes.wrong_crossings({way: counts.by_label(way) for way in ("left", "right")}, labels, truths)
    assert scenes.idf1(truths, tracks, scenes.LEAST_VISIBLE) >= 0.9


def test_weak_boxes_continue_a_track_and_begin_none():
    frames = [[box_at(100 + 5 * n, score=0.3 if n % 2 else 0.6), box_at(500, class_id=2, score=0.6)] for n in range(20)]
    answers, counts = follow(frames, thresholds={1: 0.5, 2: 0.8})
    assert ids_of(answers) == 20 * [[1]]
    assert counts.by_label(SEEN) == {"nut": 1}


def test_a_brief_false_alarm_and_a_single_high_score_are_not_counted():
    frames = [[box_at(100, score=0.6 if n == 3 else 0.3), *([box_at(400)] if n < 4 else [])] for n in range(20)]
    assert ids_of(follow(frames)[0]) == 20 * [[]]


def test_an_object_with_two_names_is_one_track_of_the_better_class():
    frames = [[box_at(100 + n, class_id=1 + (n % 4 == 0)), box_at(101 + n, class_id=2, score=0.6)] for n in range(20)]
    assert [found.classes.tolist() for found in follow(frames)[0]] == 20 * [[1]]


def test_counts_move_with_an_object_whose_class_is_corrected():
    frames = [[box_at(250 + 5 * n, class_id=1 if n < 30 else 2)] for n in range(70)]
    _, counts = follow(frames, line=Line(320, 0, 320, 480))
    assert (counts.by_label(SEEN), counts.by_label("right")) == ({"bolt": 1}, {"bolt": 1})


@pytest.mark.parametrize("rate", [5, 15, 60])
@pytest.mark.parametrize(("hidden_seconds", "last_id"), [(1, 1), (2, 2)])
def test_a_track_waits_for_a_time_and_not_for_a_number_of_frames(rate, hidden_seconds, last_id):
    frames = [[] if 1 < n / rate < 1 + hidden_seconds else [box_at(50 + 100 * n / rate)] for n in range(5 * rate)]
    assert ids_of(follow(frames, rate)[0])[-1] == [last_id]


def test_an_object_that_moves_further_than_its_size_in_a_frame_is_followed():
    assert ids_of(follow([[box_at(30 + 70 * n)] for n in range(8)])[0]) == 8 * [[1]]


def test_a_part_of_an_object_is_not_counted_beside_it():
    frames = [[box_at(100), *([(1, 0.8, 75, 175, 105, 205)] if n > 8 else [])] for n in range(20)]
    assert ids_of(follow(frames)[0]) == 20 * [[1]]


@pytest.mark.parametrize("gap", [0, 2])
def test_an_object_that_enters_where_another_has_just_left_is_a_new_one(gap):
    places = [*range(500, 651, 15), *gap * [None], *range(640, 500, -15)]
    frames = [[(1, 0.9, x - 30, 170, min(x + 30, 640), 230)] if x else [] for x in places]
    assert follow(frames)[1].by_label(SEEN) == {"nut": 2}


def test_a_live_source_is_not_held_back_so_its_tracks_appear_once_they_are_confirmed():
    assert ids_of(follow(8 * [[box_at(100)]], rate=30, is_live=True)[0]) == 5 * [[]] + 3 * [[1]]
    assert ids_of(follow(4 * [[box_at(100)]], rate=2, is_live=True)[0]) == 2 * [[]] + 2 * [[1]]


@pytest.mark.parametrize(
    ("line", "centres", "expected"),
    [
        ((100, 0, 100, 200), [(50, 50), (150, 50), (50, 50)], ["right", "left"]),
        ((100, 200, 100, 0), [(50, 50), (150, 50)], ["right"]),
        ((0, 100, 200, 140), [(50, 200), (50, 50), (190, 125), (190, 160)], ["up", "down"]),
        ((100, 0, 100, 200), [(50, 50), *5 * [(103, 50), (97, 50)], (150, 50)], ["right"]),
        ((100, 0, 100, 200), [(50, 50), (103, 50), (50, 50)], []),
        ((100, 0, 100, 200), [(50, 250), (150, 250), (150, 50), (50, 50)], ["left"]),
    ],
)
def test_crossings_have_a_direction_and_leave_out_jitter_and_detours(line, centres, expected):
    passage = Passage(Line(*line))
    assert list(filter(None, (passage.move(box_at(*centre)[2:]) for centre in centres))) == expected


def test_a_cut_off_video_gives_the_frames_that_were_held_back(tmp_path):
    path = save_video(tmp_path / "cut.mkv", 30 * [square()], codec="ffv1")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    model = shardline.Model(SquareFinder())
    plain, tracked = (shardline.predict(model, path, track=track) for track in (False, True))
    assert len(tracked.results) == len(plain.results) > 10
    assert tracked.skipped == plain.skipped != []


def test_a_drawing_shows_the_id():
    def drawn(track_id):
        box = np.array([[0.4, 0.4, 0.6, 0.6]])
        return draw_answers(PIXELS, Instances(np.array([1]), box, np.ones(1), track_ids=np.array([track_id])), ["nut"])

    assert drawn(1) == drawn(1) != drawn(2)
