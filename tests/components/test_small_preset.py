"""The preset `small`, from the data to a published student."""

import numpy as np
import pytest
from networks import notes, run_stages, write_squares

from shardline.core.data.tfrecord import parse_example, read_records
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.models.card import read_card
from shardline.models.lineage import trained_on
from shardline.pipelines.result import read_result
from shardline.store.cleaning import clean
from shardline.store.manifests import MANIFEST, Records
from shardline.tools.model.export import samples_from_root
from shardline.tools.root.verify import verify

SHORT = {"train.steps": 100, "train.batch_size": 4}


def taught_records(request, model):
    return Records.read(request.root.artifact(Records.stage, model.records, MANIFEST))


def test_a_model_that_cannot_be_a_student_is_refused_before_the_teacher_trains(tmp_path):
    with pytest.raises(InputError, match=r"cannot train resnet18 as a student.*dense-mobilenetv3-small"):
        run_stages(
            write_squares(tmp_path / "data", count=10), tmp_path / "root", {"preset": "small", "model.name": "resnet18"}
        )
    assert not (tmp_path / "root/trainer").exists()


@pytest.mark.heavy
def test_a_detector_learns_from_a_new_teacher_and_from_unlabelled_images(tmp_path):
    data = write_squares(tmp_path / "data", count=30)
    more = write_squares(tmp_path / "more", count=12, seed=1)  # the files of labels beside them are not read
    settings = SHORT | {"data.unlabelled": more, "gate.min_score": 0.1, "model.name": "dense-mobilenetv3-small"}
    request, done = run_stages(data, tmp_path / "root", settings | {"preset": "small"})
    result = read_result(request)
    teacher, student = result.distillation["teacher"], result.distillation["student"]
    assert result.version == 1
    assert (teacher.name, student.name) == ("dense-resnet18", "dense-mobilenetv3-small")
    assert read_card(result.model).spec.name == student.name
    assert student.metrics["AP50"] == result.metrics["eval"]["AP50"]
    assert student.bytes < teacher.bytes / 4
    assert min(student.latency_ms, teacher.latency_ms) > 0
    assert "Teacher  AP50" in str(result)

    unlabelled = done["example_gen"].load_unlabelled(request.root)
    dataset = done["example_gen"].load(request.root)
    assert unlabelled
    assert trained_on(result.model).keys() == {example.md5 for example in [*dataset.split("train"), *unlabelled]}
    [shard] = taught_records(request, done["trainer"]).shards(request.root, "train")
    with open(shard, "rb") as file:
        by_teacher = [record for record in map(parse_example, read_records(file)) if "image/filename" not in record]
    assert len(by_teacher) == len(unlabelled)
    assert np.mean([record["image/object/difficult"].count(0) == 1 for record in by_teacher]) > 0.7

    assert clean(request.root, None, runs=1, versions=1).artifacts == []
    assert verify(request.root.location, False, Progress()).intact
    again, _ = run_stages(data, tmp_path / "root", settings)  # the name keeps its preset
    assert all(stage.reused for stage in read_result(again).stages.values())

    # The version keeps what an export needs, also once its run has gone.
    clean(request.root, None, runs=0, versions=1)
    assert samples_from_root(result.model, read_card(result.model)).calibration


@pytest.mark.heavy
def test_an_earlier_classifier_is_the_teacher(tmp_path):
    data = write_squares(tmp_path / "data", "classification", count=30)
    more = write_squares(tmp_path / "more", "classification", count=10, seed=1)
    small = {"preset": "small", "model.name": "mobilenetv3-small", "data.unlabelled": more} | SHORT
    _, earlier = run_stages(data, tmp_path / "root", {"train.steps": 60}, until="trainer")
    request, done = run_stages(data, tmp_path / "root", small, until="trainer")
    assert "the teacher is the resnet18 that has trained on this data" in notes(request)
    assert taught_records(request, done["trainer"]).teacher == earlier["trainer"].key
    assert len([path for path in (tmp_path / "root/trainer").iterdir() if path.is_dir()]) == 2
    assert done["trainer"].score == 1
