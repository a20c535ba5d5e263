"""What runs a tiled model keeps images with too many tiles away from it."""

import numpy as np
import pytest
from networks import spec_of
from square_finder import SquareFinder, save, square

from shardline.core.data.dataset import Example
from shardline.core.data.sources import Source
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.inference.examples import predict_examples
from shardline.inference.model import Model
from shardline.inference.predicting import predict_images
from shardline.models.tiling import Tiling


@pytest.fixture
def runtime():
    runtime = SquareFinder()
    runtime.card = runtime.card.model_copy(update={"spec": spec_of(tiling=Tiling(side=128, overlap=32))})
    return runtime


def test_scoring_names_the_image(runtime):
    sliver = Example("sliver.png", Source("sliver.png"), "0" * 32, 4, 5000, "eval")
    with pytest.raises(InputError, match=r"sliver\.png: .* 52 tiles"):
        predict_examples(runtime, [sliver], Progress())


def test_predict_skips_it_and_goes_on(runtime, tmp_path):
    save(tmp_path / "sliver.png", square("red", 4, 5000))
    save(tmp_path / "photo.png", square())
    sliver, photo = (str(tmp_path / name) for name in ("sliver.png", "photo.png"))
    images = [(sliver, sliver), (photo, photo)]
    errors = []
    assert [result.file for result, _ in predict_images(runtime, images, None, errors.append)] == [photo]
    assert [(error.where, "52 tiles" in error.cause) for error in errors] == [(sliver, True)]


@pytest.mark.parametrize(
    ("shape", "cause"), [((4, 5000, 3), "52 tiles"), ((1, 100_001, 3), "no side"), ((100_001, 1), "no side")]
)
def test_python_names_the_array(runtime, shape, cause):
    with pytest.raises(InputError, match=rf"images\[1\]: .*{cause}"):
        Model(runtime).predict([square(), np.zeros(shape, np.uint8)])
    assert runtime.batch_sizes == []
