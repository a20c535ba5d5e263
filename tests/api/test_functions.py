"""Each function beside its command, on a stored root."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from kfp_stand_in import kfp_stand_in
from typer.testing import CliRunner

import shardline
from shardline.cli.main import app

CHECKOUT = Path(__file__).parents[2]
DATA = Path("squares")
ROOT = Path("root")
MODEL = ROOT / "serving/squares"
HOST_PROGRAM = """
import json, os, sys, shardline
before = dict(os.environ)
result = {call}
assert dict(os.environ) == before, set(os.environ.items()) ^ set(before.items())
assert not {{"keras", "tf_keras"}} & sys.modules.keys()
print(json.dumps(result.to_dict() | {{"imports_tensorflow": "tensorflow" in sys.modules, "repr": repr(result)}}))
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(CHECKOUT / "tests/stored_roots/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def home(stored, monkeypatch):
    monkeypatch.chdir(stored)


def printed(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0
    return done.stdout.strip("\n")


def assert_same(result, *arguments):
    assert result.to_dict() == json.loads(printed(*arguments, "--json"))
    assert repr(result) == str(result) == printed(*arguments)


def in_host_program(call):
    """The call's result, from a program whose environment and Keras it has to leave alone."""
    done = subprocess.run([sys.executable, "-c", HOST_PROGRAM.format(call=call)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_check():
    result = shardline.check([DATA], sheet=Path("sheet.html"), settings={"model": {"image_size": 96}})
    assert (result.task, result.images) == ("detection", len(list(DATA.glob("*.jpg"))))
    assert "box side at 96x96" in repr(result)
    assert_same(result, "check", DATA, "--sheet=sheet.html", "--set=model.image_size=96")


def test_records_and_convert(tmp_path):
    written = shardline.records(DATA, out=tmp_path / "records", shards=2)
    assert written.shards == len(list(tmp_path.glob("records/Split-*/*"))) == 2 * len(written.splits)
    assert_same(written, "records", DATA, "--out", tmp_path / "records", "--shards=2")

    converted = shardline.convert(DATA, to="coco", out=tmp_path / "coco")
    assert shardline.check(converted.written.folder).boxes == converted.written.boxes == written.boxes


def test_runs_clean_and_models():
    listed = shardline.runs(root=ROOT)
    assert_same(listed, "runs", "--root", ROOT)
    ids = listed.runs[0].run_id, listed.runs[-1].run_id
    compared = shardline.runs(*ids, root=ROOT)
    assert compared.differing_settings
    assert_same(compared, "runs", *ids, "--root", ROOT)
    assert_same(shardline.clean(root=ROOT, dry_run=True), "clean", "--root", ROOT, "--dry-run")
    assert_same(shardline.list_models(), "models")


def test_submit_and_schedule():
    with kfp_stand_in() as server:
        settings = {"cluster": {"image": "registry.example.com/shardline"}}
        options = {"root": "gs://bucket/root", "host": server.host, "settings": settings}
        started = shardline.submit(Path("gs://bucket/cats"), **options)
        assert (started.run_id, started.blessed) == (server.runs[0].run_id, None)
        assert server.runs[0].runtime_config.parameters["data"] == "gs://bucket/cats"
        assert shardline.schedule("gs://bucket/cats", cron="0 3 * * *", **options).change == "created"
        assert_same(shardline.schedule(list=True, host=server.host), "schedule", "--list", "--host", server.host)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shardline.check([]), "DATA: the list is empty"),
        (lambda: shardline.convert(DATA, to="cocoa", out="never"), "--to: .* Choose one of coco, yolo"),
        (lambda: shardline.records(DATA, out="never", shards=0), "--shards: 0 is out of range"),
        (lambda: shardline.export(MODEL, quantize="int4", out="never"), "--quantize: there is no choice 'int4'"),
        (lambda: shardline.clean(root=ROOT, keep_versions=-1), "--keep-versions: .* Give 1 or more"),
        (lambda: shardline.compile(out="never", target="argo"), "--target: there is no choice 'argo'"),
        (lambda: shardline.serve(MODEL, port=70_000), "--port: .* Give 65,535 or less"),
        (lambda: shardline.sweep(DATA, tries={"train.steps": [5, "many"]}, root="never"), "train.steps: 'many'"),
    ],
)
def test_what_the_command_line_would_refuse_is_refused(call, message):
    with pytest.raises(shardline.InputError, match=message):
        call()
    assert not Path("never").exists()


def test_a_child_process_returns_its_result_and_raises_its_error(tmp_path):
    with pytest.raises(shardline.InputError, match="example_gen has not finished"):
        shardline.stage("transform", DATA, root=tmp_path)
    assert Path(shardline.stage("example_gen", DATA, root=tmp_path).path, "examples.jsonl").is_file()


@pytest.mark.heavy
def test_evaluate_takes_a_loaded_model_and_leaves_its_host_alone():
    result = in_host_program(f"shardline.evaluate(shardline.load('{MODEL}'), 'squares')")
    assert result.pop("imports_tensorflow")
    assert result.pop("repr") == printed("evaluate", MODEL, DATA)
    assert result == json.loads(printed("evaluate", MODEL, DATA, "--json"))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("call", "key", "words"),
    [
        (f"shardline.export('{MODEL}', out='model.onnx', data='squares')", "onnx", "Wrote model.onnx"),
        ("shardline.audit('squares', root='new', config='settings.yaml')", "suspects", "Audited"),
        ("shardline.profile('squares', root='new', config='settings.yaml')", "bottleneck", "← bottleneck"),
    ],
    ids=["export", "audit", "profile"],
)
def test_work_that_needs_keras_leaves_its_host_alone(call, key, words):
    result = in_host_program(call)
    assert not result["imports_tensorflow"]
    assert key in result
    assert words in result["repr"]
