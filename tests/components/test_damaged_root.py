"""A real root, damaged or changed under the commands. Each of them repairs the file, does without it, or names it."""

import filecmp
import json
import os
import random
import re
import shutil
import tarfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from harms import HARMS, delete, empty, flip_a_bit, truncate
from networks import run_stages, write_squares

import shardline
from shardline.cli.main import app
from shardline.components.base.execution import execute
from shardline.core.errors import InputError, ShardlineError
from shardline.pipelines.result import read_result
from shardline.store.manifests import Evaluation
from shardline.store.root import Root
from shardline.store.runs import runs_in
from shardline.store.versions import Versions
from shardline.tools.model.server.metrics import Metrics
from shardline.tools.model.server.versions import ModelVersions
from shardline.training import export

FIRST = {
    "model.name": "resnet18",
    "model.image_size": 64,
    "train.steps": 20,
    "train.batch_size": 8,
    "gate.min_score": 0,
    "gate.tolerance": 1,
    "gate.class_tolerance": 1,
}
SECOND = FIRST | {"model.weights": "serving", "train.steps": 2}

NO_CHECKSUM = r"\.lock$|/tensorboard/"
MAY_BE_ABSENT = r"^cache/|/checkpoints/.*json$|/copies/|/splits\.json$|/image-size-|/pusher\.json$"

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A root with two versions, of which the second started from the first."""
    folder = tmp_path_factory.mktemp("damage")
    data = write_squares(folder / "colours", "classification", 20)
    run_stages(data, folder / "sound", FIRST)
    run_stages(data, folder / "sound", SECOND)
    return SimpleNamespace(data=data, sound=folder / "sound", root=folder / "root")


def fresh_root(home):
    """Shardline replaces files and never writes into one, so hard links make a copy."""
    shutil.rmtree(home.root, ignore_errors=True)
    return shutil.copytree(home.sound, home.root, copy_function=os.link)


def command(capsys, *arguments):
    """The JSON result and the text on standard error, of a command in this process."""
    status = app([*map(str, arguments), "--json"], standalone_mode=False)
    printed = capsys.readouterr()
    return json.loads(printed.out) | {"status": status or 0}, printed.err


def is_sound_version(model, home, number):
    sound = home.sound / f"serving/colours/{number}"
    pairs = [(file, Path(model, file.relative_to(sound))) for file in sound.rglob("*") if file.is_file()]
    return all(file.samefile(other) or filecmp.cmp(file, other, shallow=False) for file, other in pairs)


def files_by_sort(root):
    """Files are of one sort if their paths differ only in keys, ids and numbers. An artifact's model is one sort."""
    sorts = defaultdict(list)
    for path in sorted(root.rglob("*")):
        name = str(path.relative_to(root))
        if path.is_file() and path.stat().st_size and not re.search(NO_CHECKSUM, name):
            sort = re.sub(r"Format-Serving/.*", "Format-Serving", name)
            sorts[re.sub(r"\b[0-9a-f]{2,}\b|\d+", "*", sort)].append(name)
    return sorts


def cases(root):
    rng = random.Random(0)
    for names in files_by_sort(root).values():
        for harm in rng.sample(HARMS, len(HARMS)):
            yield rng.choice(names), harm, rng.random()


def without_first_model(home, folder):
    """Each check reads every copy of every model, and the second model has files of all sorts."""
    shutil.copytree(home.sound, folder, copy_function=os.link)
    first = Versions(Root(str(folder)), "colours").reserved[1]
    for unneeded in ("serving/colours/1", *first.artifacts[-2:]):
        shutil.rmtree(folder / unneeded)
    return SimpleNamespace(sound=folder, root=home.root)


def test_verify_names_every_damaged_file_and_no_other(home, capsys, tmp_path):
    result, _ = command(capsys, "verify", "--root", home.sound)
    assert (result["status"], result["checked"]) == (0, {"versions": 2, "artifacts": 6, "runs": 2})
    home = without_first_model(home, tmp_path / "sound")
    for name, harm, seed in cases(home.sound):
        file = fresh_root(home) / name
        harm(file, random.Random(seed))
        result, _ = command(capsys, "verify", "--root", home.root)
        if harm is delete and re.search(MAY_BE_ABSENT, name):
            assert result["status"] == 0
            continue
        assert (result["status"], {entry["file"] for entry in result["damaged"]}) == (2, {str(file)}), harm
        if harm is flip_a_bit and result["damaged"][0]["repairable"]:
            assert command(capsys, "verify", "--root", home.root, "--repair")[0]["status"] == 0
            assert command(capsys, "verify", "--root", home.root)[0]["damaged"] == []


def list_runs(home, capsys):
    result, warnings = command(capsys, "runs", "--root", home.root)
    fields = ("metrics", "version", "settings")
    return {run["run_id"]: {field: run[field] for field in fields} for run in result["runs"]}, warnings


def clean(home, capsys):
    result, warnings = command(capsys, "clean", "--root", home.root, "--keep-runs=2", "--keep-versions=1")
    return (result["runs"], result["versions"], result["artifacts"]), warnings


def rollback(home, capsys):
    result, warnings = command(capsys, "rollback", "--root", home.root)
    assert is_sound_version(result["model"], home, 1)
    return result["version"], warnings


def run_again(home, capsys):
    request, _ = run_stages(home.data, home.root, SECOND)
    result = read_result(request)
    assert is_sound_version(result.model, home, 2)
    [run] = [run for run in runs_in(request.root) if run.id == request.run_id]
    notes = [note for status in run.statuses.values() for note in status.notes]
    return (result.metrics, result.version, result.splits), "\n".join(notes)


def has_to_stop(use, name, harm):
    """A run writes the root's marker again, and decides anew what a name's deleted file held."""
    if use is run_again:
        return Path(name).parent == Path("names/colours") and harm is not delete
    return name == "shardline-root.json"


