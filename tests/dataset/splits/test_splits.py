import pytest
from labelled_data import (
    csv_text,
    encoded,
    found,
    put,
    read,
    sample_image,
    samples,
    sides,
    voc_xml,
    write_images,
    write_voc,
)

from shardline.core.errors import InputError


def counts(data, **settings):
    return read(data, **settings).summary().splits


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["Training", "validation", "testing"], {"train": 4, "eval": 4, "test": 4}),
        (["training_demo/images/train", "training_demo/images/test"], {"train": 4, "eval": 4}),
        (["train2017", "val2017"], {"train": 4, "eval": 4}),
        (["pets_train/a", "pets_train/b", "pets_val"], {"train": 8, "eval": 4}),
        (["monday", "tuesday", "valid"], {"train": 8, "eval": 4}),
    ],
)
def test_split_folders_are_kept_even_where_file_names_repeat(tmp_path, folders, expected):
    for position, folder in enumerate(folders):
        items = [item._replace(stem=f"{item.seed % 4}") for item in samples(4, 4 * position)]
        write_voc(tmp_path / folder, items, "images", "annotations")
    assert counts(tmp_path) == expected


@pytest.mark.parametrize("folders", [["train"], ["test"], ["car", "train"], ["beaker", "test_tube"]])
def test_folders_that_hold_nothing_out_are_split_by_hash(tmp_path, folders):
    for position, folder in enumerate(folders):
        write_voc(tmp_path / folder, samples(6, 6 * position))
    dataset = read(tmp_path)
    assert dataset.split_origin == "80/20 by content hash"
    assert len(dataset.examples) == 6 * len(folders)


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"train": range(6), "val": range(6, 9), "trainval": range(9), "test": range(9, 12)}, (6, 3, 3)),
        ({"trainval": range(9), "test": range(9, 12)}, (9, 3)),
        ({"trainval": range(12), "val": range(8, 12)}, (8, 4)),
        ({"train": range(9), "val": range(8, 12)}, (8, 4)),
        ({"train": range(6), "val": range(6, 9)}, (6, 3)),
        (
            {"cat_train": range(4), "train_train": range(8), "train_val": range(8, 12), "cat_trainval": range(12)},
            (8, 4),
        ),
        ({"train": range(8), "val": range(8, 12), "train_val": range(2)}, (8, 4)),
    ],
)
def test_voc_lists(tmp_path, lists, expected):
    write_voc(tmp_path / "VOC2007", samples(), "JPEGImages", "Annotations")
    for name, numbers in lists.items():
        lines = [f"img{number}" + (" -1" if "_" in name else "") for number in numbers]
        put(tmp_path / f"VOC2007/ImageSets/Main/{name}.txt", "\r\n".join(lines))
    assert tuple(counts(tmp_path).values()) == expected


def test_a_lone_list_is_split_and_an_empty_one_refused(tmp_path):
    write_voc(tmp_path, samples())
    put(tmp_path / "ImageSets/Main/train.txt", "\n".join(item.stem for item in samples()))
    assert read(tmp_path).split_origin == "80/20 by content hash"
    put(tmp_path / "ImageSets/Main/val.txt", "")
    with pytest.raises(InputError, match=r"val\.txt: the list names none"):
        read(tmp_path)


@pytest.mark.parametrize("write", [write_voc, write_images])
def test_splits_named_only_by_csv_files(tmp_path, write):
    write(tmp_path / "images", samples())
    for name, items in {"all": samples(), "train": samples(9), "test": samples(3, 9)}.items():
        put(tmp_path / f"data/{name}_labels.csv", csv_text(items))
    assert counts(tmp_path) == {"train": 9, "eval": 3}


def test_no_image_changes_sides_when_renamed_and_few_do_when_data_is_added(tmp_path):
    write_voc(tmp_path / "before", samples(40))
    write_voc(tmp_path / "renamed", [item._replace(stem=f"photo{99 - item.seed}") for item in samples(40)])
    write_voc(tmp_path / "after/moved", samples(200))
    before = sides(read(tmp_path / "before"))
    renamed = sides(read(tmp_path / "renamed"))
    after = sides(read(tmp_path / "after"))
    assert before == {f"img{seed}": renamed[f"photo{99 - seed}"] for seed in range(40)}
    assert len(before.items() - after.items()) <= 2
    assert list(after.values()).count("eval") == 40


@pytest.mark.parametrize("start", range(0, 12, 2))
def test_two_images_fill_both_sides(tmp_path, start):
    write_voc(tmp_path, samples(2, start))
    assert counts(tmp_path) == {"train": 1, "eval": 1}


def test_one_distinct_image_is_refused(tmp_path):
    write_voc(tmp_path, [item._replace(seed=0) for item in samples(3)])
    with pytest.raises(InputError, match="cannot be split"):
        read(tmp_path)


def test_copies_never_straddle_a_split_made_here(tmp_path):
    write_voc(tmp_path, samples(30) + samples(30, stem="copy{}"))
    write_voc(tmp_path, [item._replace(size=(128, 96)) for item in samples(30, stem="larger{}")])
    dataset = read(tmp_path)
    side = sides(dataset)
    assert all(side[f"img{seed}"] == side[f"copy{seed}"] == side[f"larger{seed}"] for seed in range(30))
    assert dataset.leaked == {}
    assert len(found(dataset, "duplicate")) == 30


