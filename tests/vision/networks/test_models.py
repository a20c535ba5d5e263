"""Every model in the catalogue."""

import numpy as np
import pytest
from networks import run_stages, spec_of, write_squares

from shardline.core.errors import InputError
from shardline.vision.models.catalog import BACKBONES, MODELS, find_model
from shardline.vision.runtime import keras, tf
from shardline.vision.tasks import TASKS

EVERY_MODEL = [(task, name) for task, models in MODELS.items() for name in models]


def millions(variables):
    return sum(np.prod(variable.shape) for variable in variables) / 1e6


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "published"), [("efficientdet-d0", 3.9), ("efficientdet-d1", 6.6)])
def test_efficientdet_has_its_published_size(name, published):
    network = TASKS["detection"].network(spec_of(name=name, size=(512, 512), labels={i: str(i) for i in range(1, 91)}))
    assert millions(network.trainable_variables(with_backbone=True)) == pytest.approx(published, rel=0.03)


@pytest.mark.heavy
def test_xception_takes_331_pixels():
    network = TASKS["classification"].network(spec_of("classification", "xception", (331, 331)))
    assert network.outputs(network.features(np.zeros((1, 331, 331, 3))))["logits"].shape == (1, 2)


@pytest.mark.heavy
@pytest.mark.parametrize(("task", "name"), EVERY_MODEL)
def test_it_learns_and_survives_export(tmp_path, task, name):
    keras.backend.clear_session()
    model = find_model(name, task)
    settings = {
        "model.name": name,
        "train.steps": 150 if model.pyramid and model.pyramid.kind == "bifpn" else 75,
        "train.batch_size": 8,
        "augment.contrast": 0,
    }
    if not BACKBONES[model.backbone].resnet_depth:  # the others' weights are not on the model hub
        settings["model.weights"] = "none"
    request, done = run_stages(write_squares(tmp_path / "data", task), tmp_path / "root", settings)
    assert done["evaluator"].metrics["eval"][TASKS[task].metric] >= 0.8

    variables = tf.train.list_variables(request.root.serving("data", 1) + "/variables/variables")
    size = sum(np.prod(shape) for key, shape in variables if "/backbone/" in key or task == "detection") / 1e6
    assert size == pytest.approx(model.million_parameters, rel=0.06)


def test_a_model_of_the_other_task_is_refused_with_the_nearest():
    with pytest.raises(InputError, match=r"no detection model named 'efficientnet-b0'.*Did you mean efficientdet-d0"):
        find_model("efficientnet-b0", "detection")
