import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from browser import chromium, open_page
from command import as_json, assignments, shardline
from networks import write_squares

from shardline.core.errors import InputError
from shardline.pipelines.local.sweep.grid import combinations
from shardline.pipelines.local.sweep.study import finalist_count
from shardline.store.manifests import TrainerManifest
from shardline.store.sweeps import Trial
from shardline.training.loop.pruning import Pruner

SETTINGS = assignments({"model.name": "resnet18", "model.image_size": 64, "train.steps": 150, "train.batch_size": 8})
TRY = "--try=train.learning_rate=1e-9,0.005,1e-10,1e30"


def test_every_combination_is_a_trial_and_overrides_what_is_set():
    tries = ["Train.Learning-Rate=0.1,1e-1,0.2", "model.image_size=64,[96,128]"]
    found = combinations(tries, None, {"train.learning_rate": 5, "train.seed": 3})
    assert [list(each.tried.values()) for each in found] == [
        [0.1, [64, 64]],
        [0.1, [96, 128]],
        [0.2, [64, 64]],
        [0.2, [96, 128]],
    ]
    assert {each.settings.train.seed for each in found} == {3}


@pytest.mark.parametrize(
    ("tries", "message"),
    [
        ([], "something to try"),
        (["train.steps"], "KEY=A,B"),
        (["train.stesp=1,2"], "train.steps"),
        (["train.steps=1,none at all"], "train.steps"),
        (["data.eval_share=0.1,0.2"], "share this setting"),
        ([f"train.seed={','.join(map(str, range(201)))}"], "limit of 200"),
    ],
)
def test_what_cannot_be_tried_is_refused(tries, message):
    with pytest.raises(InputError, match=message):
        combinations(tries, None, {})


@pytest.mark.parametrize(
    ("curve", "outrun"),
    [
        ([(0.1, 0.1)], False),  # too early to tell
        ([(0.25, 0.3), (0.5, 0.4)], True),
        ([(0.25, 0.3), (0.5, 0.6)], False),  # it is catching up
        ([(0.25, 0.3), (0.49, 0.59), (0.5, 0.6)], False),  # however close together its last two scores are
        ([(0.25, 0.95), (0.5, 0.4)], False),  # it has already beaten the leader
        ([(0.5, 0.4), (0.95, 0.4)], False),  # nearly done
    ],
)
def test_only_a_trial_that_stays_behind_is_ended(curve, outrun):
    leader = Trial(score=0.9, seconds=1, state="finished", curve=[(0.2, 0.5), (0.6, 0.8), (1, 0.9)])
    assert Pruner(best=leader, curve=curve).should_prune() == outrun


@pytest.mark.parametrize(("trials", "finalists"), [(3, 2), (8, 2), (9, 3), (200, 8)])
def test_a_quarter_of_the_trials_go_on_within_limits(trials, finalists):
    assert finalist_count(trials) == finalists


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    home = tmp_path_factory.mktemp("sweep")
    write_squares(home / "colours", "classification", 60, names=("blue", "green", "red"))
    done = shardline("sweep", "colours", TRY, *SETTINGS, "--json", cwd=home)
    return SimpleNamespace(home=home, root=home / "shardline-runs", result=json.loads(done.stdout), log=done.stderr)


@pytest.mark.heavy
def test_the_best_trial_alone_is_exported_and_nothing_is_published(swept):
    trials = swept.result["trials"]
    assert [trial["state"] for trial in trials] == ["ended early", "finished", "ended early", "failed"]
    assert "NaN" in trials[3]["error"]
    assert swept.result["best"] == trials[1]
    assert trials[1]["settings"] == {"train.learning_rate": 0.005}
    assert swept.result["run"]["metrics"]["eval"]["accuracy"] == trials[1]["score"] > trials[0]["score"]
    assert len([path for path in (swept.root / "trainer").iterdir() if path.is_dir()]) == 1
    assert not list(swept.root.glob("serving/*/*"))
    assert "not published" in shardline("runs", cwd=swept.home).stdout


@pytest.mark.heavy
def test_a_trial_does_not_forecast_a_whole_run(swept):
    assert "every trial takes 25% of its schedule" in swept.log
    assert "expecting training to take" not in swept.log


@pytest.mark.heavy
def test_its_page_lists_the_best_first_and_leads_to_its_report(swept):
    with chromium() as browser, open_page(browser, Path(swept.result["page"]).as_uri()) as page:
        rows = page.locator("table tr").all_inner_texts()
        assert len(rows) == 5
        assert "0.005" in rows[1]
        page.get_by_text("This trial's report").click()
        page.wait_for_url(Path(swept.result["run"]["report"]).as_uri())


@pytest.mark.heavy
def test_publishing_afterwards_trains_nothing_again(swept):
    arguments = ["sweep", "colours", TRY.removesuffix(",1e30"), *SETTINGS]
    assert "add --publish" in shardline(*arguments, cwd=swept.home).stdout
    result = as_json(*arguments, "--publish", cwd=swept.home)
    assert all(trial["reused"] for trial in result["trials"])
    assert (result["run"]["published"], result["run"]["version"]) == (True, 1)


@pytest.mark.heavy
def test_the_pause_between_the_rounds_leaves_no_trace_in_the_model(swept):
    def training(run):
        model = TrainerManifest.read(f"{run['stages']['trainer']['path']}/manifest.json")
        return [(point.step, pytest.approx(point.loss, rel=1e-4, abs=1e-6), point.score) for point in model.history]

    plain = as_json("run", "colours", "--root=plain", "--set=train.learning_rate=0.005", *SETTINGS, cwd=swept.home)
    assert training(swept.result["run"]) == training(plain)


@pytest.mark.heavy
def test_a_trial_that_fails_leaves_its_place_in_the_final_round_to_another(swept):
    tries = ["--try=train.learning_rate=1e30,1e-9", "--finalists=1"]
    result = as_json("sweep", "colours", "--root=failing", *tries, *SETTINGS, cwd=swept.home)
    assert [trial["state"] for trial in result["trials"]] == ["failed", "finished"]
