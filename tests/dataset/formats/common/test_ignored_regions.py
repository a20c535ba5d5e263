import pytest
from exported_data import write_cvat, write_kitti, write_labelme
from labelled_data import read, samples, write_coco, write_voc, write_yolo

from shardline.models.sizing import box_sizes

FIRST, SECOND, *OTHERS = samples()


def with_regions(name):
    region = (name, 48, 12, 64, 24)
    return [FIRST._replace(boxes=[region, *FIRST.boxes]), SECOND._replace(boxes=[region]), *OTHERS]


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_kitti, "DontCare"),
        (write_labelme, "__ignore__"),
        (write_cvat, "ignored regions"),
        (write_voc, "dontcare"),
        (write_coco, "ignore"),
        (write_yolo, "DontCare"),
    ],
)
def test_a_region_to_ignore_is_kept_and_is_no_class(tmp_path, write, name):
    write(tmp_path, with_regions(name))
    dataset = read(tmp_path)
    assert dataset.labels == {1: "cat", 2: "dog"}
    regions = [box[:4] for example in dataset.examples for box in example.boxes if box.difficult and box.crowd]
    assert regions == [(0.25, 0.75, 0.5, 1)] * 2
    assert [example.scored_class_ids for example in dataset.examples[:2]] == [[1], []]
    assert dataset.summary().boxes == sum(counts.total() for counts in dataset.class_counts().values()) == 11
    assert len(box_sizes(dataset.examples, (64, 64))) == 11


@pytest.mark.parametrize(("new_name", "classes"), [("other", ["cat", "dog", "other"]), (None, ["cat", "dog"])])
def test_the_user_may_make_it_a_class_or_background(tmp_path, new_name, classes):
    write_kitti(tmp_path, with_regions("DontCare"))
    dataset = read(tmp_path, classes={"DontCare": new_name})
    assert list(dataset.labels.values()) == classes
    assert not any(box.ignored for example in dataset.examples for box in example.boxes)
