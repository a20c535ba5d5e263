import re
import shlex

import pytest
from assessed import assessed, classified, detected, trained_model
from networks import spec_of

from shardline.core.settings.loading import load_settings, parse_assignments
from shardline.evaluation.advice import advise
from shardline.evaluation.advice.training import Training
from shardline.models.tiling import Tiling

LARGE = (0.1, 0.1, 0.6, 0.6)
TINY = (0.8, 0.8, 0.82, 0.82)
LEVEL = [0.5, 0.9, 0.95, 0.95, 0.95, 0.95, 0.95, 0.95]


def advice_on(cases, scores=LEVEL, phase="heads", train_score=None, spec=None, **train):
    """The messages by kind. Each `--set` in them is checked to be one that the command line takes."""
    trained = Training(trained_model(scores, phase), {"train": train}, train_score)
    advice = {piece.kind: piece.message for piece in advise(assessed(cases), spec or spec_of(), trained)}
    for message in advice.values():
        assert "`" in message
        settings_in(message)
    return advice


def settings_in(message):
    words = shlex.split(" ".join(re.findall("`(.*?)`", message)))
    assignments = [words[index + 1] for index, word in enumerate(words) if word == "--set"]
    return load_settings(None, parse_assignments(assignments))


def answers(accuracy, images=600):
    """Three classes, whose unsure mistakes are spread evenly."""
    wrong = round((1 - accuracy) * images)
    cases = [classified(1 + number % 3, 1 + (number + 1) % 3, 0.4) for number in range(wrong)]
    return cases + [classified(1 + number % 3, 1 + number % 3, 0.95) for number in range(wrong, images)]


def test_a_good_run_gets_no_advice():
    assert advice_on(answers(0.95)) == {}


def test_a_detector_that_finds_nothing_is_told_where_to_look():
    advice = advice_on([detected([(LARGE, 1)], [])] * 10, scores=[0])
    assert list(advice) == ["learned_little"]
    assert "shardline check DATA --sheet" in advice["learned_little"]
    assert settings_in(advice["learned_little"]).train.steps == 200


def test_a_rising_curve_asks_for_more_of_whatever_limited_the_run():
    rising = [0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
    assert "`train.epochs`" in advice_on(answers(0.95), rising)["still_improving"]
    assert "--set train.steps=1600`" in advice_on(answers(0.95), rising, steps=800)["still_improving"]
    assert "still_improving" not in advice_on(answers(0.95, images=20), [*LEVEL[:-1], 1.0])  # one image


def test_a_time_limit_that_cut_training_short_is_named_first_with_one_that_would_do():
    model = trained_model([0.1, 0.2, 0.3, 0.4])
    model.history[1].steps_cut = 2000
    trained = Training(model, {"train": {"max_minutes": 0.5, "steps": 2400}}, None)
    advice = advise(assessed(answers(0.4)), spec_of(), trained)
    assert [piece.kind for piece in advice] == ["cut_short", "learned_little"]
    assert "to 400 of 2,400 steps" in advice[0].message
    for piece in advice:
        train = settings_in(piece.message).train
        assert (train.max_minutes, train.steps) == (3, None)


def test_overfitting_shows_in_a_falling_curve_or_in_a_gap_to_the_training_images():
    falling = [0.5, 0.95, 0.9, 0.85]
    assert "from 0.95 at step 200 to 0.85" in advice_on(answers(0.95), falling)["overfitting"]
    flat = [0.7] * 4
    assert "1.00 on training images, but 0.70" in advice_on(answers(0.7), flat, train_score=1)["overfitting"]
    assert "overfitting" not in advice_on(answers(0.7), flat, train_score=0.75)


def test_a_frozen_backbone_that_levels_off_low_leads_to_the_accurate_preset():
    flat = [0.6, 0.7, 0.7, 0.7]
    assert "`--preset accurate`" in advice_on(answers(0.7), flat)["frozen_backbone"]
    assert "train.backbone=auto" in advice_on(answers(0.7), flat, backbone="frozen")["frozen_backbone"]
    assert "frozen_backbone" not in advice_on(answers(0.7), flat, phase="fine-tuning")
    assert "frozen_backbone" not in advice_on(answers(0.7), [0.4, 0.5, 0.6, 0.7])


def small_boxes_missed(size):
    return [detected([(LARGE, 1), (TINY, 2)], [(LARGE, 1, 0.9)], size)] * 10


def test_missed_small_boxes_lead_to_tiles_where_the_images_have_the_detail():
    spec = spec_of(size=(320, 320))
    message = advice_on(small_boxes_missed((3200, 3200)), spec=spec)["small_objects"]
    assert "10 of the 10 boxes" in message
    assert settings_in(message).model.tiles == 832  # which shows a box of 64 pixels at 24

    message = advice_on(small_boxes_missed((320, 320)), spec=spec)["small_objects"]
    assert settings_in(message).model.image_size == (640, 640)

    tiled = spec_of(size=(320, 320), tiling=Tiling(side=1600, overlap=100))
    assert settings_in(advice_on(small_boxes_missed((3200, 3200)), spec=tiled)["small_objects"]).model.tiles == 832


def test_small_boxes_are_not_blamed_if_they_are_found_or_if_large_ones_are_missed_as_often():
    found = [detected([(LARGE, 1), (TINY, 2)], [(LARGE, 1, 0.9), (TINY, 2, 0.9)])] * 10
    assert "small_objects" not in advice_on(found)
    assert "small_objects" not in advice_on(found + [detected([(LARGE, 1), (TINY, 2)], [])] * 10)


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("dense-resnet18", {}, "at most 100 objects in an image, so it has to miss 400 boxes in 1 image."),
        ("detr-resnet-50", {"max_detections": 750}, "at most 100 objects"),
        ("dense-resnet18", {"max_detections": 750}, ""),
    ],
)
def test_boxes_past_the_most_that_a_model_returns_are_not_lost_silently(name, changes, words):
    cases = [detected([(LARGE, 1)] * 500, []), detected([(LARGE, 1)] * 100, [])]
    message = advice_on(cases, spec=spec_of(name=name, **changes)).get("too_many_objects", "")
    assert words in message
    assert bool(message) == bool(words)


def test_two_confused_classes_are_named_with_the_setting_that_merges_them():
    message = advice_on(answers(1) + [classified(3, 1, 0.5)] * 60)["confused_classes"]
    assert "'cat' and 'owl' are taken for each other in 60 of their 460 images" in message
    assert settings_in(message).data.classes == {"owl": "cat"}


@pytest.mark.parametrize(("contradicted", "is_advised"), [(2, False), (12, True), (400, False)])
def test_confident_contradictions_point_at_labels_unless_the_model_is_often_wrong(contradicted, is_advised):
    advice = advice_on(answers(1) + [classified(1, 2, 0.99)] * contradicted)
    assert ("shardline audit DATA" in advice.get("suspect_labels", "")) == is_advised


def test_few_images_or_few_scenes_are_too_few():
    assert "With 12 images, the accuracy could be anywhere from 0.8" in advice_on(answers(1, 12))["few_eval_images"]
    frames = [(example._replace(scene=example.class_ids[0]), prediction) for example, prediction in answers(1)]
    assert "With 600 images of 3 scenes" in advice_on(frames)["few_eval_images"]


def test_images_without_boxes_give_no_score_but_advice():
    assert list(advice_on([detected([], [])] * 3)) == ["few_eval_images"]
