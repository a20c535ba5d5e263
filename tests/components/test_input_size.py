"""A classifier's input size: chosen from the data, kept by its name, and made from larger records."""

import numpy as np
import pytest
from networks import run_stages
from PIL import Image

from shardline.components.base.stage import Stage
from shardline.components.trainer.default_model import with_model_chosen
from shardline.components.trainer.fast_run import after_fast_run
from shardline.components.trainer.job import job_for
from shardline.core.progress import Progress
from shardline.models.card import read_card
from shardline.models.choice import more_pixels_pay
from shardline.store.manifests import SERVING_FOLDER


def write_photos(folder, differ_in):
    """Two classes of 336 px, which differ in colour, or in stripes that are too fine for a smaller input."""
    rng = np.random.default_rng(0)
    stripes = np.tile([-30, 30], (336, 168))[..., None]
    looks = {"detail": [stripes, stripes.swapaxes(0, 1)], "colour": [[60, 0, 0], [0, 0, 60]]}[differ_in]
    for name, look in zip("ab", looks, strict=True):
        (folder / name).mkdir(parents=True)
        for number in range(12):
            blots = Image.fromarray(rng.integers(100, 160, (6, 6, 3), np.uint8)).resize((336, 336))
            Image.fromarray((np.array(blots, int) + look).astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def chosen(data, root, settings):
    """The sides of the records and of the network's input."""
    request, done = run_stages(data, root, {"model": {}} | settings, until="transform", name="photos")
    model = with_model_chosen(request.settings.model, request, done["transform"], Progress())
    return done["transform"].image_size[0], model.image_size[0]


@pytest.mark.parametrize(
    ("accuracy", "with_more", "pays"), [(0.6, 0.7, True), (0.8, 0.83, False), (0.94, 0.97, True), (0.9, 0.85, False)]
)
def test_more_pixels_have_to_gain_several_points_or_mend_many_of_the_errors(accuracy, with_more, pays):
    assert more_pixels_pay(accuracy, with_more) == pays


@pytest.mark.parametrize(
    ("settings", "sides"),
    [
        ({"model": {"name": "resnet18"}}, (224, 224)),
        ({"model": {"weights": "none"}}, (336, 224)),
        ({"model": {"name": "dinov2-small", "weights": "none"}, "preset": "accurate"}, (336, 196)),
        ({"model": {"name": "dinov2-small", "image_size": 280}}, (280, 280)),
        ({"model": {"name": "dinov2-small"}, "preset": "accurate", "train.accelerator": "gpu"}, (336, 336)),
    ],
)
def test_sizes_that_need_no_trial(tmp_path, settings, sides):
    assert chosen(write_photos(tmp_path / "data", "colour"), tmp_path / "root", settings) == sides


@pytest.mark.heavy
def test_the_trial_takes_more_pixels_only_where_they_pay_and_a_name_keeps_its_choice(tmp_path):
    fine = write_photos(tmp_path / "fine", "detail")
    plain = write_photos(tmp_path / "plain", "colour")
    transformer = {"model": {"name": "dinov2-small"}}
    assert chosen(fine, tmp_path / "first", transformer) == (336, 336)
    assert chosen(plain, tmp_path / "first", transformer) == (336, 336)
    assert chosen(plain, tmp_path / "second", transformer) == (336, 154)
    assert chosen(fine, tmp_path / "second", transformer) == (336, 154)


@pytest.mark.heavy
def test_a_network_learns_from_larger_records_and_accurate_goes_on_from_it(tmp_path):
    data = write_photos(tmp_path / "data", "colour")
    settings = {"model": {"name": "dinov2-small"}, "train.batch_size": 4, "train.steps": 20}
    request, done = run_stages(data, tmp_path / "root", settings, until="evaluator")
    assert read_card(done["trainer"].path(request.root, SERVING_FOLDER)).spec.image_size == (154, 154)
    assert done["evaluator"].metrics["eval"]["accuracy"] == 1

    request, done = run_stages(data, tmp_path / "root", settings | {"preset": "accurate"}, until="transform")
    stage = Stage(request, done, Progress())
    job = after_fast_run(stage, job_for(stage))
    assert (job.records.image_size, job.follows_fast_run) == ((196, 196), True)
