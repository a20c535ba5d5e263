import json
import shutil
from collections import Counter

import pytest
from data_cli import shardline
from exported_data import messages, write_label_table, write_labelme
from labelled_data import Sample, found, put, read, records_in, samples, write_coco, write_images, write_voc, write_yolo

from shardline.components.base.parameters import require_reachable, settings_parameter
from shardline.core.data import spool
from shardline.core.errors import InputError
from shardline.core.settings.loading import load_settings, settings_from_text
from shardline.pipelines.request import make_request
from shardline.store.keys import data_fingerprint

BIRDS = [Sample(f"img{i}", 40 + i, [("Cat" if i < 2 else "bird", 1, 2, 30, 20)]) for i in range(10)]


def read_all(first, *more, **settings):
    return read(first, more=list(map(str, more)), **settings)


def splits_by_data(dataset):
    return Counter((example.name.partition("/")[0], example.split) for example in dataset.examples)


@pytest.fixture
def pets(tmp_path):
    write_coco(tmp_path / "pets/train", samples(6))
    write_coco(tmp_path / "pets/test", samples(4, 6))
    return tmp_path / "pets"


@pytest.fixture
def birds(tmp_path):
    write_yolo(tmp_path / "birds", BIRDS)
    return tmp_path / "birds"


def test_classes_are_joined_by_name_and_each_data_keeps_its_split(pets, birds):
    dataset = read_all(pets, birds)
    assert (dataset.format, dataset.labels) == ("yolo+coco", {1: "bird", 2: "cat", 3: "dog"})
    labels = {example.name: dataset.labels[example.boxes[0].label] for example in dataset.examples}
    assert [labels[name] for name in ("pets/train/img1.jpg", "birds/images/img1.jpg")] == ["dog", "cat"]
    assert list(labels) == sorted(labels)
    assert found(dataset, "label_spelling") == ["birds"]
    expected = {("pets", "train"): 6, ("pets", "eval"): 4, ("birds", "train"): 8, ("birds", "eval"): 2}
    assert splits_by_data(dataset) == expected
    assert dataset.split_origin.startswith("birds: 80/20 by content hash; pets: ")
    assert data_fingerprint(read_all(birds, pets)) == data_fingerprint(dataset)


def test_data_of_one_name_are_kept_apart_and_copies_stay_on_one_side(tmp_path):
    write_voc(tmp_path / "monday/data", samples(10))
    write_labelme(tmp_path / "tuesday/data", samples(10))
    dataset = read_all(tmp_path / "monday/data", tmp_path / "tuesday/data")
    assert {name for name, _ in splits_by_data(dataset)} == {"monday-data", "tuesday-data"}
    assert len(found(dataset, "duplicate")) == 10
    assert found(dataset, "leak") == []


def test_a_copy_follows_a_split_that_is_given_and_is_a_leak_between_two(pets, tmp_path):
    write_voc(tmp_path / "again", samples(10))
    dataset = read_all(pets, tmp_path / "again")
    assert [example.name for example in dataset.split("eval")][:4] == [f"again/img{i}.jpg" for i in range(6, 10)]
    assert dataset.leaked == {}

    write_voc(tmp_path / "other/train", samples(2, 20))
    write_voc(tmp_path / "other/val", samples(1))
    dataset = read_all(pets, tmp_path / "other")
    assert found(dataset, "leak") == ["other/val/img0.jpg"]
    assert "the same file as pets/train/img0.jpg" in messages(dataset, "leak")[0]


def test_data_that_are_named_after_splits_are_those_splits(pets):
    dataset = read_all(pets / "train", pets / "test")
    assert splits_by_data(dataset) == {("train", "train"): 6, ("test", "eval"): 4}


def test_two_annotation_files_may_share_their_images(tmp_path):
    for name, items in (("anna", samples(5)), ("ben", samples(5, 5))):
        write_coco(tmp_path, items)
        (tmp_path / "annotations.json").rename(tmp_path / f"{name}.json")
    dataset = read_all(tmp_path / "anna.json", tmp_path / "ben.json")
    assert (len(dataset.examples), found(dataset, "unlabelled")) == (10, [])


