import pytest
from labelled_data import found, put, read, samples, write_images, write_voc


@pytest.mark.parametrize(
    ("folders", "classes", "splits", "left_out"),
    [
        ("cat dog", "cat dog", None, 0),
        ("wrap/wrap/cat wrap/wrap/dog wrap", "cat dog", None, 3),
        ("bus test train", "bus test train", None, 0),
        ("train/cat train/dog test", "cat dog", None, 3),
        ("train/cat train/dog test/unknown", "cat dog", None, 3),
        ("cat/video1 cat/video2 dog/video3", "cat dog", None, 0),
        ("train/bus train/train val/Bus val/train", "bus train", {"train": 6, "eval": 6}, 0),
        ("cat/train cat/test dog/train dog/test", "cat dog", {"train": 6, "eval": 6}, 0),
        ("x_train/x_train/a x_train/x_train/b x_test/x_test/a x_pred/x_pred", "a b", {"train": 6, "eval": 3}, 3),
    ],
)
def test_layouts(tmp_path, folders, classes, splits, left_out):
    for position, folder in enumerate(folders.split()):
        write_images(tmp_path / folder, samples(3, 3 * position))
    dataset = read(tmp_path)
    assert dataset.labels == dict(enumerate(classes.split()))
    if splits:
        assert dataset.summary().splits == splits
    else:
        assert dataset.split_origin == "80/20 by content hash"
    assert len(found(dataset, "unlabelled") + found(dataset, "in_no_split")) == left_out


def test_lists_split_class_folders_and_unread_images_are_reported(tmp_path):
    write_images(tmp_path / "images/cat", samples(3))
    write_images(tmp_path / "images/dog", samples(3, 3))
    put(tmp_path / "images/dog/phone.DNG", b"")
    put(tmp_path / "meta/test.txt", "cat/img0\ndog/img3\n")
    dataset = read(tmp_path)
    assert dataset.summary().splits == {"train": 4, "eval": 2}
    assert found(dataset, "unsupported_image") == ["images/dog/phone.DNG"]


def test_boxes_come_before_class_folders_unless_the_task_is_set(tmp_path):
    write_voc(tmp_path / "day", samples(3))
    write_voc(tmp_path / "night", samples(3, 3))
    assert read(tmp_path).task == "detection"
    assert read(tmp_path, task="classification").labels == {0: "day", 1: "night"}
