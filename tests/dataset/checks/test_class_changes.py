import pytest
from labelled_data import WRITERS, Sample, found, pixel_boxes, put, read, samples, write_images, write_voc

from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.core.settings.loading import load_settings, parse_assignments
from shardline.models.card import ModelCard
from shardline.models.spec import NetworkSpec
from shardline.tools.model.evaluate import read_for_model

PETS = [*samples(8), Sample("birds", 20, [("bird", 1, 2, 30, 20)]), Sample("kitten", 21, [("Kitten", 1, 2, 9, 9)])]


def label_map(*names):
    return "".join(f"item {{ id: {class_id} name: '{name}' }}\n" for class_id, name in enumerate(names, 1))


def labels_by_image(dataset):
    return {stem: [box[0] for box in boxes] for stem, boxes in pixel_boxes(dataset).items()}


@pytest.mark.parametrize("format", WRITERS)
def test_classes_are_renamed_merged_and_dropped(tmp_path, format):
    WRITERS[format](tmp_path, PETS)
    dataset = read(tmp_path, classes={"kitten": "cat", "dog": "hound", "bird": None})
    labels = labels_by_image(dataset)
    assert sorted(dataset.labels.values()) == ["cat", "hound"]
    assert [labels[stem] for stem in ("img0", "img1", "kitten", "birds")] == [["cat"], ["hound"], ["cat"], []]
    assert [finding.message for finding in dataset.findings if finding.kind == "class_changed"] == [
        "1 box of 'bird' dropped, as data.classes asks",
        "4 boxes of 'dog' read as 'hound', as data.classes asks",
        "1 box of 'kitten' read as 'cat', as data.classes asks",
    ]


def test_a_dropped_class_folder_is_left_out_and_does_not_count_as_damaged(tmp_path):
    for position, name in enumerate(("cat", "dog", "kitten", "other")):
        write_images(tmp_path / name, samples(3, 3 * position))
    dataset = read(tmp_path, classes={"kitten": "cat", "other": None})
    assert dataset.labels == {0: "cat", 1: "dog"}
    assert sorted(example.class_ids for example in dataset.examples) == [[0]] * 6 + [[1]] * 3
    assert found(dataset, "dropped_class") == ["other/img10.jpg", "other/img11.jpg", "other/img9.jpg"]
    with pytest.raises(InputError, match="drops every image"):
        read(tmp_path, classes=dict.fromkeys(("cat", "dog", "kitten", "other")))


@pytest.mark.parametrize(
    ("listed", "classes", "labels", "first"),
    [
        (("dog", "cat"), {"cat": "feline"}, {1: "dog", 2: "feline"}, "feline"),
        (("dog", "feline"), {"cat": "feline"}, {1: "dog", 2: "feline"}, "feline"),
        (("dog", "cat"), {"cat": "dog", "dog": "cat"}, {1: "dog", 2: "cat"}, "dog"),
        (("bird", "dog", "cat"), {"cat": "pet", "dog": "pet", "bird": None}, {2: "pet"}, "pet"),
        (("dog", "cat", "Cat"), {"Cat": None}, {1: "dog", 2: "cat"}, "cat"),
    ],
)
def test_a_label_map_may_hold_the_old_names_or_the_new(tmp_path, listed, classes, labels, first):
    write_voc(tmp_path, samples(6))
    put(tmp_path / "label_map.pbtxt", label_map(*listed))
    dataset = read(tmp_path, classes=classes)
    assert dataset.labels == labels
    assert labels_by_image(dataset)["img0"] == [first]


def test_a_class_may_be_called_by_its_display_name(tmp_path):
    write_voc(tmp_path, samples(6))
    put(tmp_path / "label_map.pbtxt", "item { id: 1 name: 'cat' display_name: 'Katze' } item { id: 2 name: 'dog' }")
    assert read(tmp_path, classes={"Katze": "chat"}).labels == {1: "chat", 2: "dog"}


@pytest.mark.parametrize(
    ("name", "fix"),
    [("dgo", "Did you mean 'dog'"), ("zebra", "Its classes are 'cat', 'dog'"), ("cat:pet", "a space after each colon")],
)
def test_an_unknown_name_is_refused(tmp_path, name, fix):
    write_voc(tmp_path, samples(4))
    with pytest.raises(InputError, match=f"data.classes: the data has no class '{name}'.*{fix}"):
        read(tmp_path, classes={name: None})


def test_the_file_and_set_add_up_and_keep_each_names_spelling(tmp_path):
    config = put(tmp_path / "settings.yaml", "data:\n  classes:\n    no: yes\n    007: null\n    Big Cat: cat\n")
    assignments = parse_assignments(["data.classes.Big Cat=lion", "data.classes.St. Bernard-X=null"])
    expected = {"no": "yes", "007": None, "Big Cat": "lion", "St. Bernard-X": None}
    assert load_settings(config, assignments).data.classes == expected
    whole = parse_assignments(["data.classes={a: b, c: null}"])
    assert load_settings(config, whole).data.classes == {"a": "b", "c": None}
    assert load_settings(None, {"data.classes": {0: "cat", 1: 2}}).data.classes == {"0": "cat", "1": "2"}


@pytest.mark.parametrize("value", ["cat", "[cat, dog]", "{cat: [a, b]}", "{cat: ''}"])
def test_a_value_of_another_shape_is_refused(value):
    with pytest.raises(InputError, match=r"data\.classes: .*null"):
        load_settings(None, {"data.classes": value})


def test_data_to_evaluate_on_gets_the_changes_that_the_model_was_trained_with(tmp_path):
    spec = NetworkSpec(
        task="detection", name="x", architecture="x", backbone="x", labels={1: "pet"}, image_size=(64, 64)
    )
    in_training = {"cat": "pet", "dog": "pet", "bird": None, "not here": "pet"}
    card = ModelCard(spec=spec, settings={"data": {"classes": in_training}})
    write_voc(tmp_path, PETS)

    def classes_read(**changes):
        return read_for_model(str(tmp_path), DataSettings(classes=changes), card, Progress()).labels

    assert classes_read() == {1: "pet", 2: "Kitten"}
    assert classes_read(kitten="pet") == {1: "pet"}
    with pytest.raises(InputError, match="no class 'puppy'"):
        classes_read(puppy="pet")
