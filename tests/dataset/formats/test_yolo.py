import pytest
from labelled_data import boxes_of, found, pixel_boxes, put, read, samples, write_yolo

from shardline.core.errors import InputError


@pytest.mark.parametrize(
    "paths",
    [
        "train: ../a/images\nval: ../b/images",
        "train: /content/set/a/images\nval: C:\\set\\b\\images",
        "path: ../set\ntrain: [a]\nval: held.txt\ntest:",
    ],
)
def test_data_yaml_gives_names_and_splits(tmp_path, paths):
    write_yolo(tmp_path / "a", samples(8), names=None)
    write_yolo(tmp_path / "b", samples(4, 8), names=None)
    put(tmp_path / "held.txt", "".join(f"./b/images/img{i}.jpg\n" for i in range(8, 12)))
    config = put(tmp_path / "data.yaml", paths + "\nnames:\n  0: no\n  1: 007\n")
    for data in (tmp_path, config):
        summary = read(data).summary()
        assert summary.splits == {"train": 8, "eval": 4}
        assert summary.classes == ["007", "no"]


def test_the_same_folder_for_train_and_val_is_split(tmp_path):
    write_yolo(tmp_path, samples())
    put(tmp_path / "data.yaml", "train: images\nval: images\nnames: [cat, dog]")
    assert read(tmp_path).split_origin == "80/20 by content hash"


@pytest.mark.parametrize(
    ("yaml", "cause"),
    [("names: [dog, cat]", r"'cat' here, but 'dog' in .*data\.yaml"), ("nc: 3\nnames: [cat, dog]", "nc")],
)
def test_names_that_disagree_are_refused(tmp_path, yaml, cause):
    write_yolo(tmp_path, samples(4))
    put(tmp_path / "data.yaml", yaml)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_outlines_become_boxes_and_bad_rows_skip_their_image(tmp_path):
    write_yolo(tmp_path, samples(6))
    rows = ["0 0.25 0.25 0.5 0.5 0.25 0.75", "0 20 20 10 10", "2 0.5 0.5 0.1 0.1", "0 0.5 0.5"]
    for number, row in enumerate(rows):
        put(tmp_path / f"labels/img{number}.txt", row)
    dataset = read(tmp_path, max_skipped=0.5)
    assert pixel_boxes(dataset) == {"img0": [("cat", 16, 12, 32, 36)]} | boxes_of(samples(2, 4))
    assert len(found(dataset, "unreadable_annotation")) == 3
