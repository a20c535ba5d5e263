import re
import sys
from pathlib import Path

import pytest
from labelled_data import samples, write_voc
from typer.testing import CliRunner

from shardline.cli.main import app
from shardline.components.base import beam_runner as module
from shardline.components.base.beam_runner import IMAGE_BEAM, IMAGE_PYTHON, beam_runner
from shardline.components.base.container_image import image_name
from shardline.core.errors import InputError
from shardline.core.parallel import beam, beam_versions
from shardline.core.settings.loading import load_settings
from shardline.pipelines.request import require_consistent
from shardline.store.request import Request
from shardline.store.root import Root

CHECKOUT = Path(__file__).parents[3]
DATAFLOW = {"beam.options": "--runner=DataflowRunner", "cluster.image": "my-registry/shardline"}
FLINK = {"beam.options": f"--runner=FlinkRunner --environment_config={image_name('my-registry/shardline')}"}


def request_for(settings, root="gs://bucket/root"):
    return Request("gs://bucket/cats", Root(root), "cats", "run", load_settings(None, settings))


@pytest.fixture
def launcher_with_other_versions(monkeypatch):
    versions = beam_versions.own_versions()._replace(python="3.99", beam="2.99.0")
    monkeypatch.setattr(beam_versions, "own_versions", lambda: versions)


def starts_on_a_cluster(settings):
    with beam_runner(load_settings(None, settings), "gs://bucket/cats", "gs://bucket/root/beam"):
        return beam.on_cluster()


def test_dataflow_needs_an_image_that_it_can_pull_and_cloud_storage():
    with pytest.raises(InputError, match=r"cluster\.image: Dataflow's workers cannot pull shardline:"):
        require_consistent(request_for({"beam.options": "--runner=DataflowRunner"}))
    with pytest.raises(InputError, match="s3://bucket/root: Dataflow's workers cannot reach"):
        require_consistent(request_for(DATAFLOW, root="s3://bucket/root"))
    require_consistent(request_for(DATAFLOW))
    require_consistent(request_for({"beam.options": "--runner=DataflowRunner --sdk_container_image my/own"}))


def test_dataflow_without_its_clients_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.dataflow_v1beta3", None)
    with pytest.raises(InputError, match=r"pip install '\.\[dataflow\]'"):
        starts_on_a_cluster(DATAFLOW)


@pytest.mark.parametrize("settings", [DATAFLOW, FLINK], ids=["dataflow", "flink"])
def test_the_image_needs_a_launcher_with_its_versions(launcher_with_other_versions, monkeypatch, settings):
    words = rf"my-registry/shardline:\S+-cpu has Python {IMAGE_PYTHON} and Beam {IMAGE_BEAM}, .* Python 3\.99 and Beam"
    with pytest.raises(InputError, match=words):
        starts_on_a_cluster(settings)
    assert starts_on_a_cluster(settings | {"beam.worker_python": 3.99, "beam.worker_beam": "2.99.0"})
    monkeypatch.setattr(module, "IMAGE_ENVIRONMENT", module.sys.prefix)
    assert starts_on_a_cluster(settings)


def test_of_other_workers_only_stated_versions_are_known(launcher_with_other_versions):
    own_image = {"beam.options": "--runner=DataflowRunner --sdk_container_image=my/own"}
    assert starts_on_a_cluster(own_image)
    with pytest.raises(InputError, match=r"each worker has Python 3\.12, but the job is started with Python 3\.99\."):
        starts_on_a_cluster(own_image | {"beam.worker_python": "3.12"})


def test_the_images_versions_are_those_of_the_dockerfile():
    dockerfile = (CHECKOUT / "docker/Dockerfile").read_text()
    assert re.search(rf"ARG BASE_IMAGE=python:{IMAGE_PYTHON}\b", dockerfile)
    assert f"ARG BEAM_IMAGE=apache/beam_python{IMAGE_PYTHON}_sdk:{IMAGE_BEAM}\n" in dockerfile
    assert f"VIRTUAL_ENV={module.IMAGE_ENVIRONMENT} " in dockerfile
    assert f"\napache-beam=={IMAGE_BEAM}\n" in (CHECKOUT / "requirements.txt").read_text()


def test_check_works_here_on_data_that_dataflow_cannot_reach(tmp_path):
    write_voc(tmp_path, samples())
    result = CliRunner().invoke(app, ["check", str(tmp_path), "--set=beam.options=--runner=DataflowRunner"])
    assert result.exit_code == 0
    assert f"Dataflow's workers cannot reach {tmp_path}, so this machine does the work" in result.stderr
