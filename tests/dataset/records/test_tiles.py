import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.core.errors import InputError
from shardline.dataset.records.tiles import cut_tiles
from shardline.models.tiling import Tiling

TILING = Tiling(side=100, overlap=20)


def image(height, width, *corners, split="eval"):
    boxes = tuple(
        Box(top / height, left / width, bottom / height, right / width, 1) for top, left, bottom, right in corners
    )
    return Example("a.jpg", Source("a.jpg"), "0" * 32, height, width, split, Instances.of(boxes))


@given(st.integers(20, 700), st.integers(20, 700), st.floats(0, 1), st.floats(0, 1))
def test_a_box_no_longer_than_the_overlap_lies_whole_in_some_tile(height, width, down, across):
    top = down * (height - 20)
    left = across * (width - 20)
    tiles = cut_tiles([image(height, width, (top, left, top + 20, left + 20))], TILING)
    areas = [
        (box.ymax - box.ymin) * (box.xmax - box.xmin) * tile.window.height * tile.window.width
        for tile in tiles
        for box in tile.example.boxes
    ]
    assert max(areas) == pytest.approx(400)


def test_a_cut_box_is_clipped_where_most_of_it_shows_and_ignored_elsewhere():
    tiles = cut_tiles([image(100, 180, (10, 40, 30, 110))], TILING)
    boxes = {tile.window.left: tile.example.boxes[0] for tile in tiles}
    assert boxes[0][:4] == pytest.approx((0.1, 0.4, 0.3, 1.0))
    assert boxes[80][:4] == pytest.approx((0.1, 0.0, 0.3, 0.3))
    assert (boxes[0].ignored, boxes[80].ignored) == (False, True)


@pytest.mark.parametrize(("split", "count"), [("train", 4 + 1), ("eval", 36)])
def test_only_training_leaves_out_empty_tiles(split, count):
    tiles = cut_tiles([image(500, 500, (85, 85, 95, 95), split=split)], TILING)
    assert len(tiles) == count
    assert sum(bool(tile.example.boxes) for tile in tiles) == 4


def test_the_whole_image_teaches_only_large_objects():
    tiling = Tiling(side=100, overlap=20, whole_image=True)
    tiles = cut_tiles([image(500, 500, (0, 0, 10, 10), (100, 100, 400, 400))], tiling)
    [whole] = [tile.example for tile in tiles if tile.window.height == 500]
    assert [box.ignored for box in whole.boxes] == [True, False]


def test_an_image_that_the_model_could_not_be_scored_on_is_refused():
    with pytest.raises(InputError, match=r"a\.jpg: .* 15,625 tiles .* model\.tiles"):
        cut_tiles([image(10_000, 10_000)], TILING)
