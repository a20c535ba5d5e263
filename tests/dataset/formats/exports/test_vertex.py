import pytest
from exported_data import bucket_address, json_lines, table, vertex_record, vertex_rows
from labelled_data import boxes_of, found, pixel_boxes, put, read, samples, sides, write_images

from shardline.core.errors import InputError

ITEMS = samples(5)
USES = ["TRAINING", "train", "VALIDATION", "test", ""]
SPLITS = ["train", "train", "eval", "test", "train"]


@pytest.fixture
def data(tmp_path):
    write_images(tmp_path / "downloaded", ITEMS)
    return tmp_path


def test_ml_use_is_followed_in_a_table_and_may_be_left_out(data):
    rows = [vertex_rows(item, use)[0] for item, use in zip(ITEMS, USES, strict=True)]
    put(data / "import.csv", table([*rows[:4], rows[4][1:]]))
    dataset = read(data)
    assert list(sides(dataset).values()) == SPLITS
    assert pixel_boxes(dataset) == boxes_of(ITEMS)
    assert found(dataset, "unassigned") == ["import.csv"]


def test_ml_use_is_followed_in_json_lines(data):
    labels = [{"dataItemResourceLabels": {"aiplatform.googleapis.com/ml_use": use}} for use in USES]
    put(data / "import.jsonl", json_lines(vertex_record(item) | use for item, use in zip(ITEMS, labels, strict=True)))
    assert list(sides(read(data)).values()) == SPLITS


def test_four_corners_give_the_box_around_them_and_a_bare_path_is_unlabelled(data):
    rows = [[bucket_address(item), "cat", 0.5, 0.25, 0.75, 0.5, 0.5, 0.75, 0.25, 0.5] for item in ITEMS[1:]]
    put(data / "import.csv", table([[bucket_address(ITEMS[0])], *rows]))
    dataset = read(data)
    assert pixel_boxes(dataset)["img1"] == [("cat", 16, 12, 48, 36)]
    assert found(dataset, "unlabelled") == ["downloaded/img0.jpg"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["cat", 4, 6, "", "", 30, 40, "", ""], "shares of a side"), (["cat", "dog"], "a classifier learns one")],
)
def test_pixels_and_several_classes_are_refused(data, cells, cause):
    put(data / "import.csv", table([bucket_address(item), *cells] for item in ITEMS))
    with pytest.raises(InputError, match=cause):
        read(data, task="classification" if cells == ["cat", "dog"] else "auto")
