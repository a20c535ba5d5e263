"""One image with 2,000 boxes among ordinary ones, and one with none, through both kinds of feed."""

import pytest
from networks import run_stages, spec_of, write_squares

from shardline.core.progress import Progress
from shardline.core.settings.schema import TrainSettings
from shardline.dataset.formats.voc import labelimg_xml
from shardline.models.networks.build import build_network
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import find_hardware
from shardline.training.inputs.feeds import Feeds
from shardline.training.plan import Phase
from shardline.training.targets.detection import PADDING

CROWD = [("red", (y / 72, x / 96, (y + 6) / 72, (x + 6) / 96)) for y in range(40) for x in range(50)]
ONLY_FLIPS = {f"augment.{name}": 0 for name in ("zoom", "shift", "rotation", "mosaic")}
TWO_EPOCHS = Phase("heads", steps=8, batch_size=2, learning_rate=0.01)


@pytest.fixture(scope="module")
def network():
    return build_network(
        spec_of(name="dense-resnet18", size=(64, 64), labels={1: "blue", 2: "red"}), blank_backbone=True
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded") / "data"
    write_squares(folder / "val", count=2, seed=1)
    labels = sorted(write_squares(folder / "train", count=8).glob("*.xml"))
    for file, boxes in zip(labels, (CROWD, []), strict=False):
        file.write_bytes(labelimg_xml(f"{file.stem}.jpg", (72, 96), boxes))
    return folder


def feeds_of(network, data, settings):
    request, done = run_stages(data, data.parent / "root", settings, until="transform")
    hardware = find_hardware(request.settings.train, None)
    return Feeds(network, hardware, done["transform"], request.root, request.settings, Progress())


@pytest.mark.parametrize("disk_budget_mb", [pytest.param(0, marks=pytest.mark.heavy), 100], ids=["images", "features"])
def test_every_box_reaches_the_step_in_one_shape(network, data, disk_budget_mb):
    feeds = feeds_of(network, data, ONLY_FLIPS | {"train.disk_budget_mb": disk_budget_mb})
    execution = plan_execution(find_hardware(TrainSettings(), None), TWO_EPOCHS, network.spec)
    batches = feeds.for_phase(TWO_EPOCHS, execution, seed=0).train()
    counts = []
    for _ in range(TWO_EPOCHS.steps):
        batch = next(batches)
        assert ("features" in batch) == bool(disk_budget_mb)
        assert batch["targets"]["boxes"].shape == (2, 2000, 4)
        counts += (batch["targets"]["classes"].numpy() != PADDING).sum(axis=1).tolist()
    assert sorted(counts) == [0, 0, *[1] * 12, 2000, 2000]


def test_until_then_a_batch_is_as_wide_as_its_own_images_need(network, data):
    batches = feeds_of(network, data, {}).train.shuffled(batch_size=2, seed=0).take(4)
    assert sorted(batch["targets"]["classes"].shape[1] for batch in batches) == [1, 1, 1, 2000]
