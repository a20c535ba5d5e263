"""`predict --prelabel`, and what the next reading of the data makes of its guesses."""

import csv
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from labelled_data import WRITERS, Sample, boxes_of, csv_text, pixel_boxes, put, read, sample_image, sides
from shape_data import write_outlined_shapes, write_tagged_shapes
from square_finder import SquareFinder, save
from typer.testing import CliRunner
from wary_finder import WaryFinder, both_squares

import shardline
from shardline.cli.main import app
from shardline.core.data.instances import Instances
from shardline.core.errors import InputError
from shardline.inference import runtimes
from shardline.inference.model import Model
from shardline.tasks.classification.task import from_probabilities

FORMATS = ["voc", "coco", "yolo", "csv"]
GUESS = [("red", 8.0, 12.0, 32.0, 36.0)]
PEOPLE = [Sample(f"old{seed}", seed, [(("red", "blue")[seed % 2], 4, 6, 30 + seed, 40)]) for seed in range(20)]


class Guesser(SquareFinder):
    """It calls every image red. As a detector, it also gives nearly the same box as blue."""

    def _predict(self, image):
        if self.card.spec.task == "classification":
            return from_probabilities(np.array([0, 0.25, 0.75]))
        boxes = np.array([[0.25, 0.125, 0.75, 0.5], [0.26, 0.125, 0.75, 0.51]])
        return Instances(np.array([2, 1]), boxes, np.array([0.8, 0.7]))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "a/b").mkdir(parents=True)  # labels are looked for two folders up
    monkeypatch.chdir(tmp_path / "a/b")
    monkeypatch.setattr(runtimes, "open_runtime", lambda task: Guesser(task=task))


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.stderr.split())


def prelabel(images, folder, to, task="detection"):
    return command("predict", task, images, "--prelabel", folder, "--to", to)


def photos(folder, seeds):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        sample_image(seed).save(f"{folder}/new{seed}.jpg")


def data():
    return read(Path("d").absolute())


def unchecked(dataset):
    return {Path(example.name).stem for example in dataset.examples if example.unchecked}


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("theirs", FORMATS)
def test_only_unlabelled_images_get_guesses_and_peoples_labels_and_split_stay(theirs, to):
    WRITERS[theirs](Path("d"), PEOPLE)
    before = data()
    images = "d/images" if theirs == "yolo" else "d"
    photos(images, range(100, 104))
    assert "Pre-labelled 4 images" in (said := prelabel(images, images, to))
    assert "20 had labels already" in said
    after = data()
    guessed = {f"new{seed}": GUESS for seed in range(100, 104)}
    assert pixel_boxes(after) == boxes_of(PEOPLE) | guessed
    assert sides(after) == sides(before) | dict.fromkeys(guessed, "train")
    assert unchecked(after) == guessed.keys()


@pytest.mark.parametrize("to", FORMATS)
def test_labels_above_the_images_and_in_the_folder_for_prelabels_are_found(to):
    photos("d/images/train", [1, 2, 3])
    put(Path("d/annotations/train.csv"), csv_text([Sample("new1", 1, GUESS)]))
    put(Path("elsewhere/deep/down/labels.csv"), csv_text([Sample("new2", 2, GUESS)]))
    assert "Pre-labelled 1 image " in prelabel("d/images/train", "elsewhere/deep/down", to)


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("theirs", ["coco", "csv"])
def test_labels_that_a_person_adds_later_win_over_the_guesses(theirs, to):
    WRITERS["voc"](Path("scratch"), PEOPLE)
    shutil.copytree("scratch", "d", ignore=shutil.ignore_patterns("*.xml"))
    assert "Pre-labelled 20 images" in prelabel("d", "d", to)
    WRITERS[theirs](Path("scratch"), PEOPLE[:15])
    name = {"coco": "annotations.json", "csv": "labels.csv"}[theirs]
    shutil.copy(f"scratch/{name}", f"d/my-{name}")
    dataset = data()
    assert pixel_boxes(dataset) == boxes_of(PEOPLE[:15]) | {item.stem: GUESS for item in PEOPLE[15:]}
    assert len(dataset.split("eval")) == 3


def test_a_changed_guess_counts_as_checked_and_so_do_all_once_their_marks_are_deleted():
    WRITERS["voc"](Path("d"), PEOPLE)
    photos("d/new", range(100, 105))
    prelabel("d/new", "d/new", "yolo")
    Path("d/new/new100.txt").write_text("0 0.3125 0.5 0.375 0.5\n")  # another class
    Path("d/new/new101.txt").write_text("1 0.4 0.5 0.375 0.5\n")  # moved
    Path("d/new/new102.txt").write_text("1 0.313 0.5 0.375 0.5\r\n")  # only saved again
    Path("d/new/new103.txt").unlink()  # no negative example, though beside a data.yaml
    assert unchecked(data()) == {"new102", "new104"}
    assert "new103" not in sides(data())

    for name in ("classes.txt", "data.yaml"):
        Path("d/new", name).write_text(Path("d/new", name).read_text().replace("red", "crimson"))
    assert unchecked(data()) >= {"new102", "new104"}

    [marks] = Path("d/new").glob("*.prelabels")
    marks.write_text(marks.read_text()[:-9])
    with pytest.raises(InputError, match="line 5 is damaged"):
        read(Path("d/new").absolute())
    assert sides(data()).keys() == boxes_of(PEOPLE).keys()
    marks.unlink()
    assert not unchecked(data())


