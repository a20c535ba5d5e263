"""Masks move with the pixels, through every augmentation."""

import io

import numpy as np
import pytest
from networks import spec_of
from PIL import Image

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.masks import WHOLE_IMAGE, Outline
from shardline.core.data.sources import Source
from shardline.core.settings.schema import AugmentSettings
from shardline.dataset.records.encoding import serialize_record
from shardline.models.networks.build import build_network
from shardline.models.networks.dense.crops import cut_boxes
from shardline.models.runtime import tf
from shardline.training.augmentation.operations import augment
from shardline.training.inputs.records import Inputs

SIZE = (128, 192)
WEDGES = [(0.1, 0.1, 0.5, 0.15, 0.1, 0.9), (0.4, 0.9, 0.9, 0.2, 0.9, 0.8)]  # neither is its own mirror image


@pytest.fixture(scope="module")
def network():
    return build_network(spec_of("segmentation", "dense-resnet18", SIZE), blank_backbone=True)


def record(wedge, has_mask=True):
    """A white wedge on black, or nothing."""
    mask = Outline((wedge,) if wedge else ())
    boxes = [Box(min(wedge[1::2]), min(wedge[::2]), max(wedge[1::2]), max(wedge[::2]), 1)] if wedge else []
    instances = Instances.of([box._replace(mask=mask if has_mask else None) for box in boxes])
    file = io.BytesIO()
    Image.fromarray(mask.within(WHOLE_IMAGE, SIZE)).convert("RGB").save(file, "PNG")
    example = Example("a", Source(""), "", *SIZE, "train", instances)
    return serialize_record("segmentation", example, file.getvalue(), SIZE, {1: "a"})


def batch_of(network, records):
    inputs = Inputs(network, [], len(records), 0, 1, 0)
    examples = inputs.decoded(tf.data.Dataset.from_tensor_slices(records))
    return next(iter(inputs.targets.in_batches(examples, len(records))))


@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.parametrize("mosaic", [0, 1])
def test_what_a_crop_is_said_to_cover_is_what_it_shows(network, on_host, mosaic):
    settings = AugmentSettings(flip=True, zoom=0.3, shift=0.1, rotation=20, contrast=0, colour=0, mosaic=mosaic)
    batch = batch_of(network, [record(wedge) for wedge in 2 * WEDGES])

    def augmented(seed):
        return augment(network, settings, batch | {"seed": seed}, on_host)

    function = augmented if on_host else tf.function(augmented, jit_compile=True, autograph=False)
    errors = []
    for number in range(4):
        result = function(tf.constant([0, number], tf.int64))
        targets = result["targets"]
        shown = cut_boxes(result["images"], targets["mask_boxes"], 28).numpy()[..., 0] > 200
        said = targets["mask_shares"].numpy().reshape(shown.shape) > 0.7
        errors += (shown != said).mean(axis=(1, 2))[targets["mask_weights"].numpy().ravel() > 0].tolist()
    assert len(errors) > 100
    assert np.mean(errors) < 0.04  # a mask that stayed in its box unmirrored would give over 0.2


def test_an_object_without_a_mask_and_an_empty_image_teach_no_mask(network):
    batch = batch_of(network, [record(WEDGES[0]), record(WEDGES[0], has_mask=False), record(None)])
    settings = AugmentSettings(mosaic=0)
    targets = augment(network, settings, batch | {"seed": tf.constant([0, 0])}, on_host=True)["targets"]
    assert targets["mask_weights"].numpy().mean(axis=1).tolist() == [1, 0, 0]
    assert targets["classes"].numpy().tolist() == [[0], [0], [-1]]
