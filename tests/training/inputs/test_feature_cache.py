"""The feature cache on real records, counting the views that go through the backbone."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from networks import run_stages, spec_of, write_squares

from shardline.core.progress import Progress
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.store.feature_files import FeatureFiles
from shardline.training.augmentation.operations import augment_views
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import find_hardware
from shardline.training.inputs import frozen_pass
from shardline.training.inputs.feeds import Feeds
from shardline.training.inputs.views import View, ViewOrder
from shardline.training.plan import Phase

TRAIN = 20
EVAL = 4
TWO_VIEWS = Phase("heads", steps=40, batch_size=4, learning_rate=0.01)


class Notes(Progress):
    def __init__(self):
        self.lines = []

    def note(self, message):
        self.lines.append(message)


@pytest.fixture(scope="module")
def network():
    return build_network(spec_of(name="dense-resnet18", size=(64, 64), labels={1: "blue", 2: "red"}))


@pytest.fixture
def data(tmp_path):
    write_squares(tmp_path / "data/train", count=TRAIN)
    write_squares(tmp_path / "data/val", count=EVAL, seed=1)
    return tmp_path / "data"


def feed_of(network, data, phase=TWO_VIEWS, progress=None, settings=None, deadline=float("inf")):
    request, done = run_stages(data, data.parent / "root", settings or {}, until="transform")
    hardware = find_hardware(request.settings.train, None)
    feeds = Feeds(network, hardware, done["transform"], request.root, request.settings, progress or Progress())
    return feeds.for_phase(
        phase, plan_execution(hardware, phase, network.spec), seed=request.settings.train.seed, deadline=deadline
    )


def read_all(feed):
    """Every value that a phase would see."""
    batches = [*feed.train(), *feed.eval()]
    return [np.array(values) for values in tf.nest.flatten(batches)]


def computed(network, data, **options):
    feed = feed_of(network, data, **options)
    read_all(feed)
    return feed.extractor.views


def cache_files(data):
    return sorted((data.parent / "root").rglob("*.features"))


def test_only_new_images_are_computed(network, data):
    assert computed(network, data) == 2 * TRAIN + EVAL

    label = next((data / "train").glob("*.xml"))
    text = label.read_text()
    label.write_text(text.replace("blue", "red") if "blue" in text else text.replace("red", "blue"))
    assert computed(network, data, phase=replace(TWO_VIEWS, steps=35), settings={"train.seed": 1}) == 0

    write_squares(data / "train", count=TRAIN // 10, seed=2)
    assert computed(network, data) == 2 * (TRAIN // 10)
    assert len(list(data.parent.glob("root/transform/*/manifest.json"))) == 3


def test_much_work_goes_through_openvino_and_gives_the_same_batches(network, data, monkeypatch):
    in_tensorflow = read_all(feed_of(network, data))
    shutil.rmtree(data.parent / "root/cache/features")
    monkeypatch.setattr(frozen_pass, "LEAST_GIGAFLOPS", 0)
    feed = feed_of(network, data)
    monkeypatch.setattr(network, "features", None)  # whoever traces the backbone from now on fails
    for found, expected in zip(read_all(feed), in_tensorflow, strict=True):
        np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=2**-7, atol=1e-4)
    assert feed.extractor.views == 2 * TRAIN + EVAL


@pytest.mark.heavy
def test_the_key_follows_the_backbone_and_not_the_top(network, data):
    computed(network, data)
    other = build_network(network.spec)
    for mine, theirs in zip(other.variables["backbone"], network.variables["backbone"], strict=True):
        mine.assign(theirs)
    assert computed(other, data) == 0
    other.variables["backbone"][0].assign(2 * other.variables["backbone"][0])
    assert computed(other, data) == 2 * TRAIN + EVAL


@pytest.mark.heavy
def test_views_are_made_as_they_are_needed_and_survive_an_interruption(network, data):
    feed = feed_of(network, data)
    batches = feed.train()
    for _ in range(5):
        next(batches)
    feed.close()
    assert feed.extractor.views == TRAIN  # one epoch
    assert computed(network, data) == TRAIN + EVAL


def test_a_file_gives_back_what_was_written(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {"odd": rng.integers(0, 2**16, (3, 5, 1), np.uint16), "floats": rng.random((2, 7), np.float32)}
    files = FeatureFiles(tmp_path, Progress())
    files.write("key", arrays)
    found = files.read("key")
    assert found.keys() == arrays.keys()
    for name, values in arrays.items():
        np.testing.assert_array_equal(found[name], values, strict=True)


def test_damaged_files_are_named_and_computed_again(network, data):
    intact = read_all(feed_of(network, data))
    zeroed, cut, replaced, source, *_ = cache_files(data)
    content = bytearray(zeroed.read_bytes())
    content[-2000:-1000] = bytes(1000)
    zeroed.write_bytes(content)
    cut.write_bytes(b"")
    shutil.copy(source, replaced)

    notes = Notes()
    feed = feed_of(network, data, progress=notes)
    for before, after in zip(intact, read_all(feed), strict=True):
        np.testing.assert_allclose(after.astype(float), before.astype(float), rtol=0.01, atol=1e-4)
    assert feed.extractor.views == 3
    assert ["are damaged" in line for line in notes.lines] == [True]


@pytest.mark.heavy
def test_two_runs_at_once_share_the_work(network, data):
    feeds = [feed_of(network, data) for _ in range(2)]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(read_all, feeds))
    assert sum(feed.extractor.views for feed in feeds) == 2 * TRAIN + EVAL


@pytest.mark.heavy
def test_past_the_budget_fewer_views_are_kept(network, data):
    notes = Notes()
    many_views = replace(TWO_VIEWS, steps=120)
    feed = feed_of(network, data, phase=many_views, progress=notes, settings={"train.disk_budget_mb": 2})
    read_all(feed)
    assert "keeping 2 of 6 views" in notes.lines[0]
    assert len(cache_files(data)) == 2 * TRAIN + EVAL
    assert sum(file.stat().st_size for file in cache_files(data)) <= 2e6


@pytest.mark.heavy
def test_out_of_time_it_makes_do_with_the_views_that_it_has(network, data):
    feed = feed_of(network, data, deadline=0)
    assert len(list(feed.train())) == TWO_VIEWS.steps
    assert feed.extractor.views == TWO_VIEWS.batch_size


@pytest.mark.heavy
def test_the_boxes_of_a_cached_view_lie_on_its_objects(network, data):
    feed = feed_of(network, data, settings={"augment.mosaic": 0, "augment.shift": 0.15})
    views = [View(image, number) for image in range(6) for number in range(3)]
    cached = feed.train_cache.labels(views) | {"features": feed.train_cache.features(views)}
    batch = augment_views(network, feed.augment, tf.nest.map_structure(tf.constant, cached), [0, 0])
    pixels = tf.cast(batch["features"]["pixels"], tf.float32).numpy()
    boxes = batch["targets"]["boxes"].numpy()[:, 0]
    for image, box in zip(pixels, boxes, strict=True):
        rows, columns = np.nonzero(np.abs(image[..., 0] - image[..., 2]) > 1.5)
        np.testing.assert_allclose(
            2 * np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]), box, atol=3
        )
    assert len({tuple(box) for box in boxes}) == len(views)


def test_each_epoch_has_every_image_and_later_epochs_more_views():
    order = ViewOrder(images=10, views=3, batch_size=5, seed=0)
    epochs = [order.batch(2 * epoch) + order.batch(2 * epoch + 1) for epoch in range(12)]
    assert all(sorted(view.image for view in epoch) == list(range(10)) for epoch in epochs)
    assert [max(view.number for view in epoch) for epoch in epochs] == [0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 2]
    assert len({view for epoch in epochs for view in epoch}) == 30


def test_the_least_recently_used_files_make_room(tmp_path):
    for age, name in enumerate(["newest", "older", "oldest", "needed"]):
        file = Path(tmp_path, f"{name}.features")
        file.write_bytes(bytes(100))
        os.utime(file, (1000 - age, 1000 - age))
    FeatureFiles(tmp_path, Progress()).make_room({"needed", "coming"}, needed=200, room=350)
    assert sorted(file.stem for file in tmp_path.iterdir()) == ["needed", "newest"]
