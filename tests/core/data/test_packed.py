import json
import pickle

from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.dataset import Box
from shardline.core.data.packed import packed
from shardline.core.data.spool import Spool

CORNER = st.floats(0, 1) | st.integers(0, 1)


@given(st.lists(st.builds(Box, CORNER, CORNER, CORNER, CORNER, st.integers(), st.booleans(), st.booleans())))
def test_boxes_come_out_as_they_went_in(boxes):
    """To the type of each number, since keys are hashes of their JSON."""
    stored = pickle.loads(pickle.dumps(packed(Box, boxes)))
    assert json.dumps(list(stored)) == json.dumps(boxes)
    assert [stored[index].ignored for index in range(len(stored))] == [box.ignored for box in boxes]
    assert stored == tuple(boxes) and hash(stored) == hash(tuple(boxes))
    assert stored != (*boxes, Box(0, 0, 1, 1, 1))


def test_a_copy_of_spooled_boxes_holds_only_its_own():
    spool = Spool()
    images = [packed(Box, [Box(0, 0, 1, 1, label)], spool) for label in range(100)]
    assert images[7] == [Box(0, 0, 1, 1, 7)]
    assert pickle.dumps(images[7]) == pickle.dumps(packed(Box, images[7]))
