"""Bad input, wrong wiring and TFX's cache, on pipelines that stop before training."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from tfx import v1 as tfx

from shardline_tfx import Container, ExampleGen, InputError, Pusher, ShardlineError, Trainer


@pytest.fixture
def run(tmp_path):
    def run_pipeline(*components):
        metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite"))
        pipeline = tfx.dsl.Pipeline("test", str(tmp_path / "tfx"), metadata, list(components), enable_cache=True)
        tfx.orchestration.LocalDagRunner().run(pipeline)

    return run_pipeline


@pytest.fixture
def example_gen(shapes, tmp_path, shardline):
    def make(**changes):
        arguments = {"data": shapes, "root": tmp_path / "root", "shardline": shardline}
        return ExampleGen(**(arguments | changes))

    return make


def test_a_wrong_setting_raises_shardlines_message(run, example_gen):
    with pytest.raises(InputError, match=r"^train\.stpes: there is no such setting\. Did you mean train\.steps\?$"):
        run(example_gen(settings={"train.stpes": 5}))


def test_bad_data_in_a_container_raises_shardlines_message(run, example_gen, tmp_path, image):
    empty = tmp_path / "empty"
    empty.mkdir()
    with pytest.raises(InputError, match=f"^{re.escape(str(empty))}: .*images"):
        run(example_gen(data=empty, shardline=Container(image, engine="podman", options=["--network=none"])))


def test_the_example_ends_with_the_message(shardline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example.py", "absent", "work", "--shardline", str(shardline)])
    with pytest.raises(SystemExit, match=f"^Error: {re.escape(str(tmp_path))}/absent: there is no such folder"):
        runpy.run_path(str(Path(__file__).parents[1] / "example.py"), run_name="__main__")


@pytest.mark.parametrize("program", ["/absent/program", Container("image", engine="/absent/program")])
def test_a_missing_program_is_named(run, example_gen, program):
    with pytest.raises(InputError, match=r"^/absent/program: there is no such program"):
        run(example_gen(shardline=program))


@pytest.mark.usefixtures("image")
def test_a_missing_image_raises_the_engines_words(run, example_gen):
    with pytest.raises(ShardlineError, match=r"status 125\.\n.*localhost/absent:1: image not known"):
        run(example_gen(shardline=Container("localhost/absent:1", engine="podman")))


def test_arguments_that_cannot_be_passed_on_are_refused_at_once(example_gen):
    with pytest.raises(InputError, match="cannot be a setting"):
        example_gen(settings={"train.steps": range(5)})
    with pytest.raises(InputError, match="Give a list"):
        Container("image", options="--gpus all")


def test_an_input_from_the_wrong_stage_is_refused(run, example_gen):
    first = example_gen()
    with pytest.raises(InputError, match=r"shardline_tfx\.Transform did not make this\. Connect `examples`"):
        run(first, Trainer(examples=first.outputs["examples"]))


def test_the_blessing_of_another_model_is_refused(run, tmp_path):
    def imported(kind, run_id):
        folder = tmp_path / run_id
        folder.mkdir()
        recorded = json.dumps({"id": run_id, "data": "", "root": "", "name": "", "settings": {}, "shardline": ""})
        properties = {"shardline_stage": "evaluator", "shardline_run": recorded, "blessed": 1}
        return tfx.dsl.Importer(str(folder), kind, custom_properties=properties).with_id(run_id)

    model = imported(tfx.types.standard_artifacts.Model, "first")
    blessing = imported(tfx.types.standard_artifacts.ModelBlessing, "second")
    with pytest.raises(InputError, match="the blessing is that of another model"):
        run(model, blessing, Pusher(model=model.outputs["result"], model_blessing=blessing.outputs["result"]))


def test_tfxs_cache_does_not_hide_changed_data(run, example_gen, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "changing")
    run(example_gen(data=data))
    for file in data.glob(f"{min(data.iterdir()).stem}.*"):
        file.unlink()
    run(example_gen(data=data))
    lists = tmp_path.glob("root/example_gen/*/examples.jsonl")
    assert sorted(len(file.read_text().splitlines()) for file in lists) == [29, 30]
