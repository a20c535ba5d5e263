import numpy as np
import pytest
from labelled_data import encoded, put
from PIL import Image

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.sources import Source
from shardline.core.data.tfrecord import parse_example
from shardline.core.images import encode_jpeg
from shardline.dataset.records.encoding import Encoder, resized_jpeg
from shardline.models.runtime import tf
from shardline.models.sizing import resize_for


@pytest.mark.parametrize("size", [(150, 201), (64, 96), (9, 5), (1, 1)])
def test_an_exact_record_holds_the_pixels_that_are_served(tmp_path, size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    file = tmp_path / "noise.png"
    put(file, encoded(Image.fromarray(pixels), "PNG"))
    example = Example(file.name, Source(str(file)), "", *size, "eval", Instances.of_classes(0))
    encoder = Encoder({0: "noise"}, resize_for("classification", (64, 96)), exact=frozenset([file.name]))

    record, _ = encoder.encode("classification", example)

    [content] = parse_example(record)["image/encoded"]
    unrounded = tf.image.resize(pixels, (64, 96), antialias=True)
    # A value that lies almost between two levels may go to either.
    np.testing.assert_allclose(tf.io.decode_png(content), unrounded, atol=0.51, rtol=0)


@pytest.mark.parametrize("size", [(331, 331), (64, 97), (9, 5), (1, 1)])
def test_a_resized_image_has_the_bytes_that_pillow_would_give_it(size):
    """Cached images and stored records were encoded by Pillow."""
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (150, 201, 3), np.uint8))
    assert resized_jpeg(image, size) == encode_jpeg(image.resize(size[::-1], Image.Resampling.BILINEAR))
