"""`shardline.load` and the SavedModel's signatures, on untrained networks whose answers follow their input."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from labelled_data import encoded, exif, put, sample_image
from networks import spec_of
from odd_images import deep_png, forgivable_faults, heic
from PIL import Image
from strict_bucket import strict_bucket
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import shardline
from shardline.core import storage
from shardline.models.card import ModelCard
from shardline.models.graph.saved_model import save_model
from shardline.models.graph.warm_up import WARM_UP_FILE
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.models.tiling import Tiling

PHOTO = sample_image(0, (120, 80))
PNG = encoded(PHOTO, "PNG")
THRESHOLDS = {1: 0.0, 2: 1.0}


def publish(folder, spec, thresholds):
    keras.utils.set_random_seed(0)
    network = build_network(spec)
    rng = np.random.default_rng(0)
    for variable in network.class_variables:
        variable.assign(rng.normal(0, 0.02, variable.shape))
    save_model(network, str(folder))
    ModelCard(spec=spec, settings={}, thresholds=thresholds).attach(str(folder))
    return shardline.load(folder)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    spec = spec_of("classification", size=(32, 32), labels={1: "cat", 4: "dog"}, white_level=4095)
    return publish(tmp_path_factory.mktemp("serving") / "10", spec, {})


@pytest.fixture(scope="module", params=[None, Tiling(side=64, overlap=16)], ids=["whole", "tiled"])
def detector(request, tmp_path_factory):
    spec = spec_of(size=(64, 64), tiling=request.param, max_merged_detections=request.param and 100)
    return publish(tmp_path_factory.mktemp("detector"), spec, THRESHOLDS)


def test_every_kind_of_input_gives_the_same_answer(classifier, tmp_path):
    turned = encoded(PHOTO.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif(6))
    path = put(tmp_path / "é 1.png", turned)
    opened = Image.open(path)
    twelve_bits = np.round(np.asarray(PHOTO) / 255 * 4095).astype(np.uint16)
    arrays = [np.asarray(PHOTO), np.asfortranarray(PHOTO), np.asarray(PHOTO.convert("RGBA")), twelve_bits]
    inputs = [path, str(path), turned, bytearray(PNG), opened, opened, PHOTO, deep_png(twelve_bits), *arrays]
    expected = classifier.predict(PNG)
    assert expected.score != classifier.predict(sample_image(1)).score
    for found in classifier.predict(inputs):
        assert (found.label, found.width, found.height) == (expected.label, 120, 80)
        assert found.score == pytest.approx(expected.score, abs=1e-5)
    assert opened.getexif()[0x0112] == 6


def test_a_list_of_mixed_sizes_keeps_its_order(classifier):
    images = [sample_image(seed, (40 + seed, 30)) for seed in range(10)]
    one_by_one = [classifier.predict(image).score for image in images]
    assert [found.score for found in classifier.predict(iter(images))] == pytest.approx(one_by_one, abs=1e-5)
    assert classifier.predict([]) == []
    assert len(classifier.predict(np.stack([np.asarray(PHOTO)] * 3))) == 3


def test_a_classifiers_result(classifier):
    found = classifier.predict(PHOTO)
    assert found.labels == [found.label] == [classifier.labels[found.class_ids[0]]]
    assert found.boxes.shape == (0, 4)
    assert found.score >= 0.5
    doubtful = classifier.predict(PHOTO, min_score=found.score + 1e-4)
    assert (doubtful.label, doubtful.score, len(doubtful)) == (None, None, 0)


def test_drawing_leaves_the_callers_image_alone(classifier):
    pixels = np.array(PHOTO)
    drawing = classifier.predict(pixels).draw()
    assert drawing.size == PHOTO.size
    assert (np.asarray(drawing) != pixels).any()
    assert (pixels == np.asarray(PHOTO)).all()


def test_files_that_tensorflow_refuses_are_predicted(classifier):
    files = [*forgivable_faults(PHOTO).values(), heic(PHOTO), encoded(PHOTO, "TIFF")]
    expected = classifier.predict(PNG).score
    assert [found.score for found in classifier.predict(files)] == pytest.approx([expected] * len(files), abs=0.01)
    assert classifier.predict(encoded(Image.new("RGB", (70_000, 1)), "PNG")).width == 70_000


@pytest.mark.heavy
def test_a_photo_of_200_megapixels_is_predicted(classifier):
    found = classifier.predict(encoded(Image.new("L", (16_320, 12_240), 200)))
    assert found.score == pytest.approx(classifier.predict(Image.new("L", (8, 8), 200)).score, abs=1e-5)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("missing.jpg", "missing.jpg: there is no such file"),
        (Path(__file__).parent, "no images in this folder"),
        ([PNG, PNG[:100]], r"images\[1\]: it is cut off"),
        (np.zeros((3, 8, 8), np.uint8), r"the shape \(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), "8×0 pixels"),
        (np.zeros((8, 8, 3), bool), "holds bool"),
        (None, "of type NoneType"),
        (io.BytesIO(PNG), "of type BytesIO"),
    ],
)
def test_a_bad_image_is_an_input_error(classifier, image, message):
    with pytest.raises(shardline.InputError, match=message):
        classifier.predict(image)


def test_a_serving_folder_gives_its_newest_whole_version(classifier):
    serving = Path(classifier.path).parent
    put(serving / "11/variables/variables.index", "half copied")
    assert shardline.load(serving).path == classifier.path


def test_what_is_no_model_is_an_input_error(classifier, tmp_path):
    with pytest.raises(shardline.InputError, match="there is no such folder"):
        shardline.load(tmp_path / "missing")
    with pytest.raises(shardline.InputError, match="this file is not a model"):
        shardline.load(put(tmp_path / "weights.h5", "weights"))
    shutil.copytree(Path(classifier.path, "assets.extra"), tmp_path / "cut/assets.extra")
    put(tmp_path / "cut/saved_model.pb", Path(classifier.path, "saved_model.pb").read_bytes()[:1000])
    with pytest.raises(shardline.InputError, match="damaged or incomplete"):
        shardline.load(tmp_path / "cut")


def test_the_warm_up_file_holds_a_request_that_runs_for_each_signature(classifier):
    signatures = classifier._runtime._loaded.signatures
    records = tf.data.TFRecordDataset(f"{classifier.path}/{WARM_UP_FILE}").as_numpy_iterator()
    requests = [PredictionLog.FromString(record).predict_log.request for record in records]
    assert [request.model_spec.signature_name for request in requests] == ["serving_default", "serving_pixels"]
    for request in requests:
        inputs = {name: tf.constant(tf.make_ndarray(tensor)) for name, tensor in request.inputs.items()}
        assert signatures[request.model_spec.signature_name](**inputs)["probabilities"].shape == (1, 5)


def test_the_graph_has_the_models_white_level(classifier):
    serve = classifier._runtime._loaded.signatures["serving_default"]
    files = [deep_png(np.full((8, 8, 1), 900)), encoded(Image.new("L", (8, 8), 56), "PNG")]
    deep, plain = serve(image_bytes=tf.constant(files))["probabilities"].numpy()
    assert deep == pytest.approx(plain, abs=1e-6)


def test_the_network_is_stored_once(classifier):
    [graph] = SavedModel.FromString(Path(classifier.path, "saved_model.pb").read_bytes()).meta_graphs
    functions = graph.graph_def.library.function
    convolutions = sum(node.op == "Conv2D" for function in functions for node in function.node_def)
    variables = [node.variable for node in graph.object_graph_def.nodes if node.HasField("variable")]
    assert convolutions == sum(len(variable.shape.dim) == 4 for variable in variables) > 20


@pytest.mark.heavy
def test_a_detectors_boxes_are_the_signatures_in_pixels(detector):
    outputs = detector._runtime._loaded.signatures["serving_default"](image_bytes=tf.constant([PNG]))
    count = int(outputs["num_detections"][0])
    ymin, xmin, ymax, xmax = outputs["detection_boxes"][0, :count].numpy().T
    found = detector.predict(PHOTO, min_score=0)
    assert len(found) == count > 0
    assert found.boxes == pytest.approx(np.stack([xmin * 120, ymin * 80, xmax * 120, ymax * 80], axis=1), abs=1e-3)
    assert found.scores == pytest.approx(outputs["detection_scores"][0, :count].numpy())
    assert found.labels == [detector.labels[class_id] for class_id in outputs["detection_classes"][0, :count].numpy()]


@pytest.mark.heavy
def test_each_class_has_its_own_threshold(detector):
    assert detector.thresholds == {"a": 0.0, "b": 1.0}
    assert set(detector.predict(PHOTO, min_score=0).labels) == {"a", "b"}
    assert set(detector.predict(PHOTO).labels) == {"a"}
    assert detector.predict(PHOTO, min_score=1).boxes.shape == (0, 4)


@pytest.mark.heavy
def test_a_model_of_format_1_is_loaded_from_a_bucket(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored_roots/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    files = sorted((tmp_path / "squares").rglob("*.jpg"))[:3]
    with strict_bucket(tmp_path / "cache") as bucket:
        serving = f"{bucket.location}/serving/squares"
        storage.copy_folder(str(tmp_path / "root/serving/squares"), serving)
        model = shardline.load(serving)
    assert model.path == f"{serving}/1"
    serve = model._runtime._loaded.signatures["serving_default"]
    outputs = serve(image_bytes=tf.constant([encoded(Image.open(file), "PNG") for file in files]))
    scores = [found.score for found in model.predict(files, min_score=0)]
    assert scores == pytest.approx(outputs["detection_scores"][:, 0].numpy())


HOST_PROGRAM = """
import json, os, sys, warnings
import cv2
from PIL import Image, ImageFile

def settings():
    pillow = [Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, "HEIF" in Image.OPEN]
    pillow_filters = [str(entry) for entry in warnings.filters if "PIL" in str(entry)]
    return [dict(os.environ), cv2.getNumThreads(), pillow, pillow_filters]

before = settings()
import shardline
shardline.run
found = shardline.load(sys.argv[1]).predict(sys.argv[2])
found.draw()
after = settings()
imported = sorted({"keras", "tf_keras", "official"} & set(sys.modules))
import tensorflow as tf
from tensorflow.keras import layers
print(json.dumps([before, after, imported, tf.keras.Model.__module__, layers.Dense.__module__, found.width]))
"""


@pytest.mark.heavy
def test_a_host_programs_settings_are_left_alone(classifier, tmp_path):
    command = [sys.executable, "-c", HOST_PROGRAM, classifier.path, put(tmp_path / "photo.heic", heic(PHOTO))]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TF", "ENABLE_RUNTIME"))}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    before, after, imported, keras_name, layers_name, width = json.loads(done.stdout)
    assert after == before
    assert imported == []
    assert keras_name.startswith("keras.")
    assert layers_name.startswith("keras.")
    assert width == 120