def history_without(name, runs):
    """A run's file takes with it only what that file told."""
    _, run_id, file = name.split("/")
    if file == "run.json":
        return {other: run for other, run in runs.items() if other != run_id}
    lost = {"evaluator": {"metrics": {}}, "pusher": {"version": None}}.get(file.partition(".")[0], {})
    return runs | {run_id: runs[run_id] | lost}


@pytest.mark.parametrize("use", [list_runs, clean, rollback, run_again])
def test_a_command_gives_the_right_result_or_stops_at_a_file_that_it_needs(home, capsys, use):
    fresh_root(home)
    expected, _ = use(home, capsys)
    every_case = list(cases(home.sound))
    for name, harm, seed in every_case[:: len(HARMS)]:  # each sort once, with a harm that the seed chose
        file = fresh_root(home) / name
        harm(file, random.Random(seed))
        if has_to_stop(use, name, harm):
            with pytest.raises(InputError, match=re.escape(str(file))):
                use(home, capsys)
            continue
        outcome, said = use(home, capsys)
        if use is list_runs and name.startswith("runs/"):
            assert outcome == history_without(name, expected), (name, harm)
            looks_killed = file.name == "pusher.json" and harm is delete
            assert str(file) in said or looks_killed, (name, harm)
        else:
            assert outcome == expected, (name, harm)


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index", "assets.extra/shardline.json"])
def test_nothing_answers_from_a_damaged_version_or_silently_from_the_one_before(home, capsys, harm, name):
    serving = fresh_root(home) / "serving/colours"
    harm(serving / "2" / name)
    named = f"{serving / '2' / name} is (damaged|missing). `shardline verify --root {home.root} --repair`"
    with pytest.raises(InputError, match=named):
        shardline.load(serving)
    image = next(home.data.glob("*/*.jpg"))
    for arguments in (["predict", serving, image], ["evaluate", serving, home.data], ["export", serving / "2"]):
        with pytest.raises(InputError, match=named):
            command(capsys, *arguments)
    with pytest.raises(InputError, match=named):
        run_stages(home.data, home.root.with_name("other"), FIRST | {"model.weights": str(serving)}, until="trainer")


def test_the_server_names_a_damaged_version_and_takes_it_once_it_is_repaired(home, capsys):
    serving = fresh_root(home) / "serving/colours"
    delete(serving / "2/saved_model.pb")
    notes = []
    versions = ModelVersions(str(serving), Metrics(), notes.append)
    assert versions.current.version == 1
    assert f"{serving}/2/saved_model.pb is missing" in notes[0]
    command(capsys, "verify", "--root", home.root, "--repair")
    versions.refresh()
    assert versions.current.version == 2


def test_no_verdict_is_kept_from_changed_input(home, tmp_path):
    data = shutil.copytree(home.data, tmp_path / "colours")
    request, done = run_stages(data, fresh_root(home), SECOND | {"train.steps": 3}, until="trainer")
    held_out = [data / example.name for example in done["example_gen"].load(request.root).split("eval")]
    for image, other in zip(held_out, reversed(held_out), strict=True):
        image.write_bytes((home.data / other.relative_to(data)).read_bytes())
    with pytest.raises(InputError, match=r"\.jpg: the image changed after it was checked"):
        execute("evaluator", request, done)
    shutil.copytree(home.data, data, dirs_exist_ok=True)

    for stage, name in [("example_gen", "examples.jsonl"), ("trainer", "Format-Serving/assets.extra/trained-on.md5")]:
        file = Path(done[stage].path(request.root, name))
        sound = file.read_bytes()
        empty(file)
        with pytest.raises(ShardlineError, match=f"{file} is damaged"):
            execute("evaluator", request, done)
        file.write_bytes(sound)

    flip_a_bit(home.root / "serving/colours/2/variables/variables.data-00000-of-00001")
    evaluation = execute("evaluator", request, done)
    when_published = runs_in(request.root)[1].output(Evaluation)
    assert evaluation.comparisons[0].overall.published == when_published.metrics["eval"]["accuracy"]
    assert is_sound_version(home.root / "serving/colours/2", home, 2)


def test_no_model_is_kept_from_records_that_changed_during_training(home, monkeypatch):
    fresh_root(home)
    before = sorted(home.root.glob("trainer/*/"))
    [hashes] = home.root.glob("transform/*/train.md5")
    save_model = export.save_model

    def damage_and_export(*arguments):
        truncate(hashes)
        save_model(*arguments)

    monkeypatch.setattr(export, "save_model", damage_and_export)
    with pytest.raises(ShardlineError, match=f"{hashes} is damaged"):
        run_stages(home.data, home.root, SECOND | {"train.steps": 1})
    assert sorted(home.root.glob("trainer/*/")) == before


def test_a_version_of_format_1_is_checked_against_its_artifact_or_else_by_loading(tmp_path, capsys):
    with tarfile.open(Path(__file__).parents[1] / "stored_roots/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    root = Root(str(tmp_path / "root"))
    version = root.serving("squares", 1)
    variables = f"{version}/variables/variables.data-00000-of-00001"

    def damaged(*options):
        result, _ = command(capsys, "verify", "--root", root.location, *options)
        return result["status"], [entry["file"] for entry in result["damaged"]], result["without_checksums"]

    assert damaged() == (0, [], [])
    flip_a_bit(variables)
    assert damaged() == (2, [variables], [])
    assert damaged("--repair") == (0, [variables], [])

    for folder in ("evaluator", "runs"):
        shutil.rmtree(tmp_path / "root" / folder)
    assert damaged() == (0, [], [version])
    flip_a_bit(variables)
    assert damaged() == (2, [version], [version])
