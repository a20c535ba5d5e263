"""The parameters of a cluster run, which anyone may have typed."""

import pytest

from shardline.components.base.parameters import cluster_request, compiled_parameter, decode_parameter, encode_parameter
from shardline.core.errors import InputError
from shardline.core.settings.loading import load_settings
from shardline.core.settings.schema import Settings
from shardline.store.request import Request
from shardline.store.root import Root


def request_for(text, compiled, data="gs://bucket/cats.zip", root="gs://bucket/root", name=""):
    """The request of a run with the settings `text`, in a pipeline that was compiled with the settings `compiled`."""
    fixed = Settings.model_validate_json(compiled_parameter(load_settings(None, compiled)))
    return cluster_request(Request(data, Root(root), name, "id", Settings()), text, fixed)


def test_a_run_chooses_its_settings_but_keeps_the_pods():
    request = request_for("train.steps: 5", {"train.accelerator": "tpu", "cluster.image": "mine", "train.seed": 3})
    assert request.settings.train.steps == 5
    assert request.settings.train.seed == 0
    assert request.settings.train.accelerator == "tpu"
    assert request.settings.cluster.image == "mine"
    assert request.name == "cats"


@pytest.mark.parametrize(
    ("text", "compiled", "words"),
    [
        ("train.accelerator: tpu", {}, "asks for tpu, but the pipeline was compiled for auto"),
        ('{"train": {"accelerator": "cpu"}}', {"train.accelerator": "tpu"}, "asks for cpu"),
        ("cluster.memory_gb: 64", {}, "cluster.memory_gb: this run asks for 64"),
        ("train.stepz: 5", {}, "Did you mean train.steps"),
        ("{", {}, "the run parameter settings"),
    ],
)
def test_faulty_settings_are_refused(text, compiled, words):
    with pytest.raises(InputError, match=words):
        request_for(text, compiled)


@pytest.mark.parametrize("root", ["/tmp/root", "/mnt/shardline-2/root", "/mnt/shardline/../root"])
def test_a_root_that_would_vanish_with_the_pod_is_refused(root):
    on_the_volume = request_for("", {"cluster.volume": "nfs"}, root="/mnt/shardline/root")
    assert on_the_volume.root.location == "/mnt/shardline/root"
    with pytest.raises(InputError, match="pods cannot reach"):
        request_for("", {"cluster.volume": "nfs"}, root=root)


def test_a_name_cannot_lead_out_of_the_root():
    with pytest.raises(InputError, match="cannot name a folder"):
        request_for("", {}, name="../other")


def test_any_path_survives_kfp_local():
    path = "/home/python3/{{$.pipeline_job_name}}/\udcff"
    encoded = encode_parameter(path)
    assert "python3" not in encoded
    assert decode_parameter(encoded) == path
