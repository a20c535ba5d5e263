"""Damaged versions, on disk and in a bucket. Each of a model's files holds just the model's name."""

import json

import pytest
from harms import delete, flip_a_bit

from shardline.core import storage
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.storage.checksums import checksums
from shardline.core.storage.stored import Stored
from shardline.store.cleaning import clean
from shardline.store.integrity.versions import ensure_intact, open_versions
from shardline.store.names import NameRecord
from shardline.store.root import Root
from shardline.store.runs import status_file
from shardline.store.status import StageStatus
from shardline.store.versions import Version, Versions
from shardline.tools.root.rollback import roll_back
from shardline.tools.root.verify import verify

FILES = ("saved_model.pb", "fingerprint.pb", "variables/data", "assets.extra/shardline.json")


class Listing(Stored):
    files: dict[str, str]


@pytest.fixture
def root(place, tmp_path):
    """Version 1 is the model "first", and version 2 the model "second"."""
    root = Root(f"{place}/{tmp_path.name}")
    root.create()
    NameRecord(task="detection", classes=[]).write(root.name("pets", "name.json"))
    for model in ("first", "second"):
        write_artifact(root, model, content=model)
        fields = {"baselines": [], "best": model, "run_id": model, "labels": {}, "images": 0, "counts": {}}
        reservation = Version(model=model, artifacts=[f"evaluator/{model}"], **fields)
        Versions(root, "pets").publish(root.artifact("evaluator", model, "Format-Serving"), reservation)
    return root


def write_artifact(root, model, content):
    folder = root.artifact("evaluator", model)
    for name in FILES:
        storage.write_bytes(f"{folder}/Format-Serving/{name}", content.encode())
    Listing(files=checksums(folder, lambda name: name != "manifest.json")).write(f"{folder}/manifest.json")


def as_in_format_1(root):
    storage.remove(root.name("pets", "versions/copies"))
    for number in (1, 2):
        file = root.name("pets", f"versions/{number}.json")
        values = json.loads(storage.read_bytes(file))
        del values["checksum"], values["files"]
        storage.write_bytes(file, json.dumps(values).encode())


def contents(root, number):
    return {storage.read_bytes(f"{root.serving('pets', number)}/{name}").decode() for name in FILES}


def damaged(root, repair=False):
    return [(entry.file, entry.repaired) for entry in verify(root.location, repair, Progress()).damaged]


@pytest.mark.parametrize("harm", [flip_a_bit, delete])
@pytest.mark.parametrize("earlier_release", [False, True])
def test_a_rollback_restores_the_version_first(root, harm, earlier_release):
    if earlier_release:
        as_in_format_1(root)
    file = f"{root.serving('pets', 1)}/saved_model.pb"
    harm(file)
    assert damaged(root) == [(file, False)]
    assert roll_back(root, None, None).restored == 1
    assert contents(root, 1) == contents(root, 3) == {"first"}
    assert Versions(root, "pets").reserved[3].files.keys() == set(FILES)


def test_without_an_intact_copy_nothing_is_published_and_the_advice_works(root):
    file = f"{root.serving('pets', 1)}/variables/data"
    flip_a_bit(file)
    flip_a_bit(root.artifact("evaluator", "first", "Format-Serving/variables/data"))
    with pytest.raises(InputError, match=f"{file} is damaged, .* delete the folder {root.serving('pets', 1)} "):
        roll_back(root, None, None)
    assert Versions(root, "pets").numbers == [1, 2]
    assert damaged(root, repair=True) == [(file, False)]
    storage.remove(root.serving("pets", 1))
    assert damaged(root) == []


def test_a_version_is_restored_from_its_twin_after_a_rollback(root):
    roll_back(root, None, None)
    storage.remove(root.artifact("evaluator", "first"))
    flip_a_bit(f"{root.serving('pets', 3)}/variables/data")
    assert verify(root.location, True, Progress()).intact
    assert contents(root, 3) == {"first"}


def test_an_earlier_releases_version_is_not_replaced_by_another_export_in_its_artifact(root):
    as_in_format_1(root)
    write_artifact(root, "second", content="trained again")
    ensure_intact(Versions(root, "pets"), 2, Progress())
    assert contents(root, 2) == {"second"}


@pytest.mark.parametrize("harm", [flip_a_bit, delete])
def test_a_reservation_is_read_and_restored_from_its_copy(root, harm):
    file = root.name("pets", "versions/2.json")
    sound = storage.read_bytes(file)
    harm(file)
    assert Versions(root, "pets").serving_model == "second"
    assert damaged(root, repair=True) == [(file, True)]
    assert storage.read_bytes(file) == sound


def test_a_serving_version_that_has_gone_is_named_and_brought_back_only_on_request(root):
    storage.remove(root.serving("pets", 2))
    assert open_versions(root, "pets", Progress()).serving == 1
    assert len(damaged(root, repair=True)) == len(FILES)
    assert contents(root, 2) == {"second"}


def test_an_interrupted_publication_is_no_damage(root):
    StageStatus(state="running").write(status_file(root, "second", "pusher"))
    delete(f"{root.serving('pets', 2)}/saved_model.pb")
    assert root.serving("pets") not in str(damaged(root))
    assert open_versions(root, "pets", Progress()).serving == 1


def test_clean_keeps_the_artifact_that_a_damaged_version_needs(tmp_path):
    root = Root(str(tmp_path))
    key = "0123456789abcdef"
    write_artifact(root, key, content="model")
    fields = {"baselines": [], "best": key, "run_id": "run", "labels": {}, "images": 0, "counts": {}}
    reservation = Version(model=key, artifacts=[f"evaluator/{key}"], **fields)
    Versions(root, "pets").publish(root.artifact("evaluator", key, "Format-Serving"), reservation)
    delete(f"{root.serving('pets', 1)}/saved_model.pb")
    assert clean(root, None, runs=0, versions=1).artifacts == []
    assert open_versions(root, "pets", Progress()).serving == 1
