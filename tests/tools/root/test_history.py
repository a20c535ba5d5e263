"""Comparing two versions of a name, whose eval split grew harder between them."""

import re
import shutil
from types import SimpleNamespace

import pytest
from networks import run_stages, write_squares
from publishing import publish

import shardline
from shardline.pipelines.result import read_result
from shardline.store.root import Root

SETTINGS = {"model.name": "resnet18", "train.steps": 20, "train.batch_size": 8, "gate.min_score": 0}

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    data = folder / "colours"
    write_squares(data / "train", "classification", 20)
    write_squares(data / "val", "classification", 12, seed=1)
    first = read_result(run_stages(data, folder / "root", SETTINGS)[0])
    for image in sorted(write_squares(folder / "new", "classification", 8, seed=2).glob("red/*")):
        shutil.move(image, data / "val/blue")  # which no model gets right
    shutil.move(min((data / "train/red").iterdir()), data / "val/red")
    second = read_result(run_stages(data, folder / "root", SETTINGS)[0])
    return SimpleNamespace(data=data, root=folder / "root", first=first, second=second)


def figures(score):
    return score.baseline, score.candidate, score.interval


def test_runs_gives_the_gates_change_and_not_that_between_their_own_scores(home):
    [gated] = home.second.comparisons
    assert home.second.metrics["eval"]["accuracy"] < home.first.metrics["eval"]["accuracy"] - 0.2
    compared = shardline.runs(1, 2, root=home.root)
    assert [run.run_id for run in compared.runs] == [home.first.run_id, home.second.run_id]
    paired = compared.paired["eval"]
    assert paired.images == gated.images == 16
    assert figures(paired.metrics["accuracy"]) == (0.75, 0.75, gated.overall.interval)
    assert set(re.findall(r"\d +([-+]\d\.\d+) ", repr(compared))) == {"+0.000"}
    assert shardline.runs(home.second.run_id, "1", root=home.root).paired["eval"].images == 16


def test_evaluate_prints_each_class_and_compares_on_what_neither_trained_on(home, tmp_path):
    result = shardline.evaluate(home.second, home.data, against=home.first, report=tmp_path / "report.html")
    assert result.paired == shardline.runs(1, 2, root=home.root).paired
    assert re.search(r"\nblue +10 +1\.000 +0\.600\nred +6 +0\.600 +1\.000\n", repr(result))
    assert "1 of 17 images are left out of the scores: one of the models trained on them" in repr(result)


def test_without_kept_predictions_no_change_is_given(home, tmp_path):
    root = shutil.copytree(home.root, tmp_path / "root", ignore=shutil.ignore_patterns("cache", "trainer"))
    compared = shardline.runs(1, 2, root=root)
    assert compared.paired == {}
    assert "--against" in repr(compared)
    assert not re.search(r"[-+]0\.\d", repr(compared))

    publish(Root(str(root)), "model")
    with pytest.raises(shardline.InputError, match=r"colours and pets have this version.*--name"):
        shardline.runs(1, 2, root=root)
    shutil.rmtree(root / "runs" / home.first.run_id)
    with pytest.raises(shardline.InputError, match="cleaned away"):
        shardline.runs(1, 2, root=root, name="colours")
    with pytest.raises(shardline.InputError, match="no such run or version"):
        shardline.runs(2, 0, root=root)  # its id holds a 0
