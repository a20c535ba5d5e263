import os

import pytest
from networks import spec_of

from shardline.core.errors import InputError
from shardline.core.settings.loading import load_settings
from shardline.core.settings.schema import TrainSettings
from shardline.training.accelerator import find_tpu
from shardline.training.plan import plan_phases
from shardline.vision.models.spec import choose_anchors
from shardline.vision.models.statistics import Statistics


def plan(settings=None, images=500, pretrained=True, replicas=1):
    return plan_phases(spec_of(), load_settings(None, settings), images, pretrained, replicas)


def test_the_presets_and_the_weights_choose_the_phases():
    assert [phase.trains_backbone for phase in plan()] == [False]
    assert [phase.trains_backbone for phase in plan({"preset": "accurate"})] == [False, True]
    assert [phase.trains_backbone_norm for phase in plan(pretrained=False)] == [True]


def test_more_data_trains_longer():
    assert plan(images=20)[0].steps < plan(images=500)[0].steps < plan(images=5000)[0].steps


@pytest.mark.parametrize("steps", [1, 2, 7, 1000])
def test_given_steps_are_the_total(steps):
    assert sum(phase.steps for phase in plan({"preset": "accurate", "train.steps": steps})) == steps


def test_replicas_multiply_the_batch_and_scale_the_rate_unless_told_not_to():
    given = {"train.batch_size": 16, "train.learning_rate": 0.01, "train.optimizer": "sgd"}
    [scaled] = plan(given, replicas=4)
    [kept] = plan(given | {"train.scale_with_replicas": False}, replicas=4)
    assert (scaled.batch_size, scaled.learning_rate) == (16, pytest.approx(0.04))
    assert (kept.batch_size, kept.learning_rate) == (4, pytest.approx(0.01))
    with pytest.raises(InputError, match="3 replicas cannot share 16"):
        plan(given | {"train.scale_with_replicas": False}, replicas=3)


@pytest.mark.parametrize("sides", [(14, 40), (20, 300), (70, 220)])
def test_anchors_span_the_boxes(sides):
    anchors = choose_anchors(Statistics(box_sides=sides, box_shapes=(0.4, 1, 1.1)))
    assert anchors.size * 2**anchors.min_level <= sides[0] * 1.01
    assert anchors.size * 2 ** (anchors.max_level + 1) >= sides[1]
    assert anchors.shapes == (0.4, 1)


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    return os.environ


def test_a_tpu_is_never_silently_replaced_by_the_cpu(tmp_path, environment):
    assert find_tpu(TrainSettings(), tmp_path) is None
    with pytest.raises(InputError, match="no TPU can be used: this machine has no /dev/accel"):
        find_tpu(TrainSettings(accelerator="tpu"), tmp_path)
    (tmp_path / "accel0").touch()
    with pytest.raises(InputError, match="libtpu is not installed"):
        find_tpu(TrainSettings(accelerator="tpu"), tmp_path)


def test_a_tpu_is_found_from_its_device_files_or_its_name(tmp_path, environment, monkeypatch):
    for file in ("vfio/0", "libtpu/__init__.py"):
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert find_tpu(TrainSettings(accelerator="cpu"), tmp_path) is None
    assert find_tpu(TrainSettings(tpu="slice-1"), tmp_path) == "slice-1"
    assert find_tpu(TrainSettings(), tmp_path) == "local"
    assert environment["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"] == str(tmp_path / "libtpu/libtpu.so")


def test_given_epochs_are_the_total_and_exclude_steps():
    phases = plan({"preset": "accurate", "train.epochs": 10, "train.batch_size": 5})
    assert [phase.steps for phase in phases] == [400, 600]
    with pytest.raises(InputError, match="`steps` or `epochs`, not both"):
        plan({"train.epochs": 10, "train.steps": 5})
