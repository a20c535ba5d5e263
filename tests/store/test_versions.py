"""Publishing, rolling back and cleaning, on disk and in a bucket."""

import subprocess
import sys
import threading
import time

import publishing
import pytest
from labelled_data import samples, write_voc
from networks import run_stages
from publishing import publish

from shardline.core import storage
from shardline.core.errors import InputError
from shardline.store import cleaning
from shardline.store.cleaning import clean
from shardline.store.root import Root
from shardline.store.runs import runs_in
from shardline.store.versions import Versions
from shardline.tools.root.rollback import roll_back


@pytest.fixture
def root(place, tmp_path):
    return Root(f"{place}/{tmp_path.name}")


def served(root):
    """The model in each version's folder, as a server sees it."""
    numbers = sorted(int(folder) for folder in storage.children(root.serving("pets")))
    return {number: storage.read_bytes(f"{root.serving('pets', number)}/saved_model.pb").decode() for number in numbers}


def start_publisher(root, models):
    command = [sys.executable, publishing.__file__, root.location, *models]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def stages_that_use_a_folder(root):
    return [status for run in runs_in(root) for status in run.statuses.values() if status.uses]


def test_racing_publishers_never_share_a_version(root):
    models = ["a0", "a1", "a2", "b0", "b1", "b2", "c0", "c1", "c2"]
    publishers = [start_publisher(root, own_models) for own_models in (models[:3], models[3:6], models[6:])]
    for publisher in publishers:
        publisher.stdout.readline()  # it is ready
    for publisher in publishers:
        publisher.stdin.write(b"\n")
        publisher.stdin.close()
    assert [publisher.wait(120) for publisher in publishers] == [0, 0, 0]

    found = served(root)
    assert list(found) == list(range(1, 10))
    assert sorted(found.values()) == models
    assert found == {number: version.model for number, version in Versions(root, "pets").retained.items()}


def test_a_half_copied_version_is_not_served_and_its_number_not_used_again(root):
    publish(root, "a")
    publish(root, "b")
    storage.remove(f"{root.serving('pets', 2)}/saved_model.pb")
    versions = Versions(root, "pets")
    assert versions.serving == 1
    assert versions.number_of("b") is None

    publish(root, "b")
    assert served(root) == {1: "a", 3: "b"}


def test_each_rollback_goes_further_back_and_never_to_a_withdrawn_model(root):
    for model in "abc":
        publish(root, model)
    assert roll_back(root, name=None, to=None).restored == 2
    assert roll_back(root, name=None, to=None).restored == 1
    with pytest.raises(InputError, match="no earlier model than that of version 5"):
        roll_back(root, name=None, to=None)

    publish(root, "d")
    roll_back(root, name="pets", to=None)
    roll_back(root, name="pets", to=3)
    assert "".join(served(root).values()) == "abcbadac"
    assert Versions(root, "pets").withdrawn == {"a", "b", "d"}


def test_clean_keeps_the_newest_the_best_and_the_one_to_roll_back_to(root):
    for model in "abcde":
        best = "a" if model == "a" else "b"
        publish(root, model, best=best, labels={ord(model): model})
    for model in ("other", "another", "last"):
        publish(root, model, name="birds")

    assert clean(root, "pets", runs=1, versions=1, dry_run=True).versions == {"pets": [1, 3]}
    assert len(served(root)) == 5

    assert clean(root, "pets", runs=1, versions=1).bytes == 4
    assert served(root) == {2: "b", 4: "d", 5: "e"}
    versions = Versions(root, "pets")
    assert versions.baselines == [5, 2]
    assert versions.number_of("a") == 1
    assert len(versions.labels) == 5


def test_the_leader_of_a_class_is_a_baseline_and_is_kept_until_it_is_rolled_back(root):
    for model in "abcd":
        publish(root, model)
    publish(root, "e", best="c", leaders=["a", "c"])
    clean(root, "pets", runs=1, versions=1)
    assert served(root) == {1: "a", 3: "c", 4: "d", 5: "e"}
    assert Versions(root, "pets").baselines == [5, 3, 1]

    roll_back(root, name="pets", to=1)
    roll_back(root, name="pets", to=5)
    assert Versions(root, "pets").baselines == [7, 3]


def test_clean_spares_an_unfinished_run_until_it_is_abandoned(tmp_path, monkeypatch):
    data = tmp_path / "data"
    write_voc(data, samples(12))
    request, manifests = run_stages(data, tmp_path / "root", {}, until="transform")
    root = request.root
    users_folder = tmp_path / "root/transform/my notes"
    users_folder.mkdir()
    assert clean(root, None, runs=0, versions=1).bytes == 0

    monkeypatch.setattr(cleaning, "ABANDONED_AFTER", 0)
    cleaned = clean(root, None, runs=0, versions=1)
    assert cleaned.artifacts == [root.below(manifest.path(root)) for manifest in manifests.values()]
    assert cleaned.runs == [request.run_id]
    assert cleaned.cached_files == 12
    assert list(users_folder.parent.iterdir()) == [users_folder]


def test_a_stage_waits_for_a_cleaning_that_has_not_seen_it(tmp_path):
    data = tmp_path / "data"
    write_voc(data, samples(12))
    request, manifests = run_stages(data, tmp_path / "root", {}, until="example_gen")
    root = request.root
    artifact = manifests["example_gen"].path(root)

    second_run = threading.Thread(target=run_stages, args=(data, root.location, {}, "example_gen"))
    with storage.lock(root.cleaning):
        second_run.start()
        while second_run.is_alive() and len(stages_that_use_a_folder(root)) < 2:
            time.sleep(0.02)
        second_run.join(0.3)  # a stage that did not wait would reuse the artifact and end here
        storage.remove(artifact)
    second_run.join()
    assert storage.is_file(f"{artifact}/manifest.json")


@pytest.mark.parametrize(
    ("labels", "conflict"),
    [
        ({1: "A", 2: "a", 3: "CAT", 4: "B"}, ""),
        ({2: "a", 3: "cat", 4: "Cat"}, ""),
        ({1: "a", 2: "A"}, "'a' has id 1, but has been served as 2"),
        ({4: "CAT"}, "'CAT' has id 4, but has been served as 3"),
    ],
)
def test_case_tells_served_classes_apart_only_where_it_has_to(tmp_path, labels, conflict):
    root = Root(str(tmp_path))
    publish(root, "model", labels={1: "A", 2: "a", 3: "cat"})
    assert Versions(root, "pets").label_conflict(labels) == conflict
