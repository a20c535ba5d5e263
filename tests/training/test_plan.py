import os

import pytest
from networks import spec_of

from shardline.core.errors import InputError
from shardline.core.settings.loading import load_settings
from shardline.core.settings.schema import TrainSettings
from shardline.models.architectures import WIDE, trained_as
from shardline.models.catalog import MODELS
from shardline.models.spec import choose_anchors
from shardline.models.statistics import Statistics
from shardline.training.devices.accelerator import find_tpu
from shardline.training.devices.memory import GB, Capacity
from shardline.training.plan import is_end_to_end, plan_phases


def plan(settings=None, images=500, pretrained=True, replicas=1, name="resnet18"):
    return plan_phases(spec_of(name=name), load_settings(None, settings), images, pretrained, replicas)


def test_the_presets_and_the_weights_choose_the_phases():
    assert [phase.trains_backbone for phase in plan()] == [False]
    assert [phase.trains_backbone for phase in plan({"preset": "accurate"})] == [False, True]
    assert [phase.trains_backbone_norm for phase in plan(pretrained=False)] == [True]


def test_early_layers_learn_when_asked_to_or_when_they_know_nothing():
    assert not plan({"preset": "accurate"}, name="dinov2-small")[-1].trains_early_layers
    assert plan({"train.backbone": "fine-tune"}, name="dinov2-small")[-1].trains_early_layers
    assert plan(pretrained=False, name="dinov2-small")[-1].trains_early_layers


@pytest.mark.parametrize(("name", "follows_the_batch"), [("resnet18", False), ("dense-mobilenetv3-small", True)])
def test_in_a_small_batch_only_a_backbone_that_would_diverge_takes_the_batchs_statistics(name, follows_the_batch):
    assert plan({"preset": "accurate", "train.batch_size": 4}, name=name)[-1].trains_backbone_norm == follows_the_batch


def wide_plan(gigabytes, settings=None):
    spec = spec_of(name="dinov2-small", size=(640, 640)).model_copy(update={"architecture": WIDE})
    settings = load_settings(None, {"preset": "accurate"} | (settings or {}))
    return plan_phases(spec, settings, 500, True, capacity=Capacity("gpu", gigabytes * GB, bytes_per_value=2))


def test_on_an_accelerator_all_of_an_accurate_detector_learns_from_the_first_step():
    accurate = load_settings(None, {"preset": "accurate"})
    assert [is_end_to_end(accurate, kind) for kind in ("cpu", "gpu", "tpu")] == [False, True, True]
    assert not is_end_to_end(load_settings(None, {"preset": "fast"}), "gpu")
    assert not is_end_to_end(load_settings(None, {"preset": "accurate", "train.backbone": "frozen"}), "gpu")
    [phase] = wide_plan(80)
    assert phase.trains_backbone
    assert phase.trains_early_layers


def test_a_small_card_gets_a_smaller_batch_unless_one_is_given():
    assert [wide_plan(gigabytes)[0].batch_size for gigabytes in (80, 16, 8)] == [16, 8, 4]
    assert wide_plan(8, {"train.batch_size": 16})[0].batch_size == 16


def test_a_resnets_phases_stay_as_stored_checkpoints_know_them():
    assert all(phase.trains_early_layers for phase in plan({"preset": "accurate"}))


def test_more_data_trains_longer():
    assert plan(images=20)[0].steps < plan(images=500)[0].steps < plan(images=5000)[0].steps


EVERY_MODEL = [(task, name) for task, models in MODELS.items() for name in models]
GPU = Capacity("gpu", 16 * GB, bytes_per_value=2)


@pytest.mark.parametrize("capacity", [Capacity(), GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize("replicas", [1, 8])
def test_every_model_sees_large_data_several_times(capacity, replicas):
    settings = load_settings(None, {"preset": "accurate"})
    for task, name in EVERY_MODEL:
        for images in (118_000, 1_280_000, 10_000_000):
            for phase in plan_phases(spec_of(task, name), settings, images, True, replicas, capacity=capacity):
                assert phase.steps * phase.batch_size * replicas / images > 3.99


@pytest.mark.parametrize("images", [20, 500, 2000, 5000])
def test_on_a_cpu_small_data_gets_the_recipe_as_it_is(images):
    settings = load_settings(None, {"preset": "accurate"})
    for task, name in EVERY_MODEL:
        recipe = MODELS[task][name].recipe
        phases = plan_phases(spec_of(task, name), settings, images, pretrained=True)
        for phase, part in zip(phases, (recipe.heads, recipe.fine_tuning), strict=True):
            batch_size = (images == 20 and part.small_data_batch) or part.batch_size
            steps = min(max(round(part.epochs * images / batch_size), part.least_steps), part.max_steps)
            assert (phase.steps, phase.batch_size, phase.learning_rate) == (steps, batch_size, part.learning_rate)


def test_the_batch_grows_with_the_data_as_far_as_the_hardware_allows():
    def batch_size(capacity, images=118_000, settings=None):
        [phase] = plan_phases(spec_of(size=(448, 448)), load_settings(None, settings), images, True, capacity=capacity)
        return phase.batch_size

    assert batch_size(GPU, images=100) == 8
    assert batch_size(Capacity()) == 32
    assert batch_size(Capacity(bytes=4 * GB)) == 16
    assert batch_size(GPU) == 128
    assert batch_size(GPU, settings={"train.batch_size": 4}) == 4
    assert batch_size(GPU, settings={"train.steps": 10**6}) == batch_size(GPU, settings={"train.max_minutes": 5}) == 8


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


def test_an_accelerator_fine_tunes_all_of_a_classifiers_transformer_for_longer():
    settings = load_settings(None, {"preset": "accurate"})
    spec = spec_of("classification", "dinov2-small", (336, 336))
    long_spec = spec.model_copy(update={"architecture": trained_as(spec.architecture, False, end_to_end=True)})
    _, on_cpu = plan_phases(spec, settings, 600, True)
    _, on_gpu = plan_phases(long_spec, settings, 600, True, capacity=GPU)
    assert (on_cpu.trains_early_layers, on_gpu.trains_early_layers) == (False, True)
    assert on_gpu.steps > on_cpu.steps
