"""The teacher's features stay over the pixels that they came from."""

import numpy as np
import pytest
from networks import run_stages, spec_of, write_squares

from shardline.core.progress import Progress
from shardline.core.settings.schema import AugmentSettings, ModelSettings
from shardline.models.networks.build import build_network
from shardline.models.networks.student import taught_shape
from shardline.models.runtime import keras, tf
from shardline.models.weights.source import find_weights
from shardline.training.augmentation.operations import augment
from shardline.training.design import design_network
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import Hardware
from shardline.training.inputs.feeds import Feeds
from shardline.training.learner import Learner
from shardline.training.objectives.mimicry import MIMICRY_WEIGHT, with_mimicry
from shardline.training.plan import is_end_to_end, plan_phases
from shardline.training.targets.taught import TEACHER

SIZE = (96, 128)
IMAGES = 4


@pytest.fixture(scope="module")
def student():
    spec = spec_of("detection", "dense-resnet18", SIZE).model_copy(update={"architecture": "student-detector"})
    return build_network(spec, blank_backbone=True)


@pytest.mark.parametrize("on_host", [True, False])
def test_they_follow_the_warp_and_the_mosaic(student, on_host):
    """Pixels and features both say which row, column and image they are from."""
    image, row, column = np.indices((IMAGES, *SIZE))
    pixels = np.stack([row, column, 20 * (image + 1)], axis=-1).astype(np.uint8)
    features = np.zeros((IMAGES, *taught_shape("detection", SIZE)), np.int8)
    features[..., :3] = pixels[:, 8::16, 8::16]
    boxes = {"boxes": tf.constant([[[10.0, 10, 50, 50]]] * IMAGES), "classes": tf.zeros([IMAGES, 1], tf.int32)}
    batch = {
        "images": tf.constant(pixels),
        "extents": tf.constant([SIZE] * IMAGES, tf.float32),
        "targets": boxes | {TEACHER: tf.constant(features)},
        "seed": tf.constant([3, 1], tf.int64),
    }
    settings = AugmentSettings(flip=True, zoom=0.4, shift=0.2, rotation=30, contrast=0, colour=0, mosaic=1)
    augmented = tf.function(lambda batch: augment(student, settings, batch, on_host), jit_compile=not on_host)(batch)

    moved = augmented["targets"][TEACHER].numpy()[..., :3]
    centres = augmented["images"].numpy()[:, 8::16, 8::16].astype(np.float32)
    is_seen = moved[..., 2] > 0
    agrees = np.abs(moved - centres).max(axis=-1) <= 10  # half a cell, and the rounding of a pixel's centre
    assert 0.4 < is_seen.mean() < 1
    assert len(np.unique(moved[0, ..., 2])) > 2
    assert agrees[is_seen].mean() > 0.95  # at an image's border, pixels blend with the grey around it


def test_only_the_cells_that_the_teacher_saw_count():
    loss = with_mimicry(lambda *_: (tf.constant(5.0), tf.constant(2.0)))
    wanted = tf.constant([[[[127, 0], [0, 9], [0, 0], [0, 0]]]], tf.int8)
    mimicked = tf.constant([[[[0.1, 0], [0, -3], [1, 1], [-1, 2]]]])
    total, count = loss(None, {"mimicked": mimicked}, {TEACHER: wanted})
    assert (float(total), float(count)) == pytest.approx((5 + MIMICRY_WEIGHT * 2 * (0 + 2) / 4, 2))


@pytest.mark.heavy
def test_an_accelerators_student_learns_its_teachers_features_also_in_small_batches(tmp_path):
    """Its records have no features here, so the batch is given some."""
    settings = {"preset": "small", "train.batch_size": 2, "train.steps": 15, "train.warmup_steps": 1}
    request, done = run_stages(write_squares(tmp_path / "data", count=10), tmp_path / "root", settings, "transform")
    records = done["transform"].model_copy(update={"teacher": "key"})
    weights = find_weights(ModelSettings(name="dense-mobilenetv3-small"), Progress())
    spec = design_network(records, weights, is_end_to_end(request.settings, "gpu"))
    [phase] = plan_phases(spec, request.settings, images=8, pretrained=True)
    assert (spec.architecture, phase.trains_backbone_norm) == ("long-student-detector", True)

    hardware = Hardware("cpu", tf.distribute.get_strategy(), "float32")
    execution = plan_execution(hardware, phase, spec)
    learner = Learner(spec, weights, hardware, seed=0)
    feeds = Feeds(learner.network, hardware, records, request.root, request.settings, Progress())
    feed = feeds.for_phase(phase, execution, seed=0)
    batch = next(feed.train())
    wanted = tf.random.stateless_normal([2, 1, 1, 64], [0, 0]) + tf.zeros_like(batch["targets"][TEACHER])
    batch["targets"][TEACHER] = wanted
    step = learner.step_for(phase, execution, request.settings, feed)
    for _ in range(phase.steps):
        step.run(iter([batch]), 1)
    mimicked = learner.network.outputs(learner.network.features(batch["images"], True), training=True)["mimicked"]
    assert tf.reduce_mean(-keras.losses.cosine_similarity(wanted, mimicked)) > 0.5
