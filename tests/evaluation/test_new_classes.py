"""The serving version knows cats and dogs. The owl is new."""

from types import SimpleNamespace

import pytest
from assessed import LABELS, classified, detected

from shardline.core.data.dataset import Dataset
from shardline.evaluation.new_classes import unlearned_classes
from shardline.store.versions import Version
from shardline.tasks import TASKS

BOX = (0.1, 0.1, 0.6, 0.6)
ELSEWHERE = (0.7, 0.7, 0.9, 0.9)
CAT, OWL = 1, 3
TASK_NAMES = ["classification", "detection"]


def case(task, truth, answer, score=0.9):
    if task == "classification":
        return classified(truth, answer)
    return detected([(BOX, truth)], [(BOX, answer, score), (ELSEWHERE, CAT, 0.1)])


def refusals(task, eval_answers, train_answers, min_score=0.3, owl_score=0.9, served_owls=None):
    """The answers are those for the images of owls."""
    cases = [("eval", *case(task, CAT, CAT))] * 20 + [("train", *case(task, CAT, CAT))] * 20
    for split, answers in [("eval", eval_answers), ("train", train_answers)]:
        cases += [(split, *case(task, OWL, answer, owl_score)) for answer in answers]
    examples = [example._replace(split=split, md5=str(number)) for number, (split, example, _) in enumerate(cases)]
    predictor = SimpleNamespace(predict=lambda images, _: [cases[int(image.md5)][2] for image in images])
    dataset = Dataset(task, "voc", LABELS, examples, "folders", [])
    matches = TASKS[task].match(dataset.split("eval"), predictor.predict(dataset.split("eval"), ""), LABELS)
    served = Version(
        labels={1: "cat", 2: "dog"} if served_owls is None else LABELS,
        counts={"cat": 40, "dog": 40} | ({"owl": served_owls} if served_owls else {}),
        model="",
        artifacts=[],
        baselines=[],
        best="",
        run_id="",
        images=80,
    )
    return unlearned_classes(dataset, matches, predictor, served, min_score)


@pytest.mark.parametrize("task", TASK_NAMES)
@pytest.mark.parametrize("eval_images", [0, 1, 3, 20])
def test_a_new_class_has_to_be_learned_however_few_eval_images_it_has(task, eval_images):
    assert refusals(task, [OWL] * eval_images, [OWL] * 30) == []
    [refusal] = refusals(task, [CAT] * eval_images, [CAT] * 30)
    assert refusal.startswith("the new class 'owl' was not learned")
    assert f"of 0.000 on {'eval' if eval_images else 'training'} images is below 0.3" in refusal


@pytest.mark.parametrize("task", TASK_NAMES)
def test_neither_a_lucky_eval_image_nor_training_images_learned_by_heart_are_enough(task):
    assert "on training images" in refusals(task, [OWL], [OWL] + [CAT] * 29)[0]
    assert "on eval images" in refusals(task, [CAT] * 3, [OWL] * 30)[0]


def test_a_detector_has_not_learned_a_class_that_it_never_reports():
    assert "recall of 0.000" in refusals("detection", [OWL] * 3, [OWL] * 30, owl_score=0.01)[0]


def test_a_class_is_new_until_the_serving_version_had_images_of_it():
    assert refusals("classification", [CAT] * 20, [CAT] * 30, served_owls=0)
    assert not refusals("classification", [CAT] * 20, [CAT] * 30, served_owls=50)
    assert not refusals("classification", [], [])


def test_the_minimum_is_that_of_the_model_but_at_most_a_half():
    assert not refusals("classification", [OWL, CAT] * 10, [OWL] * 30, min_score=0.9)
    assert refusals("classification", [OWL, CAT, CAT] * 10, [OWL] * 30, min_score=0.9)
    assert not refusals("classification", [CAT] * 20, [CAT] * 30, min_score=0)
