"""Beam's job service runs the steps inside the cpu image, which shares no disk with the stage."""

import os
import uuid

import pytest
from command import as_json, shardline
from loopback import free_port
from processes import listens, started, wait_until

from shardline.core import storage


@pytest.fixture(scope="module")
def image(podman):
    """Built before the bucket closes the way to the package registry."""
    return podman.image("cpu")


@pytest.fixture
def on_job_service(podman, image, bucket):
    """The option that sends Beam's work to a job service in a container."""
    port = free_port()
    name = f"beam-{uuid.uuid4().hex[:8]}"
    options = ["--rm", "--pull=never", "--network=host", f"--name={name}", "--env=NO_GCE_CHECK=true"]
    options.append(f"--env=STORAGE_EMULATOR_HOST={os.environ['STORAGE_EMULATOR_HOST']}")
    service = ["python3", "-m", "apache_beam.runners.portability.local_job_service_main", f"--port={port}"]
    with started("podman", "run", *options, image, *service) as container:
        try:
            wait_until(lambda: listens(port), container)
            # Any other kind of environment opens ports on all interfaces.
            flags = f"--runner=PortableRunner --job_endpoint=localhost:{port}"
            yield f"--set=beam.options={flags} --environment_type=beam:env:embedded_python:v1"
        finally:
            podman("rm", "--force", "--time=0", name)


def records(data, root, *options):
    """The bytes of each shard that Transform writes."""
    as_json("stage", "example_gen", data, "--root", root, *options)
    folder = as_json("stage", "transform", data, "--root", root, "--set=model.image_size=64", *options)["path"]
    shards = [info.name for info in storage.list_files(folder) if info.name.endswith(".tfrecord")]
    return {name: storage.read_bytes(f"{folder}/{name}") for name in shards}


def test_the_job_service_writes_the_same_records(on_job_service, bucket, shapes, tmp_path):
    data = f"{bucket.location}/shapes"
    root = f"{bucket.location}/root"
    shardline("upload", shapes, data)
    local = records(shapes, tmp_path / "root")
    assert len(local) == 2
    assert all(local.values())
    assert records(data, root, on_job_service) == local
    steps = {name.split("/beam/")[1].split("-")[0] for name in bucket.names("upload") if "/results/" in name}
    assert steps == {"checkimages", "writeshards"}
    assert not storage.is_folder(f"{root}/runs/shapes/beam")


def test_workers_that_cannot_reach_the_root_are_explained(on_job_service, shapes, tmp_path):
    failure = shardline("stage", "example_gen", shapes, "--root", tmp_path / "root", on_job_service, status=1)
    assert "reach the data and the root" in failure.stderr
