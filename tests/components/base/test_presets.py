"""The preset of a run that names none."""

import os
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from networks import notes, run_stages, write_squares

from shardline.components.base.execution import execute
from shardline.components.base.parameters import cluster_request, compiled_parameter, settings_parameter
from shardline.components.base.presets import with_preset_chosen
from shardline.core.settings.loading import load_settings
from shardline.core.settings.schema import Settings
from shardline.core.storage.stored import FORMAT_VERSION
from shardline.pipelines.request import make_request
from shardline.store.request import Request
from shardline.store.root import Root
from shardline.store.runs import runs_in

ON_A_GPU = {"train.accelerator": "gpu"}


@pytest.fixture
def data(tmp_path):
    return write_squares(tmp_path / "squares", count=10)


def add_program(folder, name, script, monkeypatch):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def test_a_card_counts_only_where_the_trainer_can_use_it(data, tmp_path, monkeypatch):
    def preset(settings=None, **options):
        return make_request(data, tmp_path / "root", None, load_settings(None, settings), **options).settings.preset

    add_program(tmp_path / "bin", "nvidia-smi", "echo 16384", monkeypatch)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    package = tmp_path / "site" / "nvidia_cudnn_cu12-9.3.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: nvidia-cudnn-cu12\nVersion: 9.3\n")
    monkeypatch.syspath_prepend(package.parent)
    assert preset() == "accurate"
    assert preset({"preset": "fast"}) == "fast"
    assert preset({"train.accelerator": "cpu"}) == "fast"
    assert preset(in_containers=True) == "fast"  # they get a card only if the settings ask for one
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert preset() == "fast"


@pytest.mark.parametrize(
    ("settings", "preset"),
    [
        ({}, "fast"),
        (ON_A_GPU, "accurate"),
        ({"train.accelerator": "tpu"}, "accurate"),
        ({"train.tpu": "slice"}, "accurate"),
        ({"preset": "fast"} | ON_A_GPU, "fast"),
    ],
)
def test_a_pod_without_an_accelerator_goes_by_the_trainers(settings, preset, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    asked = load_settings(None, settings | {"cluster.volume": "nfs", "cluster.volume_path": str(tmp_path)})
    typed = Request(f"{tmp_path}/data", Root(f"{tmp_path}/root"), "", "id", Settings())
    request = cluster_request(typed, settings_parameter(asked), Settings.model_validate_json(compiled_parameter(asked)))
    assert with_preset_chosen(request).settings.preset == preset


def test_a_name_keeps_its_preset_on_other_hardware_and_says_so(data, tmp_path):
    first, _ = run_stages(data, tmp_path / "root", ON_A_GPU, until="example_gen")
    assert "preset accurate, the default on a GPU" in notes(first, "example_gen")
    second, _ = run_stages(data, tmp_path / "root", {"train.accelerator": "cpu"}, until="example_gen")
    assert "preset accurate, like the last run under this name" in notes(second, "example_gen")
    other, _ = run_stages(data, tmp_path / "root", {"train.accelerator": "cpu"}, until="example_gen", name="other")
    assert other.settings.preset == "fast"


def test_a_later_stage_keeps_what_the_first_one_chose(data, tmp_path):
    root = Root(str(tmp_path / "root"))
    request = Request(str(data), root, "squares", "id", load_settings(None, ON_A_GPU))
    examples = execute("example_gen", request, {})
    run_stages(data, root.location, {"preset": "fast"}, until="example_gen")
    execute("transform", replace(request, settings=Settings()), {"example_gen": examples})
    assert [run.record.settings["preset"] for run in runs_in(root)] == ["accurate", "fast"]


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
def test_a_name_that_an_earlier_release_stored_keeps_the_preset_that_it_serves(version, tmp_path):
    with tarfile.open(Path(__file__).parents[2] / f"stored_roots/format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    run_stages(tmp_path / "squares", tmp_path / "root", {"preset": "accurate"}, until="example_gen")  # not published
    request, _ = run_stages(tmp_path / "squares", tmp_path / "root", ON_A_GPU, until="example_gen")
    assert "preset fast, like version 1, which is served" in notes(request, "example_gen")
