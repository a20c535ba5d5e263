import json

import pytest
from labelled_data import coco_document, found, put, read, samples, sides, write_voc

TRAIN = ["img0", "img1", "img2", "img3"]
EVAL = ["img4", "img5"]
SIDES = dict.fromkeys(TRAIN, "train") | dict.fromkeys(EVAL, "eval")


def lines(stems, line="{}.jpg"):
    return "".join(line.format(stem) + "\n" for stem in stems)


@pytest.mark.parametrize(
    "files",
    [
        {"obj.data": "train = data/a.txt\nvalid=data/b.txt", "a.txt": lines(TRAIN), "b.txt": lines(EVAL)},
        {"autosplit_train.txt": lines(TRAIN, "./images/{}.jpg"), "autosplit_val.txt": lines(EVAL, "./images/{}.jpg")},
        {"2007_train.txt": lines(TRAIN, "/x/{}.jpg 1,2,3,4,0"), "2007_test.txt": lines(EVAL, "/x/{}.jpg 1,2,3,4,0")},
        {"train_list.txt": lines(TRAIN, "{0}.jpg {0}.xml"), "dev.list": lines(EVAL, "{} 1 2 1")},
        {"splits.json": json.dumps({"train": TRAIN, "validation": EVAL})},
        {"splits.json": json.dumps(SIDES)},
        {"partition.csv": "image;set\n" + lines(TRAIN, "{}.jpg;TRAIN") + lines(EVAL, "{}.jpg;val")},
        {
            "train.json": json.dumps(coco_document(samples(4))),
            "val.json": json.dumps(coco_document(samples(2, 4))),
        },
    ],
    ids=min,
)
def test_the_datas_own_split_is_followed(tmp_path, files):
    write_voc(tmp_path / "images", samples(6))
    for name, content in files.items():
        put(tmp_path / name, content)
    dataset = read(tmp_path)
    assert sides(dataset) == SIDES
    assert found(dataset, "split_not_followed") == []


def test_of_several_folds_the_first_is_followed(tmp_path):
    write_voc(tmp_path, samples(6))
    for fold, stems in enumerate([TRAIN + EVAL, EVAL + TRAIN], 1):
        put(tmp_path / f"train{fold}.txt", lines(stems[:4]))
        put(tmp_path / f"val{fold}.txt", lines(stems[4:]))
    dataset = read(tmp_path)
    assert sides(dataset) == SIDES
    assert found(dataset, "split_not_followed") == [""]


@pytest.mark.parametrize("name", ["train_test_split.txt", "setid.mat", "pets_val.txt", "folds.json"])
def test_a_split_that_is_not_understood_is_named(tmp_path, name):
    write_voc(tmp_path, samples(6))
    put(tmp_path / name, "1 0\n2 1\n")
    assert found(read(tmp_path), "split_not_followed") == [name]


def test_a_split_in_the_images_own_names_is_named(tmp_path):
    write_voc(tmp_path, samples(4, stem="train_{}") + samples(2, 4, stem="val{}"))
    assert found(read(tmp_path), "split_not_followed") == [""]


def test_folders_that_lose_to_lists_are_named(tmp_path):
    write_voc(tmp_path / "train", samples(3))
    write_voc(tmp_path / "val", samples(3, 3))
    put(tmp_path / "train.txt", lines(TRAIN))
    put(tmp_path / "val.txt", lines(EVAL))
    dataset = read(tmp_path)
    assert sides(dataset) == SIDES
    assert found(dataset, "split_not_followed") == ["val/img3.jpg"]