def test_a_changed_class_need_be_in_only_one_of_them(pets, birds):
    assert read_all(pets, birds, classes={"bird": "other", "dog": "other"}).labels == {1: "cat", 2: "other"}
    with pytest.raises(InputError, match=r"no class 'fish'\. Its classes are 'Cat', 'bird', 'cat', 'dog'"):
        read_all(pets, birds, classes={"fish": None})


def test_ids_come_from_the_settings_or_earlier_runs_and_not_from_one_data(pets, birds, tmp_path):
    put(pets / "label_map.pbtxt", "item { id: 1 name: 'dog' } item { id: 2 name: 'cat' }")
    assert read_all(pets, birds, known_labels={5: "dog"}).labels == {5: "dog", 6: "bird", 7: "cat"}
    items = "item { id: 3 name: 'bird' } item { id: 4 name: 'dog' } item { id: 9 name: 'cat' }"
    label_map = str(put(tmp_path / "all.pbtxt", items))
    assert read_all(pets, birds, label_map=label_map).labels == {3: "bird", 4: "dog", 9: "cat"}


def test_a_class_may_be_missing_from_one_classifiers_data(tmp_path):
    write_images(tmp_path / "folders/cat", samples(3))
    write_images(tmp_path / "folders/dog", samples(3, 3))
    write_label_table(tmp_path / "table", BIRDS[2:])
    assert read_all(tmp_path / "folders", tmp_path / "table").labels == {0: "bird", 1: "cat", 2: "dog"}


def test_a_lone_folder_adds_to_a_class_but_is_not_taken_for_a_new_one(tmp_path):
    write_label_table(tmp_path / "table", samples(6))
    write_images(tmp_path / "more/Cat", samples(2, 10))
    write_images(tmp_path / "other/monday", samples(2, 20))
    assert len(read_all(tmp_path / "table", tmp_path / "more").examples) == 8
    with pytest.raises(InputError, match="only class would be the folder 'monday'"):
        read_all(tmp_path / "table", tmp_path / "other")
    assert "monday" in read_all(tmp_path / "table", tmp_path / "other", task="classification").labels.values()


def test_what_cannot_be_joined_is_refused(pets, tmp_path):
    write_label_table(tmp_path / "table", BIRDS)
    for other, cause in ((tmp_path / "table", "classification data, but"), (pets, "twice"), (pets / "test", "inside")):
        with pytest.raises(InputError, match=cause):
            read_all(pets, other)


def test_the_commands_take_several(pets, birds, tmp_path):
    assert json.loads(shardline("check", pets, birds, "--json"))["images"] == 20
    shardline("records", pets, birds, "--out", tmp_path / "out")
    assert len(records_in(tmp_path.glob("out/Split-*/*"))) == 20
    with pytest.raises(InputError, match="part of the data folder"):
        shardline("records", pets, birds, "--out", birds / "images")


def test_a_run_carries_them_to_every_stage_and_checks_each(pets, birds, tmp_path):
    request = make_request([pets, birds], tmp_path / "root", None, load_settings())
    assert (request.data, request.name) == (str(pets), "pets")
    assert settings_from_text(settings_parameter(request.settings), "").data.more == (str(birds),)
    with pytest.raises(InputError, match="pods cannot reach"):
        require_reachable("gs://bucket/pets", "gs://bucket/root", request.settings)
    with pytest.raises(InputError, match="root is the data folder"):
        make_request([pets, birds], birds, None, load_settings())
    shutil.rmtree(birds)
    with pytest.raises(InputError, match="birds: there is no such folder"):
        make_request([pets, birds], tmp_path / "root", None, load_settings())


def test_two_public_sets(real_data):
    dataset = read_all(real_data / "chess_coco", real_data / "cones_yolo")
    alone = [example for name in ("chess_coco", "cones_yolo") for example in read(real_data / name).examples]
    assert len(dataset.examples) == 184
    assert [len(example.boxes) for example in dataset.examples] == [len(example.boxes) for example in alone]


def test_examples_that_are_too_many_for_memory_keep_their_own_images(pets, birds, monkeypatch):
    write_coco(pets / "extra", samples(2, 20))
    in_memory = read_all(pets, birds)
    assert len(found(in_memory, "in_no_split")) == 2
    monkeypatch.setattr(spool, "MOST_IN_A_LIST", 3)
    examples = list(read_all(pets, birds).examples)
    assert examples == in_memory.examples
    assert [example.source.location for example in examples] == [str(pets.parent / each.name) for each in examples]
