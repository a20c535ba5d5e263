import pytest

from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.settings.loading import load_settings
from shardline.dataset.reading import read_dataset
from shardline.models.sizing import choose_image_size
from shardline.models.tile_choice import choose_input


def with_boxes(image_side, *box_sizes, task="detection"):
    """Each box size is a class of its own."""
    boxes = tuple(
        Box(0, 0, height / image_side, width / image_side, label) for label, (height, width) in enumerate(box_sizes, 1)
    )
    examples = [
        Example(str(number), Source(""), "", image_side, image_side, "train", Instances.of(boxes))
        for number in range(12)
    ]
    return Dataset(task, "voc", {box.label: str(box.label) for box in boxes}, examples, "")


def chosen(dataset, preset="fast", **model):
    return choose_input(dataset, load_settings(None, {"preset": preset, "model": model}))


@pytest.mark.parametrize("preset", ["fast", "accurate"])
@pytest.mark.parametrize(
    ("image_side", "box", "tiled"),
    [(3000, (30, 30), True), (3000, (30, 300), True), (3000, (200, 200), False), (640, (6, 6), False)],
    ids=["small", "thin", "large enough", "no detail to gain"],
)
def test_auto_needs_small_boxes_and_large_images(image_side, box, tiled, preset):
    _, tiling = chosen(with_boxes(image_side, box), preset)
    assert (tiling is not None) == tiled


def test_a_tile_is_shrunk_only_as_far_as_its_boxes_allow():
    size, tiling = chosen(with_boxes(4000, (10, 10)))
    assert tiling.scale(size) == 1
    size, tiling = chosen(with_boxes(4000, (80, 80)))
    assert 80 * tiling.scale(size) == pytest.approx(40, abs=2)


def test_the_overlap_and_the_whole_image_follow_from_the_large_boxes():
    _, tiling = chosen(with_boxes(3000, (20, 20), (60, 130)))
    assert 130 <= tiling.overlap < 150
    assert not tiling.whole_image
    _, tiling = chosen(with_boxes(3000, (20, 20), (900, 900)))
    assert tiling.overlap < tiling.side / 2
    assert tiling.whole_image


@pytest.mark.parametrize("model", [{"tiles": "off"}, {"tiles": "False"}, {"tiles": False}, {"image_size": 320}])
def test_off_or_a_given_image_size_keeps_images_whole(model):
    dataset = with_boxes(3000, (30, 30))
    assert chosen(dataset, **model) == (choose_image_size(dataset, load_settings(None, {"model": model})), None)


def test_a_given_side_is_used_for_detection_only():
    size, tiling = chosen(with_boxes(640, (100, 100)), tiles="300", image_size=128)
    assert (size, tiling.side) == ((128, 128), 300)
    classified = with_boxes(3000, task="classification")
    assert chosen(classified)[1] is None
    with pytest.raises(InputError, match=r"model\.tiles: tiles are for detection"):
        chosen(classified, tiles=300)


@pytest.mark.parametrize("value", ["on", True, "4", "-640", "640x480", 0.5])
def test_other_values_are_refused(value):
    with pytest.raises(InputError, match=r"model\.tiles: .* should be auto, off, or a side"):
        load_settings(None, {"model.tiles": value})


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["bccd", "raccoon", "aquarium", "chess_coco", "cones_yolo"])
def test_ordinary_public_sets_stay_whole(real_data, name):
    dataset = read_dataset(str(real_data / name), load_settings(None, {}).data, progress=Progress())
    assert [chosen(dataset, preset)[1] for preset in ("fast", "accurate")] == [None, None]
