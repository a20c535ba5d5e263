"""Every architecture's training step, compiled for a TPU v5e. `make test-tpu-compile` runs it."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from networks import run_stages, spec_of, write_squares

from shardline.core.progress import Progress
from shardline.dataset.formats.voc import labelimg_xml
from shardline.models.architectures import ARCHITECTURES, STUDENTS, WIDE, trained_as
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.training.augmentation.operations import augment, mix_views
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import Hardware
from shardline.training.inputs.feeds import Feeds
from shardline.training.plan import plan_phases
from shardline.training.step import TrainStep

HERE = Path(__file__).parent
COMPILER_PYTHON = HERE.parents[1] / ".venv-tpu/bin/python"
# libtpu looks for Google's metadata server unless it is told not to. It gets no network either.
WITHOUT_NETWORK = ["unshare", "--map-root-user", "--net"]
COMPILER_ENVIRONMENT = {"PATH": os.environ["PATH"], "TPU_SKIP_MDS_QUERY": "1", "TPU_LOG_DIR": "disabled"}

pytestmark = pytest.mark.skipif(
    not any(COMPILER_PYTHON.parents[1].glob("lib/*/site-packages/libtpu")),
    reason="libtpu is not in .venv-tpu: `make install-tpu-compiler` installs it, where the registry serves it",
)

GB = 1e9
MOST_AUGMENTATION_SHARE = 0.1  # of the step's memory traffic
MOST_MEMORY = 8 * GB  # half of the chip's, which leaves room for scoring and for queued batches
BOXES = 30  # in each image


# What becomes of the backbone.
CACHED = {"train.backbone": "frozen"}
RECOMPUTED = {"train.backbone": "frozen", "train.disk_budget_mb": 0}
LEARNING = {"train.backbone": "train"}


class Case(NamedTuple):
    task: str
    name: str
    size: tuple[int, int]
    batch_size: int
    settings: dict


CASES = {
    "classifier": Case("classification", "resnet18", (288, 288), 64, LEARNING),
    "token-classifier": Case("classification", "dinov2-small", (256, 256), 64, CACHED),
    "long-token-classifier": Case("classification", "dinov2-small", (336, 336), 32, LEARNING | {"preset": "accurate"}),
    "retinanet": Case("detection", "resnet18", (288, 384), 8, RECOMPUTED),
    "dense": Case("detection", "dense-resnet18", (288, 384), 8, CACHED),
    "token-dense": Case("detection", "dinov2-small", (288, 384), 4, CACHED),
    WIDE: Case("detection", "dinov2-small", (288, 384), 16, {"preset": "accurate"}),
    "two-stage": Case("detection", "two-stage-resnet18", (288, 384), 8, RECOMPUTED),
    "detr": Case("detection", "detr-resnet-50", (288, 384), 16, CACHED),
    "long-student-classifier": Case("classification", "efficientnet-b0", (288, 288), 16, {"preset": "small"}),
    "long-student-detector": Case("detection", "dense-mobilenetv3-small", (288, 384), 16, {"preset": "small"}),
}


def estimate(function, batch):
    compiled = tf.function(function, jit_compile=True, autograph=False)
    module = compiled.experimental_get_compiler_ir(batch)(stage="hlo_serialized")
    command = [*WITHOUT_NETWORK, COMPILER_PYTHON, HERE / "estimate.py"]
    done = subprocess.run(command, input=module, capture_output=True, env=COMPILER_ENVIRONMENT)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return json.loads(done.stdout)


def write_data(folder, task):
    write_squares(folder, task, count=10)
    boxes = [("red", (number / 50, number / 50, number / 50 + 0.3, number / 50 + 0.3)) for number in range(BOXES)]
    for labels in folder.glob("*.xml"):
        labels.write_bytes(labelimg_xml(f"{labels.stem}.jpg", (72, 96), [*boxes[1:], ("blue", boxes[0][1])]))
    return folder


class Training:
    """The Trainer's parts for one case, on a kind of hardware."""

    def __init__(self, case, folder, kind):
        settings = {"model.image_size": list(case.size), "train.batch_size": case.batch_size} | case.settings
        request, done = run_stages(write_data(folder / "data", case.task), folder / "root", settings, "transform")
        records = done["transform"]
        spec = spec_of(case.task, case.name, case.size, records.labels)
        preset = request.settings.preset
        architecture = trained_as(spec.architecture, has_teacher=preset == "small", end_to_end=preset != "fast")
        spec = spec.model_copy(update={"architecture": architecture})
        hardware = Hardware(kind, tf.distribute.get_strategy(), "bfloat16")
        [phase] = plan_phases(spec, request.settings, images=1000, pretrained=True)
        self._augment = request.settings.augment
        self._network = build_network(spec, "bfloat16", blank_backbone=True)
        feeds = Feeds(self._network, hardware, records, request.root, request.settings, Progress())
        execution = plan_execution(hardware, phase, spec)
        self._feed = feeds.for_phase(phase, execution, seed=0)
        self._batch = next(self._feed.train())
        self._step = TrainStep(self._network, execution, phase, request.settings, complete=self._feed.complete)

    def step(self):
        """With the optimiser's update, which a TPU compiles too."""
        return estimate(self._step._on_one_replica, self._batch)

    def augmentation_traffic(self):
        """Of what the feed leaves to the step. Compiled alone it fuses with nothing, so this errs high."""
        if "seed" in self._batch:
            return estimate(lambda batch: augment(self._network, self._augment, batch, False), self._batch)["traffic"]
        if "rows" in self._batch and self._network.recipe.mosaic:
            looked_up = self._batch | {"features": self._feed.table.look_up(self._batch["rows"])}
            return estimate(self._mix, looked_up)["traffic"]
        return 0

    def _mix(self, batch):
        return mix_views(self._network, self._augment, batch, batch["mixing_seed"], on_host=False)


@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES.keys() - {on_cpu for on_cpu, _ in STUDENTS.values()}))
def test_a_step_fits_a_v5e_and_spends_its_traffic_on_the_network(architecture, tmp_path, capsys):
    training = Training(CASES[architecture], tmp_path, "tpu")
    augmentation = training.augmentation_traffic()
    step = training.step()
    with capsys.disabled():
        print(
            f"\n{architecture}: {step['traffic'] / GB:.2f} GB of traffic, {augmentation / GB:.2f} GB for augmentation; "
            f"{step['memory'] / GB:.2f} GB of memory"
        )
    assert augmentation < MOST_AUGMENTATION_SHARE * step["traffic"]
    assert step["memory"] < MOST_MEMORY


def test_a_warp_inside_the_step_would_cost_more_than_any_network(tmp_path, capsys):
    fed_as_a_gpu = Training(CASES["dense"]._replace(settings=RECOMPUTED), tmp_path, "gpu")
    traffic = fed_as_a_gpu.augmentation_traffic()
    with capsys.disabled():
        print(f"\naugmenting pixels inside the step: {traffic / GB:.0f} GB of traffic")
    assert traffic > 50 * GB
