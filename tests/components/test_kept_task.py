"""A name keeps its task where the data would allow another."""

import pytest
from networks import run_stages
from shape_data import write_outlined_shapes, write_tagged_shapes

from shardline.core.errors import InputError


def task_of(home, settings, root="root"):
    return run_stages(home / "data", home / root, settings, "example_gen")[1]["example_gen"].summary.task


def test_masks_need_asking_for_only_once(tmp_path):
    write_outlined_shapes(tmp_path / "data", count=14)
    assert task_of(tmp_path, {"data.task": "segmentation"}) == task_of(tmp_path, {}) == "segmentation"
    assert task_of(tmp_path, {}, "other") == "detection"
    with pytest.raises(InputError, match=r"stands for detection.*--name"):
        task_of(tmp_path, {"data.task": "segmentation"}, "other")


def test_multilabel_data_stays_so_when_no_image_has_several_any_more(tmp_path):
    table = write_tagged_shapes(tmp_path / "data", count=24) / "_classes.csv"
    assert task_of(tmp_path, {}) == "multilabel"
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header, *(row for row in rows if row.count(", 1") == 1)]))
    assert (task_of(tmp_path, {}), task_of(tmp_path, {}, "other")) == ("multilabel", "classification")
