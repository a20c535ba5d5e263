"""What `evaluate` scores of data that a model has trained on."""

import pytest
from frames import film, textured_photo, write_frames
from labelled_data import Sample, read, samples, write_voc, write_yolo
from PIL import Image

from shardline.core.data.dataset import scene_numbers
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.models.card import ModelCard
from shardline.models.spec import NetworkSpec
from shardline.tools.model.evaluate import read_unseen, splits_to_score


def unseen(data, trained, classes=("cat", "dog")):
    """The data set, and the examples that are scored."""
    labels = dict(enumerate(classes, 1))
    spec = NetworkSpec(task="detection", name="x", architecture="x", backbone="x", labels=labels, image_size=(64, 64))
    card = ModelCard(spec=spec, settings={})
    dataset = read_unseen(
        str(data), DataSettings(), card, {example.md5: example.look for example in trained}, Progress()
    )
    [scored] = splits_to_score(dataset).values()
    return dataset, scored


def test_of_its_training_folder_only_the_held_out_images_are_scored(tmp_path):
    write_voc(tmp_path, samples(20))
    in_training = read(tmp_path)
    dataset, scored = unseen(tmp_path, in_training.split("train"))
    assert [example.name for example in scored] == [example.name for example in in_training.split("eval")]
    [finding] = dataset.findings
    assert finding.message == "16 of 20 images are left out of the scores: the model trained on them"


def test_an_own_split_is_scored_whole_and_refused_once_it_has_been_trained_on(tmp_path):
    write_voc(tmp_path / "train", samples(8))
    write_voc(tmp_path / "val", samples(4, 8))
    in_training = read(tmp_path)
    dataset, scored = unseen(tmp_path, in_training.split("train"))
    assert (len(scored), dataset.findings) == (4, [])
    with pytest.raises(InputError, match="has trained on all of the 4 images"):
        unseen(tmp_path, in_training.split("eval"))


def test_other_frames_of_trained_scenes_are_reported(tmp_path):
    write_frames(tmp_path, film({"cat": map(textured_photo, range(6))}, 5), "detection")
    examples = sorted(read(tmp_path).examples, key=lambda example: int(example.name[3:-4]))
    dataset, scored = unseen(tmp_path, examples[::5])
    assert [finding.kind for finding in dataset.findings] == ["trained_on", "similar_scenes"]
    assert (len(scored), len(set(scene_numbers(scored)))) == (24, 6)


@pytest.mark.parametrize(("suffix", "scale"), [(".png", 1), (".webp", 1), (".jpg", 2)])
def test_training_images_are_recognised_in_other_files(tmp_path, suffix, scale):
    write_yolo(tmp_path, samples(20))
    in_training = read(tmp_path)
    for path in list(tmp_path.rglob("*.jpg")):
        image = Image.open(path)
        image = image.resize((scale * image.width, scale * image.height))
        path.unlink()
        image.save(path.with_suffix(suffix), quality=85)
    _, scored = unseen(tmp_path, in_training.split("train"))
    assert [example.name[: -len(suffix)] for example in scored] == [
        each.name[:-4] for each in in_training.split("eval")
    ]


@pytest.mark.parametrize(
    ("in_model", "in_data", "ids"),
    [
        (["A", "a", "b"], ["a", "A", "b"], [2, 1, 3]),
        (["A", "b"], ["a", "A", "B"], [3, 1, 2]),
        (["Cat", "cat"], ["cat", "Cat"], [2, 1]),
        (["cat", "dog"], ["Dog", "CAT"], [2, 1]),
    ],
)
def test_case_is_ignored_unless_it_tells_classes_apart(tmp_path, in_model, in_data, ids):
    write_voc(tmp_path, [Sample(f"img{seed}", seed, [(name, 4, 6, 30, 40)]) for seed, name in enumerate(in_data)])
    _, scored = unseen(tmp_path, [], in_model)
    assert [example.class_ids[0] for example in scored] == ids
