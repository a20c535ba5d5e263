import pytest
from labelled_data import Sample, found, put, read, samples, write_voc

from shardline.core.errors import InputError

GAPS = "item { id: 3 name: 'dog' } item { id: 17 name: 'Cat' } item { id: 20 name: 'fox' }"


@pytest.fixture
def data(tmp_path):
    write_voc(tmp_path / "data", samples(4))
    return tmp_path / "data"


def test_a_label_map_in_the_data_keeps_its_ids_and_outranks_earlier_ones(data):
    put(data / "annotations/label_map.pbtxt", GAPS)
    dataset = read(data, known_labels={1: "cat", 2: "dog"})
    assert dataset.labels == {3: "dog", 17: "Cat", 20: "fox"}
    assert [example.class_ids for example in dataset.examples[:2]] == [[17], [3]]


def test_known_classes_keep_their_ids_and_new_ones_follow(data):
    assert read(data, known_labels={2: "dog", 5: "fox"}).labels == {2: "dog", 6: "cat"}


def test_display_names_name_the_classes_and_the_background_is_none(data):
    items = (
        "item { id: 0 name: 'background' } item { id: 1 name: '/m/01' display_name: 'cat' } item { id: 2 name: 'dog' }"
    )
    assert read(data, label_map=str(put(data.parent / "map.pbtxt", items))).labels == {1: "cat", 2: "dog"}


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        (["item { id: 1 name: 'cat' }"], r"no 'dog', as used in img1\.xml"),
        (["item { id: 0 name: 'cat' } item { id: 1 name: 'dog' }"], "id 0"),
        ([GAPS, GAPS.replace("17", "18")], "disagrees"),
    ],
)
def test_label_maps_that_do_not_fit_are_refused(data, maps, message):
    for number, text in enumerate(maps):
        put(data / f"{number}.pbtxt", text)
    with pytest.raises(InputError, match=message):
        read(data)


def test_labels_that_differ_in_punctuation_stay_apart_with_a_warning(data):
    write_voc(data, [Sample("extra", 9, [("dog.", 1, 1, 9, 9), ("ｄｏｇ", 2, 2, 9, 9)])])
    dataset = read(data)
    assert list(dataset.labels.values()) == ["cat", "dog", "dog."]
    assert found(dataset, "similar_classes") == [""]


def test_single_letters_keep_their_case_and_control_characters_become_text(tmp_path):
    write_voc(tmp_path, [Sample(f"{i}", i, [(label, 1, 1, 9, 9)]) for i, label in enumerate(["a", "A", "x\x9b2J"])])
    assert list(read(tmp_path).labels.values()) == ["A", "a", r"x\x9b2J"]
