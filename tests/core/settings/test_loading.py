import pytest

from shardline.core.errors import InputError
from shardline.core.settings.loading import load_settings, parse_assignments

CLEAN = "train:\n  steps: 1500\n  learning_rate: 0.001\ndata:\n  images: cão\n  format: csv\naugment:\n  flip: false\n"


def from_file(tmp_path, content, **overrides):
    file = tmp_path / "my.yaml"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_settings(file, overrides)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("  ", "\t"),
        CLEAN.upper().replace("CÃO", "“cão”").replace("_", "-"),
        "---\n" + CLEAN.replace("0.001", "1e-3").replace("1500", "1.5e3").replace("false", "off") + "gate:\n---\n",
        "train.steps: 1500\ntrain: {learning_rate: '0,001'}\ndata.images: cão\ndata.format: csv\naugment.flip: no",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert from_file(tmp_path, content) == from_file(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("train:\n  steps: 1\n  steps: 2", "line 3 sets 'steps' a second time"),
        ("train:\n  steps: 1\ntrain.steps: 2", "set twice"),
        ("train:\n  stpes: 1", r"Did you mean train\.steps\?"),
        ("batch_size: 4", r"Did you mean train\.batch_size\?"),
        ("train:\n  steps:5", "space after each colon"),
        ("train:\n  steps: many", r"train\.steps: 'many' should be a valid integer"),
        ("train:\n  steps: 1.500", "two ways"),
        ("train: [", "not valid YAML"),
        ("- train", "no keys"),
        ("data:\n  group_by: '('", "regular expression"),
        ("a: &a [*a]", "limit"),
        ("[" * 5000, "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_name_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"my\.yaml: .*{cause}"):
        from_file(tmp_path, content)


def test_overrides_win_and_take_the_type_of_their_setting(tmp_path):
    assignments = ["train.steps=", "data.images=007", "data.group_by=[a-z]", "model.image_size=[64, 96]"]
    overrides = parse_assignments([*assignments, "data.train_records=a,b.record", "model.weights=none"])
    settings = from_file(tmp_path, CLEAN, **overrides, gate={"min_score": 0.5})
    assert settings.train.steps is None
    assert settings.train.learning_rate == 0.001
    assert settings.gate.min_score == 0.5
    assert settings.data.images == "007"
    assert settings.data.group_by == "[a-z]"
    assert settings.data.train_records == ("a,b.record",)
    assert settings.model.image_size == (64, 96)
    assert settings.model.weights == "none"


def test_missing_files_and_values_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load_settings(tmp_path / "absent.yaml")
    with pytest.raises(InputError, match=r"Correct data\.label_map"):
        load_settings(overrides={"data.label_map": tmp_path / "absent.pbtxt"})
    with pytest.raises(InputError, match="KEY=VALUE"):
        parse_assignments(["train.steps"])