def test_copies_across_the_own_split_are_counted_as_leakage(tmp_path):
    write_voc(tmp_path / "train", samples(8))
    write_voc(tmp_path / "val", samples(4, 7))
    put(tmp_path / "val/img8.jpg", encoded(sample_image(2), quality=60))
    dataset = read(tmp_path)
    assert dataset.leaked == {"eval": 2}
    assert found(dataset, "leak") == ["val/img7.jpg", "val/img8.jpg"]


@pytest.mark.parametrize("stem", ["take{video}_frame{{}}", "take{video}/frame_{{}}", "train/take{video}_mp4-{{}}"])
def test_frame_names_prompt_a_grouping_that_keeps_videos_whole(tmp_path, stem):
    for video in range(5):
        write_voc(tmp_path, samples(10, 10 * video, stem.format(video=video)))
    (suggestion,) = [finding.message for finding in read(tmp_path).findings if finding.kind == "video_frames"]
    dataset = read(tmp_path, group_by=suggestion.partition("data.group_by=")[2].rstrip("'"))
    assert len({(example.name.partition("take")[2][0], example.split) for example in dataset.examples}) == 5


def test_grouping_replaces_an_own_split_only_if_that_divides_a_group(tmp_path):
    write_voc(tmp_path / "train", samples(4, 0, "ana_{}") + samples(4, 4, "bo_{}"))
    write_voc(tmp_path / "val", samples(4, 8, "cy_{}"))
    assert read(tmp_path, group_by="^[a-z]+").split_origin == "folder names"
    write_voc(tmp_path / "val", samples(1, 12, "ana_{}"))
    assert "data.group_by" in read(tmp_path, group_by="^[a-z]+").split_origin
    with pytest.raises(InputError, match="matches no image"):
        read(tmp_path, group_by="signer")


def prelabel(folder, items, attributes=""):
    for item in items:
        put(folder / f"{item.stem}.xml", voc_xml(item, ' prelabelled="shardline"' + attributes))


def test_unchecked_prelabels_move_to_train(tmp_path):
    write_voc(tmp_path, samples(30))
    prelabel(tmp_path, samples(25))
    dataset = read(tmp_path)
    assert {sides(dataset)[item.stem] for item in samples(25)} == {"train"}
    assert len(found(dataset, "unchecked_prelabels")) == 25


@pytest.mark.parametrize("group_by", [None, r"^(clip\d+)_"])
def test_prelabels_change_nothing_in_the_split_of_checked_images(tmp_path, group_by):
    def clips(count, start):
        return [item._replace(stem=f"clip{item.seed % 15}_{item.seed}") for item in samples(count, start)]

    write_voc(tmp_path, clips(30, 0))
    before = sides(read(tmp_path, group_by=group_by))
    write_voc(tmp_path, clips(94, 30))
    prelabel(tmp_path, clips(94, 30))
    dataset = read(tmp_path, group_by=group_by)
    after = sides(dataset)
    assert {stem: after[stem] for stem in before} == before
    assert len(dataset.split("eval")) == 6
    assert not found(dataset, "uneven_split")
    held_out = {stem.partition("_")[0] for stem, side in before.items() if side == "eval"} if group_by else set()
    expected = {item.stem: "train" for item in clips(94, 30) if item.stem.partition("_")[0] not in held_out}
    assert {stem: side for stem, side in after.items() if stem not in before} == expected


def test_prelabels_do_not_replace_an_own_split_or_make_one(tmp_path):
    write_voc(tmp_path / "train", samples(8, 0, "ana_{}") + samples(8, 8, "bo_{}"))
    write_voc(tmp_path / "test", samples(4, 16, "cy_{}"))
    prelabel(tmp_path / "test", samples(4, 16, "cy_{}"))
    assert read(tmp_path).summary().splits == {"train": 13, "eval": 3}

    write_voc(tmp_path / "val", samples(4, 20, "di_{}"))
    write_voc(tmp_path / "train", samples(1, 24, "di_{}"))
    prelabel(tmp_path / "train", samples(1, 24, "di_{}"))
    dataset = read(tmp_path, group_by="^[a-z]+")
    assert (dataset.split_origin, dataset.summary().splits) == ("folder names", {"train": 16, "eval": 4})


def test_data_of_nothing_but_prelabels_is_refused(tmp_path):
    write_voc(tmp_path, samples(10))
    prelabel(tmp_path, samples(10))
    with pytest.raises(InputError, match="pre-labels that nobody has checked"):
        read(tmp_path)


def test_unchecked_prelabels_are_left_out_of_an_own_eval_split(tmp_path):
    write_voc(tmp_path / "train", samples(8))
    write_voc(tmp_path / "val", samples(4, 8))
    prelabel(tmp_path / "val", samples(1, 8))
    prelabel(tmp_path / "val", samples(1, 9), ' verified="yes"')
    dataset = read(tmp_path)
    assert len(dataset.split("eval")) == 3
    assert found(dataset, "unchecked_prelabels") == ["val/img8.jpg"]


def test_rare_and_missing_classes_are_warned_of(tmp_path):
    write_voc(tmp_path / "train", [*samples(20), samples(1, 30)[0]._replace(boxes=[("fox", 1, 1, 9, 9)])])
    write_voc(tmp_path / "val", samples(4, 20))
    assert [(finding.kind, finding.message[:5]) for finding in read(tmp_path).findings] == [
        ("class_missing", "'fox'"),
        ("rare_class", "'fox'"),
    ]
