import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from networks import write_squares
from strict_bucket import strict_bucket

import shardline
from shardline.core.settings.schema import TrainSettings
from shardline.store.cleaning import clean
from shardline.store.root import Root
from shardline.training.devices import program_cache
from shardline.training.devices.program_cache import FLAGS, keep_new_programs, use_program_cache

SCRIPT = Path(__file__).parents[2] / "support/pretend_gpu.py"


@pytest.fixture
def cards(tmp_path, monkeypatch):
    """The file with the lines that nvidia-smi prints."""
    listed = tmp_path / "cards"
    listed.write_text("Tesla T4, 550.54\n")
    (tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\ncase "$1" in *memory*) echo 16000;; *) cat "{listed}";; esac\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return listed


@pytest.fixture
def start(cards, tmp_path, monkeypatch):
    """Does what a new process would, and returns the folder that XLA is given."""

    def start(root=tmp_path / "root", accelerator="auto", **variables):
        for name, value in (dict.fromkeys([*FLAGS, "LD_LIBRARY_PATH"], "") | variables).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(program_cache, "_in_use", [])
        use_program_cache(Root(str(root)), TrainSettings(accelerator=accelerator))
        flag, _, folder = shlex.split(os.environ["TF_XLA_FLAGS"] or "none")[0].partition("=")
        return Path(folder) if flag == FLAGS["TF_XLA_FLAGS"] else None

    return start


def write(folder, *names):
    for age, name in enumerate(reversed(names)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"0123456789")
        os.utime(folder / name, (1000 - age, 1000 - age))


def left_in(folder):
    return sorted(file.name for file in folder.rglob("*") if file.is_file() and file.suffix != ".checksum")


def test_other_cards_drivers_libraries_or_flags_get_another_folder(start, cards, tmp_path, monkeypatch):
    folders = [start()]
    assert start(CUDA_VISIBLE_DEVICES="1") == folders[0]
    folders.append(start(XLA_FLAGS="--xla_gpu_autotune_level=2"))
    assert os.environ["XLA_FLAGS"].endswith(" --xla_gpu_autotune_level=2")
    write(tmp_path / "lib", "libcudnn.so.9")
    folders.append(start(LD_LIBRARY_PATH=str(tmp_path / "lib")))
    (tmp_path / "site/nvidia_cudnn_cu12-9.99.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    folders.append(start())
    cards.write_text("Tesla T4, 560.1\n")
    folders.append(start())
    cards.write_text("Tesla T4, 560.1\nNVIDIA L4, 560.1\n")
    folders += [start(CUDA_VISIBLE_DEVICES="0"), start(CUDA_VISIBLE_DEVICES="1")]
    assert len(set(folders)) == len(folders)


def test_the_flags_are_left_alone_without_a_card_or_where_they_name_a_file(start, cards):
    assert start(accelerator="cpu") is None
    assert start(XLA_FLAGS="flags.txt") is None
    cards.write_text("")
    assert start() is None


def test_a_run_drops_what_is_damaged_unchecked_or_oldest(start, monkeypatch):
    folder = start()
    write(folder, "old.pb", "tuned.textproto", "damaged.pb", "new.pb")
    keep_new_programs()
    (folder / "damaged.pb").write_bytes(b"0123456780")
    write(folder, "unchecked.pb", "coming.pb.tmp")
    monkeypatch.setattr(program_cache, "MOST_BYTES", 25)
    start()
    assert left_in(folder) == ["coming.pb.tmp", "new.pb", "tuned.textproto"]


@pytest.mark.parametrize("in_bucket", [False, True])
def test_clean_removes_all_but_what_is_being_written(in_bucket, start, tmp_path):
    with strict_bucket(tmp_path / "cache") as bucket:
        root = Root(f"{bucket.location}/root" if in_bucket else str(tmp_path / "root"))
        root.create()
        folder = start(root.location)
        write(folder, "step.pb", "tuned.textproto", "coming.pb.tmp", "tmp/coming.textproto")
        keep_new_programs()
        assert folder.is_relative_to(tmp_path) and shardline.verify(root=root.location).intact
        assert clean(root, None, runs=1, versions=1).cached_files == 0  # as after each run
        assert shardline.clean(root=root.location).cached_files == 4
    assert left_in(folder) == ["coming.pb.tmp", "coming.textproto"]


@pytest.mark.heavy
def test_one_program_serves_other_rates_seeds_and_schedules_in_another_process(cards, tmp_path):
    data = write_squares(tmp_path / "data", count=24)
    root = tmp_path / 'a "root"'
    settings = {"model.name": "dense-resnet18", "preset": "fast", "train.steps": 12}

    def train(*trials):
        command = [sys.executable, SCRIPT, data, root, *map(json.dumps, [settings, *trials])]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout), {file: file.stat().st_mtime_ns for file in root.glob("cache/compiled/*/*.pb")}

    run, compiled = train()
    longer = {"train.learning_rate": 0.003, "train.steps": 30}  # it has more views of each image, too
    sweep, afterwards = train({"train.seed": 5}, longer, {})

    assert len(compiled) == 1 and afterwards == compiled
    assert sweep["traces"] == 2  # one for each seed
    assert sweep["losses"][-1] == pytest.approx(run["losses"][0], rel=1e-5)
    assert sweep["losses"][1][-1] < sweep["losses"][1][0]
