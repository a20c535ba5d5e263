"""Whole runs with their data and root on a real S3 server."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from command import as_json, assignments
from networks import run_stages, write_squares

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.models.card import read_card
from shardline.pipelines.cluster.uploading import upload_folder
from shardline.pipelines.result import read_result
from shardline.store.cleaning import clean
from shardline.store.root import Root
from shardline.store.versions import Versions
from shardline.tools.root.rollback import roll_back

WEEKLY = {"model.name": "resnet18", "model.image_size": 64, "model.weights": "serving", "train.steps": 50}
WEEKLY |= {"train.batch_size": 16, "gate.min_count": 5}


def add_images(s3, folder, names, seed):
    write_squares(folder / "train", "classification", 16 * len(names), names, seed)
    write_squares(folder / "val", "classification", 6 * len(names), names, seed + 1)
    upload_folder(str(folder), f"{s3.location}/colours", Progress())


def run(data, root):
    request, _ = run_stages(data, root.location, WEEKLY)
    return read_result(request)


def test_racing_runs_train_once_and_a_name_is_retrained_rolled_back_and_cleaned(s3, tmp_path, monkeypatch):
    data = f"{s3.location}/colours"
    root = Root(f"{s3.location}/root")
    add_images(s3, tmp_path / "colours", ("blue", "red"), seed=0)
    with ThreadPoolExecutor(2) as pool:
        racing = [pool.submit(as_json, "run", data, "--root", root.location, *assignments(WEEKLY)) for _ in range(2)]
    results = [future.result() for future in racing]
    assert sorted(result["stages"]["trainer"]["reused"] for result in results) == [False, True]
    assert [result["model"] for result in results] == [f"{root.location}/serving/colours/1"] * 2
    assert results[0]["metrics"]["eval"]["accuracy"] == 1

    s3.forget_calls()
    assert all(stage.reused for stage in run(data, root).stages.values())
    assert not [name for name in s3.names("download") if name.endswith((".jpg", ".tfrecord"))]

    add_images(s3, tmp_path / "colours", ("green",), seed=2)
    full_disk = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full_disk)  # so the records are streamed from the bucket
    copied_shards = set(tmp_path.rglob("*.tfrecord"))
    second = run(data, root)
    assert (second.version, second.metrics["eval"]["accuracy"]) == (2, 1)
    assert [comparison.version for comparison in second.comparisons] == [1]
    assert read_card(second.model).spec.labels == {0: "blue", 1: "red", 2: "green"}
    assert set(tmp_path.rglob("*.tfrecord")) == copied_shards

    assert roll_back(root, name=None, to=None).restored == 1
    assert len(clean(root, None, runs=1, versions=1).runs) == 3
    assert Versions(root, "colours").serving == 3
    assert not [info.name for info in storage.list_files(root.location) if info.name.endswith((".lock", ".partial"))]
