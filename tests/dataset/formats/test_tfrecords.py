import gzip

import pytest
from labelled_data import (
    boxes_of,
    detection_features,
    encoded,
    pixel_boxes,
    put,
    read,
    record_bytes,
    sample_image,
    samples,
    write_records,
)

from shardline.core.data.tfrecord import bytes_feature, int_feature
from shardline.core.errors import InputError

IDS = {"cat": 9, "dog": 4}


def test_records_keep_their_ids_and_are_split_by_their_names(tmp_path):
    write_records(tmp_path, samples(8), "pets_train.record", IDS)
    packed = write_records(tmp_path, samples(4, 8), "pets_val.tfrecord.gz", IDS)
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    dataset = read(tmp_path)
    assert dataset.labels == {4: "dog", 9: "cat"}
    assert dataset.summary().splits == {"train": 8, "eval": 4}
    assert pixel_boxes(dataset) == boxes_of(samples())


def test_settings_name_files_and_patterns_for_each_split(tmp_path):
    for number in range(2):
        write_records(tmp_path / "data", samples(4, 4 * number), f"a.record-0000{number}-of-00002")
    held = write_records(tmp_path, samples(4, 8), "held.bin")
    for pattern in ("a.record-?????-of-00002", "a.record@2", str(tmp_path / "data/a.*")):
        dataset = read(tmp_path / "data", train_records=pattern, eval_records=[str(held)])
        assert dataset.summary().splits == {"train": 8, "eval": 4}
    with pytest.raises(InputError, match=r"b\*: no record file matches"):
        read(tmp_path / "data", train_records="b*")


@pytest.mark.parametrize("gone", [0, 1, 2])
def test_a_missing_shard_is_refused(tmp_path, gone):
    for number in {0, 1, 2} - {gone}:
        write_records(tmp_path, samples(2, 2 * number), f"train-0000{number}-of-00003")
    with pytest.raises(InputError, match=f"0000{gone}-of-00003: this shard is missing"):
        read(tmp_path)


def test_records_with_ids_alone_take_names_from_the_label_map(tmp_path):
    records = [detection_features(item, IDS) | {"image/object/class/text": bytes_feature([])} for item in samples(4)]
    put(tmp_path / "all.record", record_bytes(records))
    put(tmp_path / "label_map.pbtxt", "item { id: 9 name: 'cat' } item { id: 4 name: 'dog' }")
    assert pixel_boxes(read(tmp_path / "all.record")) == boxes_of(samples(4))


def test_classification_records_with_other_keys(tmp_path):
    records = [
        {"image": bytes_feature([encoded(sample_image(seed))]), "label": int_feature([class_id])}
        for seed, class_id in enumerate([0, 10, 0, 10, 0, 10])
    ]
    put(tmp_path / "all.tfrecord", record_bytes(records))
    with pytest.raises(InputError, match=r"it has image, label\. Set data\.image_key"):
        read(tmp_path)
    with pytest.raises(InputError, match=r"set data\.label_key"):
        read(tmp_path, image_key="image")
    dataset = read(tmp_path, image_key="image", label_key="label")
    assert dataset.task == "classification"
    assert dataset.labels == {0: "0", 10: "10"}


def test_a_cut_off_file_is_refused(tmp_path):
    file = write_records(tmp_path, samples(4))
    with pytest.raises(InputError, match=r"all\.record.*record 4"):
        read(put(file, file.read_bytes()[:-9]))
