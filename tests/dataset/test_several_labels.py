import json
from collections import Counter

import pytest
from data_cli import shardline
from exported_data import messages, table
from labelled_data import encoded, found, put, read, record_bytes, sample_image, samples, write_images
from masked_data import TAG_EXPORTERS, labels_by_image, tags_of
from shape_data import write_tagged_shapes

from shardline.core.data.tfrecord import bytes_feature, int_feature
from shardline.core.errors import InputError

ITEMS = samples(20)
LABELS = {item.stem: tags_of(item) for item in ITEMS}


def write_cells(folder, cells):
    """The cells are repeated until every image has one."""
    write_images(folder, ITEMS)
    rows = [[f"{item.stem}.jpg", cells[item.seed % len(cells)]] for item in ITEMS]
    put(folder / "labels.csv", table([["image", "labels"], *rows]))
    return folder


@pytest.mark.parametrize("name", TAG_EXPORTERS)
def test_each_layout_is_multilabel_by_itself(tmp_path, name):
    TAG_EXPORTERS[name](tmp_path, ITEMS)
    dataset = read(tmp_path)
    assert dataset.task == "multilabel"
    assert labels_by_image(dataset) == LABELS


@pytest.mark.parametrize("name", ["roboflow", "rows", "cvat"])
def test_a_classifier_is_refused_with_the_setting_that_fits(tmp_path, name):
    TAG_EXPORTERS[name](tmp_path, ITEMS)
    with pytest.raises(InputError, match=r"data\.task=multilabel"):
        read(tmp_path, task="classification")


def test_lists_of_zeros_and_ones_are_flags_of_numbered_classes(tmp_path):
    labels = labels_by_image(read(write_cells(tmp_path, ["[1, 0, 1]", "[0, 1, 0]", "[0, 0, 0]", "[1.0, 1.0, 0.0]"])))
    assert [labels[f"img{number}"] for number in range(4)] == [["0", "2"], ["1"], [], ["0", "1"]]


def test_records_without_the_key_are_unlabelled_and_those_with_an_empty_list_are_not(tmp_path):
    records = [{"image/encoded": bytes_feature([encoded(sample_image(seed))])} for seed in range(12)]
    for record, classes in zip(records, [[0, 1], [0], [1], [0, 1], []] * 2, strict=False):
        record["image/class/label"] = int_feature(classes)
    dataset = read(put(tmp_path / "all.record", record_bytes(records)))
    assert (dataset.task, len(dataset.examples), len(found(dataset, "unlabelled"))) == ("multilabel", 10, 2)


def test_slips_leave_it_a_classifiers_unless_the_task_is_asked_for_or_usual(tmp_path):
    write_cells(tmp_path, ["cat", "dog"] * 9 + ["cat dog"] * 2)
    assert len(found(read(tmp_path), "several_classes")) == 2
    for choice in ("task", "usual_task"):
        assert labels_by_image(read(tmp_path, **{choice: "multilabel"}))["img19"] == ["cat", "dog"]
    write_cells(tmp_path, ["cat", "dog", "cat dog"])
    assert read(tmp_path, usual_task="detection").task == "multilabel"
    assert read(tmp_path, usual_task="classification", max_skipped=0.5).task == "classification"


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["clear", "road", "clear road", "haze road"], ["clear", "haze", "road"]),
        (["cat;dog", "cat, dog", "cat|polar bear", "dog"], ["cat", "dog", "polar bear"]),
        (["nuts, salted|tea", "tea|milk", "nuts, salted"], ["milk", "nuts, salted", "tea"]),
        (['["hot dog", "a|b"]', '["hot", "dog"]', '["a", "b"]'], ["a", "a|b", "b", "dog", "hot", "hot dog"]),
        (["polar bear", "brown bear", "cat"], ["brown bear", "cat", "polar bear"]),
        (["cat,dog", "hen,fox"], ["cat", "dog", "fox", "hen"]),
    ],
)
def test_where_cells_are_divided(tmp_path, cells, classes):
    assert list(read(write_cells(tmp_path, cells), task="multilabel").labels.values()) == classes


def test_a_name_that_may_be_a_list_stays_whole_with_a_warning(tmp_path):
    dataset = read(write_cells(tmp_path, ["apple", "apple, red", "pear"]))
    assert (dataset.task, len(dataset.labels)) == ("classification", 3)
    assert "'apple, red' is read as one class" in messages(dataset, "either_task")[0]


