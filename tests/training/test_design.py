import pytest

from shardline.models.card import ModelCard
from shardline.models.statistics import Statistics
from shardline.models.weights.source import Weights
from shardline.store.manifests import Records
from shardline.training.design import design_network


def design(weights, sides=(48, 200), shapes=(0.9, 1, 1.1), most_boxes=1):
    statistics = Statistics(most_boxes=most_boxes, box_sides=sides, box_shapes=shapes)
    records = Records(
        task="detection", labels={1: "a"}, image_size=(64, 96), statistics=statistics, splits={}, resized=0, findings=[]
    )
    return design_network(records, weights)


@pytest.mark.parametrize(("most_boxes", "room"), [(1, 100), (60, 180), (150, 300), (1000, 1500)])
def test_a_detector_has_room_for_more_objects_than_it_has_seen(most_boxes, room):
    assert design(Weights("none", "two-stage-resnet18", "", ""), most_boxes=most_boxes).max_detections == room


@pytest.mark.parametrize(
    ("name", "boxes", "kept"),
    [
        ("resnet18", {"sides": (39, 220), "shapes": (0.8, 1.1, 1.3)}, True),
        ("resnet18", {"sides": (12, 200)}, False),
        ("resnet18", {"sides": (48, 440)}, False),
        ("resnet18", {"shapes": (3, 4, 5)}, False),
        ("dense-resnet18", {"sides": (39, 220)}, True),
        ("dense-resnet18", {"sides": (12, 200)}, False),
    ],
)
def test_a_warm_start_keeps_anchors_and_levels_only_while_they_cover_the_boxes(tmp_path, name, boxes, kept):
    cold = Weights("none", name, "", "")
    earlier = design(cold)
    fresh = design(cold, **boxes)
    assert fresh != earlier
    ModelCard(spec=earlier, settings={}).attach(str(tmp_path))
    warm = design(Weights("shardline", name, str(tmp_path), ""), **boxes)
    assert warm == (earlier if kept else fresh)
