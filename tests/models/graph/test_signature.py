"""`serving_default` in a session, as TensorFlow Serving runs it."""

import numpy as np
import pytest
from labelled_data import encoded, exif, sample_image
from networks import spec_of
from PIL import Image

from shardline.core.images import MAX_SIDE
from shardline.models.card import BYTES_SIGNATURE
from shardline.models.graph.saved_model import save_model
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.models.tiling import Tiling


@pytest.mark.heavy
@pytest.mark.parametrize("changes", [{}, {"tiling": Tiling(side=48, overlap=16), "max_merged_detections": 20}])
def test_it_turns_a_portrait_photo_and_refuses_an_endless_one(changes, tmp_path):
    network = build_network(spec_of(name="dense-resnet18", size=(64, 64), **changes))
    bias = network.class_variables[1]
    bias.assign(np.zeros(bias.shape))  # so that it finds something
    save_model(network, str(tmp_path))
    photo = sample_image(0)
    sideways = photo.transpose(Image.Transpose.ROTATE_90)
    files = [encoded(photo, "PNG"), encoded(sideways, "PNG", exif=exif(6)), encoded(sideways, "PNG")]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path)).signature_def[BYTES_SIGNATURE]
        boxes, image_bytes = signature.outputs["detection_boxes"].name, signature.inputs["image_bytes"].name
        upright, turned, unturned = session.run(boxes, {image_bytes: files})
        with pytest.raises(tf.errors.InvalidArgumentError, match="limit for a side"):
            session.run(boxes, {image_bytes: [encoded(Image.new("L", (MAX_SIDE + 1, 1)), "PNG")]})
    np.testing.assert_allclose(turned, upright, atol=1e-4)
    assert np.abs(unturned - upright).max() > 0.1