def test_flags_beside_a_column_of_names_are_labels_only_if_asked(tmp_path):
    write_images(tmp_path, ITEMS)
    rows = [[f"{item.stem}.jpg", "Oslo", item.seed % 2, int(item.seed % 3 == 0)] for item in ITEMS]
    put(tmp_path / "labels.csv", table([["image", "place", "cat", "dog"], *rows]))
    with pytest.raises(InputError, match=r"data\.task=multilabel"):
        read(tmp_path)
    assert labels_by_image(read(tmp_path, task="multilabel"))["img3"] == ["cat", "dog"]


def test_a_table_with_a_row_for_each_label_has_whole_names(tmp_path):
    write_images(tmp_path, ITEMS)
    names = ["red apple", "green apple", "red pepper", "green pepper", "red", "apple"]
    rows = [[f"{item.stem}.jpg", names[(item.seed + step) % 6]] for item in ITEMS for step in (0, 1)]
    put(tmp_path / "labels.csv", table([["image", "label"], *rows]))
    assert list(read(tmp_path).labels.values()) == sorted(names)


def test_mostly_blank_cells_are_not_labelled_yet(tmp_path):
    dataset = read(write_cells(tmp_path, ["cat;dog", "cat", "", "", ""]), task="multilabel")
    assert len(found(dataset, "unlabelled")) == 12
    assert "[] marks an image that has no label" in messages(dataset, "background")[0]


def test_merged_classes_count_once_and_an_image_stays_without_its_last(tmp_path):
    TAG_EXPORTERS["roboflow"](tmp_path, ITEMS)
    assert labels_by_image(read(tmp_path, classes={"dog": "cat"}))["img0"] == ["cat"]
    assert labels_by_image(read(tmp_path, classes={"dog": None}))["img1"] == []


def test_the_same_file_in_two_class_folders_has_both_classes(tmp_path):
    write_images(tmp_path / "cat", ITEMS[:12])
    write_images(tmp_path / "dog", ITEMS[8:])
    assert read(tmp_path).task == "classification"
    dataset = read(tmp_path, task="multilabel")
    assert Counter(map(tuple, labels_by_image(dataset).values())) == {("cat",): 8, ("cat", "dog"): 4, ("dog",): 8}
    assert not found(dataset, "duplicate")


def test_class_folders_join_a_table_only_if_asked(tmp_path):
    TAG_EXPORTERS["roboflow"](tmp_path / "a", ITEMS)
    write_images(tmp_path / "b/ant", samples(4, 30))
    write_images(tmp_path / "b/dog", samples(4, 40))
    with pytest.raises(InputError, match=r"choose it with data\.task"):
        read(tmp_path / "a", more=[str(tmp_path / "b")])
    joined = labels_by_image(read(tmp_path / "a", more=[str(tmp_path / "b")], task="multilabel"))
    assert [joined[stem] for stem in ("img0", "img3", "img30")] == [["cat", "dog"], [], ["ant"]]


def test_the_split_balances_every_label_and_the_images_without_any(tmp_path):
    dataset = read(write_tagged_shapes(tmp_path, count=80))
    assert dataset.class_counts()["eval"] == {0: 8, 1: 8, 2: 8}
    assert sum(not example.class_ids for example in dataset.split("eval")) == 2
    assert "several labels: 40, with one: 30, with none: 10" in shardline("check", tmp_path)


@pytest.mark.parametrize("command", [["convert", "--to", "csv"], ["records"]])
def test_what_is_written_reads_back_the_same(tmp_path, command):
    names = ["a, b", 'say "hi"|猫', "=1+1", "hot dog", "hot", "dog", "007"]
    cells = [json.dumps(own) for own in (names, [], *([name] for name in names))]
    before = read(write_cells(tmp_path / "data", cells), task="multilabel")
    shardline(command[0], tmp_path / "data", *command[1:], "--out", tmp_path / "out", "--set", "data.task=multilabel")
    after = read(tmp_path / "out")
    assert (after.task, after.labels) == ("multilabel", before.labels)
    assert labels_by_image(after) == labels_by_image(before)
    assert after.class_counts() == before.class_counts()
