import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from networks import spec_of
from PIL import Image
from publishing import publish

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.sources import Source
from shardline.core.progress import Progress
from shardline.evaluation import predicting
from shardline.evaluation.predicting import Predictor
from shardline.models.card import ModelCard, read_card
from shardline.models.runtime import tf
from shardline.store.cleaning import clean
from shardline.store.predictions import PredictionCache, damaged_files, read_file
from shardline.store.root import Root
from shardline.tasks.classification.task import from_probabilities

KEY = "a" * 16


class Counted(Progress):
    def __init__(self):
        self.images = 0
        self.notes = []

    def advance(self, amount=1, detail=""):
        self.images += amount

    def note(self, message):
        self.notes.append(message)


def save_classifier(folder, gain):
    """A SavedModel whose classes are red, green and blue. Each scores its channel's mean, times `gain`."""
    module = tf.Module()
    module.gain = tf.Variable(gain)

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3], tf.uint8)])
    def serve(image):
        return {"probabilities": module.gain * tf.reduce_mean(tf.cast(image, tf.float32), axis=[1, 2]) / 255}

    tf.saved_model.save(module, str(folder), {"serving_pixels": serve})
    ModelCard(spec=spec_of("classification", labels={0: "r", 1: "g", 2: "b"}), settings={}).attach(str(folder))
    return str(folder)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("model"), gain=1.0)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(predicting, "IMAGES_IN_A_BUNDLE", 4)
    return Root(str(tmp_path / "root"))


@pytest.fixture
def examples(tmp_path):
    """Image n has the level 100 + n in channel n % 3."""
    made = []
    for number in range(10):
        file = tmp_path / f"{number}.png"
        Image.new("RGB", (8, 8), tuple(np.roll([100 + number, 0, 0], number).tolist())).save(file)
        made.append(Example(file.name, Source(str(file)), hashlib.md5(file.read_bytes()).hexdigest(), 8, 8, "eval"))
    return made


def predict(root, model, examples, key=KEY):
    """Each image's class and level as the model sees them, and the progress of predicting."""
    progress = Counted()
    predictions = Predictor(root, key, model, progress).predict(examples, "scoring")
    answers = [(prediction.classes.item(), prediction.scores.item()) for prediction in predictions]
    return [(class_id, round(255 * score)) for class_id, score in answers], progress


def right_answers(numbers):
    return [(number % 3, 100 + number) for number in numbers]


def kept_files(root):
    return sorted(Path(root.cache("predictions")).glob("*/*"))


def test_a_served_copy_predicts_only_on_new_images_whatever_their_names_and_order(root, model, examples, tmp_path):
    answers, progress = predict(root, model, examples[:7] + examples[:2])
    assert (answers, progress.images) == (right_answers([*range(7), 0, 1]), 7)

    served = str(shutil.copytree(model, tmp_path / "served"))
    read_card(served).model_copy(update={"thresholds": {0: 0.4}}).attach(served)
    changes = {"name": "moved", "source": Source("nowhere"), "instances": Instances.of_classes(2)}
    moved = [example._replace(**changes) for example in examples[:7]]
    answers, progress = predict(root, served, (moved + examples[7:])[::-1])
    assert (answers, progress.images) == (right_answers(range(9, -1, -1)), 3)


def test_other_weights_in_the_same_place_are_another_model(root, model, examples, tmp_path):
    folder = str(shutil.copytree(model, tmp_path / "model"))
    predict(root, folder, examples[:1])
    assert predict(root, save_classifier(folder, gain=0.5), examples[:1])[0] == [(0, 50)]


@pytest.mark.parametrize("damage", [lambda kept: kept[:-1] + b"!", lambda kept: kept[:48], lambda kept: b""])
def test_a_damaged_file_is_named_and_only_its_images_are_predicted_on_again(root, model, examples, damage):
    predict(root, model, examples[:8])
    file = kept_files(root)[0]
    file.write_bytes(damage(file.read_bytes()))
    assert damaged_files(root) == [str(file)]

    answers, progress = predict(root, model, examples[:8])
    assert (answers, progress.images) == (right_answers(range(8)), 4)
    assert str(file) in progress.notes[0]
    assert damaged_files(root) == []


def test_an_interrupted_step_goes_on_after_its_last_whole_bundle(root, model, examples):
    class Interrupting(Counted):
        def advance(self, amount=1, detail=""):
            super().advance(amount)
            if self.images > 4:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Predictor(root, KEY, model, Interrupting()).predict(examples, "scoring")
    answers, progress = predict(root, model, examples)
    assert (answers, progress.images) == (right_answers(range(10)), 6)


def test_clean_keeps_only_the_predictions_of_models_that_it_keeps(root, model, examples):
    publish(root, KEY, artifacts=[f"trainer/{KEY}"])
    predict(root, model, examples)
    served = kept_files(root)
    predict(root, model, examples, key="b" * 16)
    assert clean(root, None, runs=0, versions=1).bytes == sum(file.stat().st_size for file in served)
    assert kept_files(root) == served
    assert list(Path(root.cache("predictions")).iterdir()) == [served[0].parent]


def test_predictions_come_back_exactly_from_the_cache(tmp_path):
    rng = np.random.default_rng(0)
    by_md5 = {"f" * 32: from_probabilities(rng.random(5, np.float32))}
    for rows in (3, 0, 750, 1):
        boxes = rng.random((rows, 4), np.float32)
        by_md5[f"{rows:032}"] = Instances(rng.integers(2**31, size=rows), boxes, rng.random(rows, np.float32))
    cache = PredictionCache(str(tmp_path))
    cache.add(by_md5)
    assert [read_file(file) for file in cache.files()] == [by_md5]
