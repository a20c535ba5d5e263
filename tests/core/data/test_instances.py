import json
import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.dataset import Example, read_examples, write_examples
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source


def boxes_with(labels):
    return st.lists(st.builds(Box, *4 * [st.floats(-0.0, 1)], labels, st.booleans(), st.booleans(), st.none()))


@given(boxes_with(st.integers(0, 100_000)) | boxes_with(st.text()))
def test_boxes_come_out_as_they_went_in(boxes):
    """To the type and sign of each number, since keys are hashes of their JSON."""
    instances = pickle.loads(pickle.dumps(Instances.of(boxes))).clipped()
    assert json.dumps(instances.rows()) == json.dumps(boxes)
    assert instances.ignored.tolist() == [box.difficult or box.crowd for box in boxes]
    assert instances.objects.rows() == [box for box in boxes if not (box.difficult and box.crowd)]
    assert instances in {Instances.of(boxes)}
    assert instances != Instances.of([*boxes, *boxes[:1]]) or not boxes
    assert instances.image_classes == ()


def test_a_models_answers_keep_their_types_in_a_pickle():
    answers = Instances(np.array([2, 0], np.int32), scores=np.array([0.75, 0.25], np.float32))
    copy = pickle.loads(pickle.dumps(answers))
    assert copy == answers != answers.relabelled({0: 2, 2: 0})
    assert (copy.classes.dtype, copy.scores.dtype, copy.boxes) == (np.int32, np.float32, None)


def test_examples_are_stored_with_boxes_and_a_label(tmp_path):
    kinds = [Instances.of([Box(0.0, 0.25, 0.5, 1.0, 3, crowd=True)]), Instances.of([]), Instances.of_classes(0)]
    examples = [Example("a.jpg", Source("/a.jpg"), "md5", 4, 6, "eval", instances) for instances in kinds]
    file = tmp_path / "examples.jsonl"
    write_examples(str(file), examples)
    start = '{"name": "a.jpg", "source": ["/a.jpg", "", 0, "", false], "md5": "md5", "height": 4, "width": 6'
    assert file.read_text().splitlines() == [
        f'{start}, "split": "eval", "boxes": {boxes}, "label": {label}, "look": ""}}'
        for boxes, label in [("[[0.0, 0.25, 0.5, 1.0, 3, false, true]]", "null"), ("[]", "null"), ("[]", "0")]
    ]
    assert list(read_examples(str(file))) == examples
