"""What a run exports, and how TensorFlow Serving reads it."""

import numpy as np
import pytest
from networks import run_stages, spec_of, write_squares

from shardline.inference.runtimes.tensorflow import SavedModelRuntime
from shardline.models.card import PIXELS_SIGNATURE, ModelCard
from shardline.models.graph.saved_model import save_model
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.models.tiling import Tiling
from shardline.store.manifests import SERVING_FOLDER
from shardline.tasks import TASKS

# isort: split
from tensorflow.core.protobuf import saved_model_pb2

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 70, 90, 3), np.uint8)


def random_network(spec, seed):
    keras.utils.set_random_seed(seed)
    network = build_network(spec)
    rng = np.random.default_rng(seed)
    for variable in network.variables["top"]:  # some start at zero, and some so low that nothing would be found
        variable.assign(np.maximum(variable, -1) + rng.normal(0, 0.005, variable.shape).astype(np.float32))
    return network


def outputs_in_a_session(folder):
    """TensorFlow Serving loads a model like this: it restores the variables by their names in the graph."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[PIXELS_SIGNATURE]
        outputs = {name: output.name for name, output in signature.outputs.items()}
        return session.run(outputs, {signature.inputs["image"].name: IMAGES})


def heavy(*values):
    return pytest.param(*values, marks=pytest.mark.heavy)


@pytest.mark.parametrize(
    ("task", "name", "changes"),
    [
        ("classification", "resnet18", {}),
        heavy("classification", "dinov2-small", {}),
        heavy("detection", "resnet18", {}),
        heavy("detection", "dinov2-small", {}),
        heavy("detection", "two-stage-resnet18", {}),
        heavy("detection", "detr-resnet-50", {}),
        heavy("detection", "dense-resnet18", {"tiling": Tiling(side=64, overlap=16), "max_merged_detections": 50}),
    ],
)
def test_a_session_gives_what_the_signature_does(task, name, changes, tmp_path):
    spec = spec_of(task, name, **changes)
    network = random_network(spec, seed=1)
    save_model(network, str(tmp_path))
    ModelCard(spec=spec, settings={}).attach(str(tmp_path))
    in_a_session = TASKS[task].read_outputs(outputs_in_a_session(tmp_path))
    for found, expected in zip(in_a_session, SavedModelRuntime(str(tmp_path)).predict(list(IMAGES)), strict=True):
        assert found.scores == pytest.approx(expected.scores, abs=1e-5)

    traced = tf.function(network.features).get_concrete_function(tf.TensorSpec([1, *spec.image_size, 3]))
    assert network.feature_shapes() == {key: list(maps.shape[1:]) for key, maps in traced.structured_outputs.items()}


def test_the_signatures_and_the_backbone_and_head_share_one_copy_of_the_network(tmp_path):
    network = build_network(spec_of("classification", "resnet18"), blank_backbone=True)
    save_model(network, str(tmp_path), frozen_backbone=True)
    [graph] = saved_model_pb2.SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes()).meta_graphs
    ops = [node.op for function in graph.graph_def.library.function for node in function.node_def]
    kernels = [variable for variable in tf.nest.flatten(network.variables) if variable.shape.rank == 4]
    assert ops.count("Conv2D") == len(kernels)


def test_a_run_exports_its_best_checkpoint_with_its_frozen_backbone_apart(tmp_path):
    data = write_squares(tmp_path / "data", "classification")
    request, done = run_stages(data, tmp_path / "root", {"model.name": "resnet18", "train.steps": 4}, until="trainer")
    model = done["trainer"]
    folder = model.path(request.root, SERVING_FOLDER)
    exported = tf.train.load_checkpoint(f"{folder}/variables/variables")
    trained = tf.train.load_checkpoint(model.path(request.root, f"checkpoints/step-{model.best_step}"))
    names = [name for name in exported.get_variable_to_shape_map() if name.startswith("network/top/")]
    assert names
    for name in names:
        np.testing.assert_array_equal(exported.get_tensor(name), trained.get_tensor(name))
    assert SavedModelRuntime(folder).backbone_and_head()
