import pytest
from labelled_data import found, put, read, samples, write_images, write_voc


@pytest.mark.parametrize(
    ("codes", "file", "text", "classes"),
    [
        ("/m/01 /m/0b", "class-descriptions.csv", '/m/0b,"Dog, small"\n/m/01,Cat\n/m/0z,Bird', ["Cat", "Dog, small"]),
        ("n021 n020", "LOC_synset_mapping.txt", "n020 dog, hound\nn021 tabby cat, tabby", ["dog", "tabby cat"]),
        ("n021 n020", "words.txt", "n020\tcrane\nn021\tcrane", ["crane (n020)", "crane (n021)"]),
        ("00001 00000", "signnames.csv", "ClassId;SignName\n0;Stop\n1;Yield", ["Stop", "Yield"]),
        ("1 2", "cat_to_name.json", '{"1": "rose", "2": "tulip"}', ["rose", "tulip"]),
        ("1 2", "class_counts.txt", "1 205\n2 206", ["1", "2"]),
        ("1 2", "names.txt", "1 rose\n3 tulip", ["1", "2"]),
    ],
)
def test_a_table_names_the_classes_that_go_by_codes(tmp_path, codes, file, text, classes):
    items = [item._replace(boxes=[(codes.split()[item.seed % 2], 1, 1, 9, 9)]) for item in samples(4)]
    write_voc(tmp_path, items)
    put(tmp_path / file, text)
    dataset = read(tmp_path)
    assert list(dataset.labels.values()) == classes
    assert found(dataset, "class_names") == ([] if classes == codes.split() else [file])


def test_codes_that_a_name_already_uses_are_kept(tmp_path):
    write_images(tmp_path / "1", samples(2))
    write_images(tmp_path / "2", samples(2, 2))
    put(tmp_path / "cat_to_name.json", '{"1": "rose", "2": "tulip"}')
    dataset = read(tmp_path)
    assert dataset.labels == {0: "rose", 1: "tulip"}
    assert found(dataset, "unread_labels") == []
    assert read(tmp_path, known_labels={0: "1", 1: "2"}).labels == {0: "1", 1: "2"}
