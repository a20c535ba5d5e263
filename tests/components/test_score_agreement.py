"""The Trainer scores records with its own network, and the Evaluator the original files with the exported one."""

import pytest
from networks import run_stages

pytestmark = pytest.mark.heavy


def test_the_trainer_and_the_evaluator_agree_on_real_photos(real_data, tmp_path):
    settings = {"model.name": "dense-resnet18", "model.image_size": 128, "train.steps": 100}
    _, done = run_stages(real_data / "raccoon", tmp_path / "root", settings, until="evaluator")
    model = done["trainer"]
    [kept] = [point for point in model.history if point.step == model.best_step]
    exported_score = done["evaluator"].metrics["eval"]["AP50"]
    assert 0.2 < exported_score < 0.99  # at either end, agreeing would be easy
    assert kept.score == pytest.approx(exported_score, abs=0.01)
