import os
import unicodedata
import zipfile

import pytest
from labelled_data import boxes_of, csv_text, found, pixel_boxes, put, read, samples, write_images, write_voc, zipped

from shardline.core.errors import InputError
from shardline.dataset import limits


def test_litter_and_roots_are_not_data(tmp_path):
    write_voc(tmp_path, samples(4))
    for folder in ("__MACOSX", ".ipynb_checkpoints", "runs/serving"):
        write_voc(tmp_path / folder, samples(2, 4))
    put(tmp_path / "runs/shardline-root.json", "{}")
    put(tmp_path / "._img0.xml", b"\0\5")
    assert pixel_boxes(read(tmp_path)) == boxes_of(samples(4))


def test_images_and_annotations_may_lie_anywhere_that_the_settings_say(tmp_path):
    write_voc(tmp_path, samples(4), "photos", "data/second")
    put(tmp_path / "data/first/img0.xml", "<annotation>")
    for images in ("../photos", str(tmp_path / "photos")):
        assert pixel_boxes(read(tmp_path / "data", images=images, annotations="second")) == boxes_of(samples(4))
    with pytest.raises(InputError, match=r"nowhere: there is no such.*data\.images"):
        read(tmp_path / "data", images="nowhere")


@pytest.mark.parametrize("reference", ["../outside/img{}", "{root}/outside/img{}"])
def test_no_path_in_an_annotation_leads_out(tmp_path, reference):
    write_images(tmp_path / "outside", samples(4))
    put(tmp_path / "data/labels.csv", csv_text(samples(4, stem=reference.replace("{root}", str(tmp_path)))))
    with pytest.raises(InputError, match="there is no image"):
        read(tmp_path / "data")


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        ("my photo {}", "my%20photo%20{}"),
        ("my%20photo{}", "my photo{}"),
        ("images/IMG{}", "C:\\Users\\Ana\\img{}"),
        (unicodedata.normalize("NFD", "cão{}"), "cão{}"),
    ],
)
def test_names_match_however_they_are_spelled(tmp_path, stored, written):
    write_images(tmp_path, samples(4, stem=stored))
    put(tmp_path / "labels.csv", csv_text(samples(4, stem=written)))
    assert len(read(tmp_path).examples) == 4


def test_a_name_that_fits_two_images_is_not_guessed(tmp_path):
    write_images(tmp_path / "monday", samples(4))
    write_images(tmp_path / "tuesday", samples(4))
    put(tmp_path / "labels.csv", csv_text(samples(4)))
    with pytest.raises(InputError, match=r"could be monday/.* or tuesday/"):
        read(tmp_path)
    assert len(read(tmp_path, images="monday").examples) == 4


def test_a_file_name_that_is_not_utf8_is_reported_as_text(tmp_path):
    write_voc(tmp_path, samples(4))
    put(tmp_path / os.fsdecode(b"c\xe3o.jpg"), b"")
    assert found(read(tmp_path), "unlabelled") == [r"c\udce3o.jpg"]


def test_bad_zips_are_refused(tmp_path, monkeypatch):
    write_voc(tmp_path / "data", samples(4))
    archive = zipped(tmp_path / "data", tmp_path / "data.zip")
    with pytest.raises(InputError, match="cut off or damaged"):
        read(put(tmp_path / "cut.zip", archive.read_bytes()[:-100]))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="past the limit"):
        patch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
        read(archive)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("../elsewhere.jpg", b"")
    with pytest.raises(InputError, match="leads out of the zip"):
        read(archive)


def test_a_folder_without_labels_says_what_it_holds(tmp_path):
    write_images(tmp_path, samples(3))
    put(tmp_path / "export.json", "[]")
    with pytest.raises(InputError, match=r"no labels were found \(3 images, 1 \.json file; export\.json"):
        read(tmp_path)