@pytest.mark.parametrize("to", FORMATS)
def test_repeating_adds_the_new_images_and_brings_back_nothing(to):
    WRITERS["voc"](Path("d"), PEOPLE)
    photos("d/new", [100, 101])
    prelabel("d/new", "d/new", to)
    for file in Path("d/new").iterdir():
        if file.name.startswith("new100") and file.suffix != ".jpg":
            file.unlink()
        elif file.suffix == ".csv":
            file.write_text("".join(row for row in file.read_text().splitlines(True) if "new100" not in row))
        elif file.suffix == ".json":
            document = json.loads(file.read_text())
            del document["images"][0], document["annotations"][0]
            file.write_text(json.dumps(document))
    photos("d/new", [102])
    assert "Left out 1 image whose pre-labels were moved or removed" in prelabel("d/new", "d/new", to)
    assert unchecked(data()) == {"new101", "new102"}


def test_yolo_guesses_take_the_numbers_of_the_data_and_leave_its_negatives_alone():
    WRITERS["yolo"](Path("d"), PEOPLE, names=None)
    put(Path("d/data.yaml"), "names: [red, blue]")
    photos("d/images", [100])
    assert "Of those, 1 have no label file" in prelabel("d/images", "d/labels", "yolo")
    photos("d/new", [101])
    prelabel("d/new", "d/new", "yolo")
    assert Path("d/new/new101.txt").read_text().startswith("0 ")
    assert [pixel_boxes(data())[stem] for stem in ("new100", "new101")] == [[], GUESS]

    put(Path("d/data.yaml"), "names: [red, green]")
    put(Path("d/new/classes.txt"), "red\ngreen")
    with pytest.raises(InputError, match="no number for the model's class 'blue'"):
        prelabel("d/new", "d/new", "yolo")


def classes(dataset):
    return {Path(example.name).stem: dataset.labels[example.class_ids[0]] for example in dataset.examples}


def test_a_classifiers_copies_are_unchecked_until_moved_and_do_not_come_back():
    photos("d/red", range(10))
    photos("d/blue", range(10, 20))
    assert "Pre-labelled 0 images" in prelabel("d", "d", "folders", "classification")
    assert "Pre-labelled 0 images" in prelabel("d/blue", "d", "folders", "classification")
    photos("inbox", range(100, 104))
    prelabel("inbox", "d", "folders", "classification")
    Path("d/red/new100.jpg").rename("d/blue/new100.jpg")
    Path("d/red/new101.jpg").unlink()
    shutil.copy("d/red/new102.jpg", "d/blue")
    assert "Pre-labelled 0 images" in prelabel("inbox", "d", "folders", "classification")
    dataset = data()
    assert unchecked(dataset) == {"new103"}
    assert [classes(dataset).get(f"new{seed}") for seed in range(100, 104)] == ["blue", None, "blue", "red"]


def test_the_classic_csv_keeps_the_mark():
    WRITERS["voc"](Path("d"), PEOPLE)
    photos("d", [100])
    prelabel("d", "d", "voc")
    command("xml-to-csv", "-i", "d", "-o", "d/table.csv")
    assert unchecked(read(Path("d/table.csv").absolute())) == {"new100"}


def test_a_box_keeps_its_score_where_the_format_has_room():
    photos("d", [1])
    for to in FORMATS:
        prelabel("d", to, to)
    assert ElementTree.parse("voc/new1.xml").findtext("object/attributes/attribute[name='score']/value") == "0.8"
    assert json.loads(Path("coco/_annotations.coco.json").read_text())["annotations"][0]["score"] == 0.8
    assert next(csv.DictReader(Path("csv/labels.csv").read_text().splitlines()))["score"] == "0.8"
    assert len(Path("yolo/new1.txt").read_text().split()) == 5  # LabelImg fails on a sixth value


@pytest.mark.parametrize("task", ["segmentation", "multilabel"])
def test_outlines_and_several_labels_are_guessed_once_and_read_as_unchecked(task):
    {"segmentation": write_outlined_shapes, "multilabel": write_tagged_shapes}[task](Path("d"))
    save("d/new/both.png", both_squares())
    finder = Model(WaryFinder(task=task))
    for said in ("Pre-labelled 1 image ", "Pre-labelled 0 images"):
        assert said in " ".join(shardline.predict(finder, "d", prelabel="d").notes)
    dataset = read(Path("d").absolute(), task=task)
    [guessed] = [example for example in dataset.examples if example.unchecked]
    assert sorted(dataset.labels[class_id] for class_id in guessed.class_ids) == ["blue", "red"]
    assert (guessed.instances.masks is not None) == (task == "segmentation")
