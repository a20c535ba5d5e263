"""Run the README's commands for its three uses, with a tiny training, an emulated bucket and a stand-in for KFP."""

import re
import shlex
from pathlib import Path

import pytest
from command import as_json, assignments
from kfp_stand_in import kfp_stand_in
from strict_bucket import strict_bucket

from shardline.core import storage
from shardline.tools.data.demo import write_demo_data

pytestmark = pytest.mark.heavy

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
FIRST_SCREEN = README.partition("\n## ")[0].replace("\\\n", "")
# Four steps learn nothing, so the gate is opened.
TINY = assignments({"model.name": "resnet18", "model.image_size": 64, "train.steps": 4, "gate.min_score": 0})


def commands(name, text=FIRST_SCREEN):
    return [shlex.split(line, comments=True) for line in re.findall(rf"^shardline ({name} .*)", text, re.MULTILINE)]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    write_demo_data(str(tmp_path / "photos"), images=30)
    monkeypatch.chdir(tmp_path)


def test_a_local_run_gives_the_same_scores_through_kfp_and_beam():
    plain, through_kfp = commands("run")
    first = as_json(*plain, *TINY)
    second = as_json(*through_kfp, *TINY, "--root", "another-root")
    assert first["published"]
    assert second["published"]
    assert second["metrics"] == first["metrics"]
    assert {"subprocess", "beam.options=--runner=DirectRunner"} <= set(through_kfp)


def test_the_uploaded_data_is_submitted_and_scheduled(tmp_path):
    with strict_bucket(tmp_path / "cache") as bucket, kfp_stand_in() as server:
        text = FIRST_SCREEN.replace("gs://my-bucket", bucket.location).replace("http://localhost:8080", server.host)
        for name in ("upload", "submit", "schedule"):
            [command] = commands(name, text)
            as_json(*command)
        [run] = server.runs
        [recurring] = server.recurring_runs
        for launch in (run, recurring):
            assert len(list(storage.list_files(launch.runtime_config.parameters["data"]))) == 60
    assert (recurring.trigger.cron_schedule.cron, recurring.status) == ("0 0 3 * * *", "ENABLED")
