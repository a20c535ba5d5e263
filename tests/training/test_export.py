"""Exports that take over a graph, against exports that trace their own."""

import os

import numpy as np
import pytest
from networks import run_stages, spec_of, write_squares

from shardline.core.progress import Progress
from shardline.inference.runtimes.tensorflow import SavedModelRuntime
from shardline.models.card import PIXELS_SIGNATURE, ModelCard
from shardline.models.graph.saved_model import GRAPH_FILE, VARIABLES_PREFIX, save_model, save_model_with_graph
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.models.tiling import Tiling
from shardline.store import graphs
from shardline.store.graphs import KeptGraphs
from shardline.store.manifests import SERVING_FOLDER
from shardline.store.root import Root
from shardline.tools.root.verify import caches
from shardline.training import export
from shardline.training.job import Job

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


def predictions(folder):
    return [one.as_bytes() for one in SavedModelRuntime(str(folder)).predict(list(IMAGES))]


def outputs_in_a_session(folder):
    """TensorFlow Serving loads a model like this: it restores the variables by their names in the graph."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[PIXELS_SIGNATURE]
        outputs = {name: output.name for name, output in signature.outputs.items()}
        return session.run(outputs, {signature.inputs["image"].name: IMAGES})


def files_in(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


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
def test_another_networks_graph_gives_the_same_model_as_its_own(task, name, changes, tmp_path):
    spec = spec_of(task, name, **changes)
    earlier, own, reused = (tmp_path / folder for folder in ("earlier", "own", "reused"))
    network = random_network(spec, seed=1)
    save_model(random_network(spec, seed=0), str(earlier))
    save_model(network, str(own))
    save_model_with_graph(network, str(reused), (earlier / GRAPH_FILE).read_bytes())
    for folder in (earlier, own, reused):
        ModelCard(spec=spec, settings={}).attach(str(folder))

    assert predictions(reused) == predictions(own) != predictions(earlier)
    np.testing.assert_equal(outputs_in_a_session(reused), outputs_in_a_session(own))
    assert set(files_in(own)) - set(files_in(reused)) <= {(own / "assets").relative_to(own)}  # which is empty
    variables = [tf.train.list_variables(str(folder / VARIABLES_PREFIX)) for folder in (own, reused)]
    assert variables[0] == variables[1]
    fingerprints = [tf.saved_model.experimental.read_fingerprint(str(folder)) for folder in (earlier, reused)]
    assert fingerprints[0].checkpoint_hash != fingerprints[1].checkpoint_hash

    traced = tf.function(network.features).get_concrete_function(tf.TensorSpec([1, *spec.image_size, 3]))
    assert network.feature_shapes() == {key: list(maps.shape[1:]) for key, maps in traced.structured_outputs.items()}


def test_the_signatures_and_the_halves_share_one_copy_of_the_network(tmp_path):
    network = build_network(spec_of("classification", "resnet18"), blank_backbone=True)
    save_model(network, str(tmp_path), with_halves=True)
    [graph] = saved_model_pb2.SavedModel.FromString((tmp_path / GRAPH_FILE).read_bytes()).meta_graphs
    ops = [node.op for function in graph.graph_def.library.function for node in function.node_def]
    kernels = [variable for variable in tf.nest.flatten(network.variables) if variable.shape.rank == 4]
    assert ops.count("Conv2D") == len(kernels)


@pytest.fixture
def traces(monkeypatch):
    """The folder of each export that traced a graph."""
    folders = []

    def save_and_note(network, folder, *arguments, **options):
        folders.append(folder)
        save_model(network, folder, *arguments, **options)

    monkeypatch.setattr(export, "save_model", save_and_note)
    return folders


def test_the_next_idea_traces_no_graph_unless_the_kept_one_is_damaged(traces, tmp_path):
    data = write_squares(tmp_path / "data", "classification")

    def train(learning_rate):
        settings = {"model.name": "resnet18", "train.steps": 4, "train.learning_rate": learning_rate}
        request, done = run_stages(data, tmp_path / "root", settings, until="trainer")
        return request.root, done["trainer"]

    root, first = train(0.01)
    _, second = train(0.02)
    assert len(traces) == 1
    assert predictions(second.path(root, SERVING_FOLDER)) != predictions(first.path(root, SERVING_FOLDER))
    for model in (first, second):  # neither has the values that the network had while its graph was traced
        exported = tf.train.load_checkpoint(model.path(root, f"{SERVING_FOLDER}/{VARIABLES_PREFIX}"))
        trained = tf.train.load_checkpoint(model.path(root, f"checkpoints/step-{model.best_step}"))
        names = [name for name in exported.get_variable_to_shape_map() if name.startswith("network/top/")]
        assert names
        for name in names:
            np.testing.assert_array_equal(exported.get_tensor(name), trained.get_tensor(name))

    [file] = (tmp_path / "root/cache/graphs").iterdir()
    file.write_bytes(b"rot" + file.read_bytes()[3:])
    assert [problem.file for check in caches.checks(root) for problem in check.problems()] == [str(file)]
    train(0.03)
    assert len(traces) == 2
    assert not KeptGraphs(root).damaged_files()


def test_a_graph_is_taken_over_only_with_the_same_spec_frozen_backbone_and_code(tmp_path, monkeypatch):
    job = Job(Root(str(tmp_path)), None, None, None, None, Progress())
    network = build_network(spec_of("classification"))

    def exporter(keeps_backbone=True):
        return export.Exporter(job, str(tmp_path / "model"), network, keeps_backbone, None)

    exporter().trace_graph(network)
    assert not (tmp_path / "model").exists()  # it was untrained
    assert exporter().has_graph
    assert not exporter(keeps_backbone=False).has_graph
    with monkeypatch.context() as patch:
        patch.setattr(export, "_code_digest", lambda: "other code")
        assert not exporter().has_graph
    with monkeypatch.context() as patch:
        patch.setattr(network, "spec", network.spec.model_copy(update={"white_level": 4095}))
        assert not exporter().has_graph
    kernel = network.variables["backbone"][0]
    kernel.assign(2 * kernel)
    assert not exporter().has_graph


def test_only_the_latest_graphs_are_kept(tmp_path):
    kept = KeptGraphs(Root(str(tmp_path)))
    keys = [f"key{number}" for number in range(graphs.MOST_FILES + 1)]
    for age, key in enumerate(keys):
        kept.write(key, key.encode())
        os.utime(tmp_path / f"cache/graphs/{key}.graph", (age, age))
    assert [kept.read(key) for key in keys] == [None, *(key.encode() for key in keys[1:])]
