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
from strict_bucket import strict_bucket

from shardline.core import storage
from shardline.core.errors import InputError
from shardline.store import cleaning
from shardline.store.cleaning import clean
from shardline.store.root import Root
from shardline.store.runs import runs_in
from shardline.store.versions import Versions
from shardline.tools.root.rollback import roll_back


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with strict_bucket(tmp_path_factory.mktemp("cache")) as server:
        yield server


@pytest.fixture(params=["disk", "bucket"])
def root(request, tmp_path):
    if request.param == "disk":
        return Root(str(tmp_path / "root"))
    return Root(f"{request.getfixturevalue('bucket').location}/{tmp_path.name}")


def served(root):
    """As a server sees it."""
    folders = sorted(map(int, storage.children(root.serving("pets"))))
    return {n: storage.read_bytes(f"{root.serving('pets', n)}/saved_model.pb").decode() for n in folders}


def test_racing_publishers_never_share_a_version(root):
    models = [[f"{process}{number}" for number in range(3)] for process in "abc"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, publishing.__file__, root.location, *own], **pipes) for own in models]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
        racer.stdin.close()
    assert [racer.wait(120) for racer in racers] == [0, 0, 0]
    assert list(found := served(root)) == list(range(1, 10))
    assert sorted(found.values()) == [model for own in models for model in own]
    assert found == {number: version.model for number, version in Versions(root, "pets").retained.items()}


def test_a_half_copied_version_is_not_served_and_its_number_not_used_again(root):
    publish(root, "a"), publish(root, "b")
    storage.remove(f"{root.serving('pets', 2)}/saved_model.pb")
    assert (Versions(root, "pets").serving, Versions(root, "pets").number_of("b")) == (1, None)
    publish(root, "b")
    assert served(root) == {1: "a", 3: "b"}


def test_each_rollback_goes_further_back_and_never_to_a_withdrawn_model(root):
    for model in "abc":
        publish(root, model)
    assert [roll_back(root, None, None).restored for _ in range(2)] == [2, 1]
    with pytest.raises(InputError, match="no earlier model than that of version 5"):
        roll_back(root, None, None)
    publish(root, "d")
    roll_back(root, "pets", None), roll_back(root, "pets", 3)
    assert "".join(served(root).values()) == "abcbadac"
    assert Versions(root, "pets").withdrawn == {"a", "b", "d"}


def test_clean_keeps_the_newest_the_best_and_the_one_to_roll_back_to(root):
    for model in "abcde":
        publish(root, model, best="a" if model == "a" else "b", labels={ord(model): model})
    publish(root, "other", name="birds"), publish(root, "another", name="birds"), publish(root, "last", name="birds")
    assert clean(root, "pets", runs=1, versions=1, dry_run=True).versions == {"pets": [1, 3]}
    assert len(served(root)) == 5
    assert clean(root, "pets", runs=1, versions=1).bytes == 4
    assert served(root) == {2: "b", 4: "d", 5: "e"}
    versions = Versions(root, "pets")
    assert (versions.rivals, versions.number_of("a"), len(versions.labels)) == ([5, 2], 1, 5)


def test_clean_spares_an_unfinished_run_until_it_is_abandoned(tmp_path, monkeypatch):
    write_voc(data := tmp_path / "data", samples(12))
    request, done = run_stages(data, tmp_path / "root", {}, until="transform")
    (mine := tmp_path / "root/transform/my notes").mkdir()
    assert clean(request.root, None, runs=0, versions=1).bytes == 0
    monkeypatch.setattr(cleaning, "ABANDONED_AFTER", 0)
    cleaned = clean(request.root, None, runs=0, versions=1)
    assert cleaned.artifacts == [request.root.below(manifest.path(request.root)) for manifest in done.values()]
    assert (cleaned.runs, cleaned.cached_files, list(mine.parent.iterdir())) == ([request.run_id], 12, [mine])


def test_a_stage_waits_for_a_cleaning_that_has_not_seen_it(tmp_path):
    write_voc(tmp_path / "data", samples(12))
    request, done = run_stages(tmp_path / "data", tmp_path / "root", {}, until="example_gen")
    root, folder = request.root, done["example_gen"].path(request.root)
    again = threading.Thread(target=run_stages, args=(tmp_path / "data", root.location, {}, "example_gen"))
    with storage.lock(root.cleaning):
        again.start()
        while again.is_alive() and sum(bool(s.uses) for run in runs_in(root) for s in run.statuses.values()) < 2:
            time.sleep(0.02)
        again.join(0.3)
        storage.remove(folder)
    again.join()
    assert storage.is_file(f"{folder}/manifest.json")
