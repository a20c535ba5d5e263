import json

import pytest
from exported_data import class_of, classes_by_image, table
from labelled_data import put, read, samples, write_images, write_voc

from shardline.core.errors import InputError

FEW = samples(6)
MANY = samples(14, 6)


def label_table(items, heading="label"):
    return table([["image", heading], *([f"{item.stem}.jpg", class_of(item)] for item in items)])


def sort_into(folder, items, name=class_of):
    for item in items:
        write_images(folder / name(item), [item])


@pytest.mark.parametrize("classes", [("cat", "dog"), (0, 1)])
@pytest.mark.parametrize("above", ["", "pets"])
def test_a_catalogue_of_the_classes_is_not_taken_for_the_labels(tmp_path, classes, above):
    sort_into(tmp_path / "train" / above, MANY[4:])
    sort_into(tmp_path / "val" / above, MANY[:4])
    write_images(tmp_path / "samples", FEW[:2])
    put(tmp_path / "about.csv", "class,path\n{},samples/img0.jpg\n{},samples/img1.jpg\n".format(*classes))
    with pytest.raises(
        InputError, match=r"about\.csv: .* only 2 of 16 images .* 'cat' and 'dog'.* data\.format=folders"
    ):
        read(tmp_path)
    assert classes_by_image(read(tmp_path, format="folders")) == {item.stem: class_of(item) for item in MANY}


def test_a_catalogue_gives_way_to_the_table_of_labels(tmp_path):
    write_images(tmp_path, FEW[:2] + MANY)
    put(tmp_path / "classes.csv", "class,path\nFelis,img0.jpg\nCanis,img1.jpg\n")
    put(tmp_path / "photos.csv", label_table(MANY))
    assert classes_by_image(read(tmp_path)) == {item.stem: class_of(item) for item in MANY}


def test_a_short_table_does_not_hide_one_that_was_not_understood(tmp_path):
    write_images(tmp_path, FEW + MANY)
    put(tmp_path / "checked.csv", label_table(FEW))
    put(tmp_path / "all.txt", "".join(f"{item.stem}.jpg {class_of(item)}\n" for item in MANY))
    with pytest.raises(InputError, match=r"only 6 of 20 images have labels, while all\.txt"):
        read(tmp_path)
    assert len(read(tmp_path, format="labels").examples) == len(FEW)


@pytest.mark.parametrize(
    "files",
    [
        {f"Label/{item.stem}.txt": "cat 1 2 30 40" for item in MANY},
        {"via.json": json.dumps([{"filename": f"{item.stem}.jpg", "regions": [3]} for item in MANY])},
        {"labels.csv": label_table(FEW + MANY)},
    ],
    ids=min,
)
def test_a_few_boxes_do_not_hide_the_labels_of_the_other_images(tmp_path, files):
    write_voc(tmp_path, FEW)
    write_images(tmp_path, MANY)
    for name, content in files.items():
        put(tmp_path / name, content)
    with pytest.raises(InputError, match=r"only 6 of 20 images .* data\.format=voc"):
        read(tmp_path)
    assert len(read(tmp_path, format="voc").examples) == len(FEW)


@pytest.mark.parametrize("task", ["detection", "classification"])
@pytest.mark.parametrize("folder", ["", "todo", "test", "day{}", "2024-05-0{}"])
def test_images_that_are_not_labelled_yet_may_be_most(tmp_path, task, folder):
    if task == "detection":
        write_voc(tmp_path / folder.format(0), FEW)
    else:
        write_images(tmp_path / folder.format(0), FEW)
        put(tmp_path / "labels.csv", label_table(FEW))
    sort_into(tmp_path, MANY, lambda item: folder.format(item.seed % 3))
    facts = ([f"{item.stem}.jpg", "Nikon", item.seed % 2, 7 * item.seed] for item in FEW + MANY)
    put(tmp_path / "exif.csv", table([["file", "camera", "flash", "iso"], *facts]))
    for item in MANY:
        put(tmp_path / f"captions/{item.stem}.txt", "A photo from 2024")
    dataset = read(tmp_path)
    assert (dataset.task, len(dataset.examples)) == (task, len(FEW))


def test_photos_may_be_sorted_by_class_before_their_boxes_are_drawn(tmp_path):
    sort_into(tmp_path, MANY)
    for item in FEW:
        write_voc(tmp_path / class_of(item), [item])
    assert len(read(tmp_path).examples) == len(FEW)
