"""Every model in the catalogue."""

import numpy as np
import pytest
from hub import published_weights
from networks import run_stages, spec_of, write_squares

from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.models.backbones import BACKBONES
from shardline.models.catalog import MODELS, find_model
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.models.weights.source import is_address
from shardline.tasks import TASKS
from shardline.training.job import Job
from shardline.training.loop.pruning import Pruner
from shardline.training.trainer import trial

EVERY_MODEL = [(task, name) for task, models in MODELS.items() for name in models]


def family(task, name):
    model = find_model(name, task)
    return model.architecture, type(BACKBONES[model.backbone])


def one_of_each_family():
    """The first listed, or the first with a BiFPN, which takes all of RetinaNet's code and more."""
    chosen = {}
    for entry in sorted(EVERY_MODEL, key=lambda entry: not has_bifpn(*entry)):
        chosen.setdefault(family(*entry), entry)
    return list(chosen.values())


def has_bifpn(task, name):
    pyramid = find_model(name, task).pyramid
    return pyramid is not None and pyramid.kind == "bifpn"


# Training is slow, so one model stands for each pair of a backbone family and a kind of top. The others take
# a few steps.
ONE_OF_EACH_FAMILY = one_of_each_family()
OTHERS = [entry for entry in EVERY_MODEL if entry not in ONE_OF_EACH_FAMILY]


def millions(variables):
    return sum(np.prod(variable.shape) for variable in variables) / 1e6


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "published"), [("efficientdet-d0", 3.9), ("efficientdet-d1", 6.6)])
def test_efficientdet_has_its_published_size(name, published):
    network = build_network(spec_of(name=name, size=(512, 512), labels={i: str(i) for i in range(1, 91)}))
    assert millions(network.trainable_variables(with_backbone=True)) == pytest.approx(published, rel=0.03)


@pytest.mark.heavy
def test_xception_takes_331_pixels():
    network = build_network(spec_of("classification", "xception", (331, 331)))
    assert network.outputs(network.features(np.zeros((1, 331, 331, 3))))["logits"].shape == (1, 2)


@pytest.mark.heavy
@pytest.mark.parametrize(("task", "name"), OTHERS)
def test_it_predicts_and_has_its_listed_size(task, name):
    keras.backend.clear_session()
    network = build_network(spec_of(task, name))
    outputs = network.outputs(network.features(np.zeros((1, 64, 96, 3))))
    predictions = network.predictions(outputs, tf.constant([[64.0, 96.0]]))
    assert all(np.isfinite(values).all() for values in predictions.values())
    counted = network.variables if task == "detection" else network.variables["backbone"]
    assert millions(tf.nest.flatten(counted)) == pytest.approx(find_model(name, task).million_parameters, rel=0.06)


@pytest.mark.heavy
@pytest.mark.parametrize(("task", "name"), OTHERS)
def test_its_loss_falls_from_its_published_weights(tmp_path, task, name):
    keras.backend.clear_session()
    weights = published_weights(name)
    settings = {"model.name": name, "train.backbone": "frozen", "train.steps": 20}
    request, done = run_stages(write_squares(tmp_path / "data", task), tmp_path / "root", settings, until="transform")
    job = Job(request.root, done["transform"], request.settings, weights, None, Progress())
    first, *_, last = trial(job, str(tmp_path / "trial"), Pruner()).history
    assert last.loss < first.loss


@pytest.mark.heavy
@pytest.mark.parametrize(("task", "name"), ONE_OF_EACH_FAMILY)
def test_it_learns_and_survives_export(tmp_path, task, name):
    keras.backend.clear_session()
    model = find_model(name, task)
    settings = {
        "model.name": name,
        "model.image_size": max(model.least_side, 64),
        "train.steps": 150 if has_bifpn(task, name) else 75,
        "train.batch_size": 8,
        "augment.contrast": 0,
    }
    if is_address(BACKBONES[model.backbone].weights):  # tests reach only the model hub
        settings["model.weights"] = "none"
    else:
        published_weights(name)
    request, done = run_stages(write_squares(tmp_path / "data", task), tmp_path / "root", settings)
    assert done["evaluator"].metrics["eval"][TASKS[task].metric] >= 0.8

    variables = tf.train.list_variables(request.root.serving("data", 1) + "/variables/variables")
    size = sum(np.prod(shape) for key, shape in variables if "/backbone/" in key or task == "detection") / 1e6
    assert size == pytest.approx(model.million_parameters, rel=0.06)


@pytest.mark.heavy
def test_an_input_that_is_too_small_for_the_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"model\.image_size.*under 224 pixels"):
        run_stages(write_squares(tmp_path / "data", count=10), tmp_path / "root", {"model.name": "detr-resnet-50"})


def test_a_model_of_the_other_task_is_refused_with_the_nearest():
    with pytest.raises(InputError, match=r"no detection model named 'efficientnet-b0'.*Did you mean efficientdet-d0"):
        find_model("efficientnet-b0", "detection")
