from shardline.core.data.dataset import Dataset, Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.dataset.checks.small_boxes import small_box_findings
from shardline.models.tiling import Tiling


def test_only_classes_that_are_small_at_this_size_are_named():
    boxes = (Box(0, 0, 0.02, 0.02, 1), Box(0, 0, 0.5, 0.5, 2))
    example = Example("a.jpg", Source("a.jpg"), "", 1000, 1000, "train", Instances.of(boxes))
    dataset = Dataset("detection", "voc", {1: "ant", 2: "dog"}, [example], "")
    (finding,) = small_box_findings(dataset, (320, 320))
    assert "'ant'" in finding.message
    assert small_box_findings(dataset, (640, 640)) == []


def test_a_long_thin_box_is_small_unless_tiles_keep_its_pixels():
    example = Example("a.jpg", Source("a.jpg"), "", 1000, 1000, "train", Instances.of([Box(0, 0, 0.02, 0.2, 1)]))
    dataset = Dataset("detection", "voc", {1: "plate"}, [example], "")
    (finding,) = small_box_findings(dataset, (320, 320))
    assert "model.tiles" in finding.message
    assert small_box_findings(dataset, (320, 320), Tiling(side=400, overlap=100)) == []
