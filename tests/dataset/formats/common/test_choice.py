import pytest
from labelled_data import WRITERS, found, put, read, samples, write_images, write_records

from shardline.core.errors import InputError


def test_the_first_of_several_formats_is_used_and_named(tmp_path):
    WRITERS["csv"](tmp_path, samples())
    WRITERS["coco"](tmp_path, samples())
    dataset = read(tmp_path)
    assert dataset.format == "coco"
    assert found(dataset, "several_formats") == [""]
    assert read(tmp_path, format="csv").format == read(tmp_path / "labels.csv").format == "csv"


@pytest.fixture
def class_folders(tmp_path):
    write_images(tmp_path / "cat", samples(3))
    write_images(tmp_path / "dog", samples(3, 3))
    return tmp_path


def test_class_folders_beside_records_are_named_as_another_format(class_folders):
    write_records(class_folders, samples(4))
    dataset = read(class_folders)
    assert dataset.format == "tfrecord"
    assert found(dataset, "several_formats") == [""]


def test_unread_label_files_are_reported_unless_the_settings_ask_for_classes(class_folders):
    put(class_folders / "export.json", "[]")
    assert found(read(class_folders), "unread_labels") == ["export.json"]
    assert found(read(class_folders, task="classification"), "unread_labels") == []


@pytest.mark.parametrize(("format", "task"), [("voc", "classification"), ("folders", "detection")])
def test_a_format_that_cannot_hold_the_task_is_refused(class_folders, format, task):
    with pytest.raises(InputError, match=f"{format} does not go with data.task={task}"):
        read(class_folders, format=format, task=task)
