from shardline.core.data.dataset import Box, Dataset, Example
from shardline.core.data.sources import Source
from shardline.dataset.checks.small_boxes import small_box_findings


def test_only_classes_that_are_small_at_this_size_are_named():
    boxes = (Box(0, 0, 0.02, 0.02, 1), Box(0, 0, 0.5, 0.5, 2))
    example = Example("a.jpg", Source("a.jpg"), "", 1000, 1000, "train", boxes)
    dataset = Dataset("detection", "voc", {1: "ant", 2: "dog"}, [example], "")
    (finding,) = small_box_findings(dataset, (320, 320))
    assert "'ant'" in finding.message
    assert small_box_findings(dataset, (640, 640)) == []
