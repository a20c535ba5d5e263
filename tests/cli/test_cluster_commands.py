import json

import pytest
import yaml
from kfp_stand_in import BLESSED_METRICS, REFUSED_METRICS, REFUSED_PUSH, REPORT
from labelled_data import put
from loopback import free_port
from strict_bucket import strict_bucket
from typer.testing import CliRunner

from shardline.cli.main import app
from shardline.core import storage
from shardline.core.data.dataset import Dataset
from shardline.core.errors import InputError, ShardlineError
from shardline.pipelines.cluster.address import Address
from shardline.store.manifests import Evaluation, Examples, Push, Records, TrainerManifest
from shardline.store.status import StageStatus

IMAGE = "--set=cluster.image=registry.example.com/shardline"


def shardline(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.fixture
def submit(server, tmp_path):
    """Submits to a cluster whose volume is mounted here too."""
    volume = ["--set=cluster.volume=nfs", f"--set=cluster.volume_path={tmp_path}"]
    place = [tmp_path / "cats", "--root", tmp_path / "root", "--host", server.host, IMAGE, *volume]
    return lambda *more: shardline("submit", *place, *more)


def test_compile_writes_the_file(tmp_path):
    assert shardline("compile", "--out", tmp_path / "p.yaml", "--set=data.label_map=gs://far/away.pbtxt").exit_code == 0
    assert next(yaml.safe_load_all((tmp_path / "p.yaml").read_text()))["pipelineInfo"]["name"] == "shardline"


def test_compile_for_vertex_writes_one_document_and_warns_of_the_default_image(tmp_path):
    warning = shardline("compile", "--out", tmp_path / "p.yaml", "--target", "vertex").stderr
    assert yaml.safe_load((tmp_path / "p.yaml").read_text())["pipelineInfo"]["name"] == "shardline"
    assert "--set cluster.image=" in warning


@pytest.mark.parametrize("command", [["submit"], ["schedule", "--cron", "0 3 * * *"]])
def test_further_data_reach_the_pods_in_the_settings(server, command):
    options = ["--root=gs://bucket/root", "--host", server.host, IMAGE]
    with pytest.raises(InputError, match="DATA /dogs: the cluster's pods cannot reach"):
        shardline(*command, "gs://bucket/cats", "/dogs", *options)
    assert shardline(*command, "gs://bucket/cats", "gs://bucket/dogs/", *options).exit_code == 0
    [launch] = server.runs or server.recurring_runs
    parameters = launch.pipeline_spec["pipeline_spec"]["root"]["inputDefinitions"]["parameters"]
    assert launch.runtime_config.parameters["data"] == "gs://bucket/cats"
    assert json.loads(parameters["settings"]["defaultValue"])["data"] == {"more": ["gs://bucket/dogs"]}


@pytest.mark.parametrize("command", [["submit"], ["schedule", "--cron", "0 3 * * *"]])
def test_the_default_image_is_refused_unless_it_is_on_the_nodes(server, command):
    arguments = [*command, "gs://bucket/cats", "--root=gs://bucket/root", "--host", server.host]
    with pytest.raises(InputError, match=r"cannot pull shardline:.*cluster\.image=.*cluster\.image_on_nodes=true"):
        shardline(*arguments)
    assert not server.experiments
    assert shardline(*arguments, "--set=cluster.image_on_nodes=true").exit_code == 0
    [launch] = server.runs or server.recurring_runs
    pods = launch.pipeline_spec["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert [pod["imagePullPolicy"] for pod in pods.values()] == 5 * ["Never"]


def test_submit_starts_a_run_and_prints_its_link(server):
    place = ["gs://bucket/cats/", "--root=gs://bucket/root", "--host", server.host, IMAGE]
    printed = shardline("submit", *place, "--namespace=team", "--set=train.accelerator=tpu", "--json").stdout
    [run] = server.runs
    [experiment] = server.experiments
    assert json.loads(printed) == {"run_id": run.run_id, "link": f"{server.host}/#/runs/details/{run.run_id}"}
    assert run.runtime_config.parameters == {"data": "gs://bucket/cats", "root": "gs://bucket/root", "name": "cats"}
    assert run.service_account == "shardline"
    assert run.experiment_id == experiment.experiment_id
    assert experiment.namespace == "team"
    assert "gke-tpu-topology" in json.dumps(run.pipeline_spec["platform_spec"])


@pytest.mark.parametrize(
    ("health", "retries_a_lost_node"),
    [({"tag_name": "2.17.3"}, False), ({"apiServerTagName": "2.18.0"}, True), ({"tag_name": "unknown"}, False)],
)
def test_the_pipeline_is_fitted_to_the_servers_version(server, submit, health, retries_a_lost_node):
    server.health = health
    submit()
    assert ("POLICY_ALWAYS" in json.dumps(server.runs[0].pipeline_spec)) == retries_a_lost_node
    assert "kfp_version" not in json.dumps(server.runs[0].pipeline_spec), "an earlier image would refuse the setting"


def test_too_old_a_server_is_refused(server, submit):
    server.health = {"tag_name": "2.4.1"}
    with pytest.raises(InputError, match=r"2\.4\.1, and Shardline needs 2\.5.*cluster\.kfp_version"):
        submit()
    assert submit("--set=cluster.kfp_version=2.5").exit_code == 0


def test_on_multi_user_kubeflow_a_run_gets_the_profiles_account(server, submit):
    server.health = {"multi_user": True}
    with pytest.raises(InputError, match=r"multi-user Kubeflow.*--namespace"):
        submit()
    submit("--namespace=team")
    submit("--namespace=team", "--set=cluster.service_account=shardline")
    assert [run.service_account for run in server.runs] == [None, "shardline"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--host: it is missing"),
        (["--host=http://127.0.0.1:9", "--region=us-west1"], "Add --target vertex"),
        (["--target=vertex", "--namespace=team"], "Vertex has no namespaces"),
        (["--target=vertex", "--region=us-west1-c"], "not a zone"),
        (["--target=vertex", "--project=My Project"], "not a project's id"),
        (["--target=vertex", "--root=runs"], "--root runs: Vertex keeps its artifacts in the root"),
        (["--target=vertex", "--set=cluster.image=shardline"], "Vertex cannot pull"),
    ],
)
def test_options_that_do_not_fit_the_target_are_refused_before_connecting(options, words, monkeypatch):
    monkeypatch.delattr(Address, "connect")
    with pytest.raises(InputError, match=words):
        shardline("submit", "gs://bucket/cats", "--root=gs://bucket/root", IMAGE, *options)


@pytest.mark.parametrize(
    "place",
    [
        ["cats", "--root=gs://bucket/root"],
        ["gs://bucket/cats"],
        ["gs://bucket/cats", "--root=gs://bucket/root", "--set=data.label_map=map.pbtxt"],
    ],
)
def test_a_path_out_of_the_pods_reach_is_refused_first(server, place, tmp_path, monkeypatch):
    put(tmp_path / "map.pbtxt", "")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="pods cannot reach"):
        shardline("submit", *place, "--host", server.host)
    assert not server.runs and not server.experiments


def write_finished_run(folder, blessed):
    """The files that the five stages leave in a run's folder."""
    summary = Dataset("detection", "voc", {1: "cat"}, [], "folders").summary()
    records = {"task": "detection", "labels": {}, "image_size": (64, 64), "statistics": {}, "splits": {}}
    scores = {"metric": "AP50", "metrics": {"eval": {"AP50": 0.4}}, "per_class": {}, "min_score": 0.3}
    verdict = {"blessed": blessed, "refusals": [] if blessed else ["too low"], "comparisons": []}
    for manifest in (
        Examples(fingerprint="", labels={}, summary=summary, counts={}),
        Records(**records, resized=0, findings=[]),
        TrainerManifest(records="", name="", weights="", best_step=1, history=[]),
        Evaluation(examples="", records="", model="", baselines=[], **scores, **verdict),
        Push(version=1 if blessed else None, published=blessed, serving_version=1, name="cats", **verdict),
    ):
        manifest.write(f"{folder}/{manifest.stage}.manifest.json")
        StageStatus(state="done").write(f"{folder}/{manifest.stage}.json")


@pytest.mark.parametrize(("blessed", "status"), [(True, 0), (False, 3)])
def test_wait_passes_on_the_verdict(server, submit, tmp_path, blessed, status):
    def carry_out(run):
        yield "RUNNING"
        yield 502  # one failed poll does not end the wait
        write_finished_run(tmp_path / "root/runs" / run.run_id, blessed)
        yield "SUCCEEDED"

    server.carry_out = carry_out
    result = submit("--wait", "--json")
    assert (result.exit_code, json.loads(result.stdout)["blessed"]) == (status, blessed)


def test_wait_passes_on_a_stages_error(server, submit, tmp_path):
    def carry_out(run):
        failed = StageStatus(state="failed", error="cats: no labels", exit_status=2)
        failed.write(f"{tmp_path}/root/runs/{run.run_id}/example_gen.json")
        return ["FAILED"]

    server.carry_out = carry_out
    with pytest.raises(InputError, match="cats: no labels"):
        submit("--wait")


@pytest.mark.parametrize("state", ["FAILED", "CANCELED"])
def test_wait_links_to_a_run_that_recorded_no_error(server, submit, state):
    server.carry_out = lambda run: [state]
    with pytest.raises(ShardlineError, match=f"ended as {state}.*runs/details"):
        submit("--wait")


@pytest.mark.parametrize(
    ("artifacts", "status"), [(BLESSED_METRICS, 0), (REFUSED_METRICS, 3), (BLESSED_METRICS + REFUSED_PUSH, 3)]
)
def test_wait_takes_the_verdict_from_kfp_if_it_cannot_read_the_root(server, submit, monkeypatch, artifacts, status):
    server.artifacts = REPORT + artifacts
    server.token = "letmein"
    monkeypatch.setenv("KFP_TOKEN", "letmein")
    result = submit("--wait", "--json", f"--host={server.host}/pipeline")
    assert (result.exit_code, json.loads(result.stdout)["blessed"]) == (status, status == 0)


@pytest.mark.parametrize(("fault", "words"), [(None, "no metric"), (404, "status 404"), (200, "did not answer")])
def test_wait_fails_if_there_is_no_verdict_anywhere(server, submit, fault, words):
    server.artifacts = REPORT
    server.fault = lambda method, path: fault if "ml_metadata" in path else None
    with pytest.raises(ShardlineError, match=f"verdict is unknown.*{words}.*runs/details") as raised:
        submit("--wait")
    assert raised.value.exit_status == 1


def test_a_token_is_asked_for_and_sent(server, submit, monkeypatch):
    server.token = "letmein"
    monkeypatch.delenv("KFP_TOKEN", raising=False)
    with pytest.raises(InputError, match=r"access was refused \(no identity\).*KFP_TOKEN"):
        submit()
    monkeypatch.setenv("KFP_TOKEN", "letmein")
    assert submit().exit_code == 0


@pytest.mark.parametrize(("status", "exit_status"), [(400, 2), (429, 1), (503, 1)])
def test_a_busy_server_is_no_bad_input(server, submit, status, exit_status):
    server.fault = lambda method, path: status
    with pytest.raises(ShardlineError) as caught:
        submit()
    assert caught.value.exit_status == exit_status


def test_a_faulty_host_is_explained(submit):
    with pytest.raises(ShardlineError, match="no KFP server answers") as caught:
        submit(f"--host=http://127.0.0.1:{free_port()}")
    assert caught.value.exit_status == 1  # it may be restarting
    with pytest.raises(InputError, match="not a web address"):
        submit("--host=")


def test_upload_copies_only_what_changed(tmp_path):
    for name in ("a.jpg", "sub/b.jpg", "gone.jpg", ".git/config", "runs/shardline-root.json", "runs/large"):
        put(tmp_path / "data" / name, b"1234")
    with strict_bucket(tmp_path / "cache") as bucket:
        command = ["upload", tmp_path / "data", f"{bucket.location}/data", "--json"]
        assert json.loads(shardline(*command).stdout)["copied"] == 3
        put(tmp_path / "data/a.jpg", b"4321")
        (tmp_path / "data/gone.jpg").unlink()
        bucket.calls.clear()
        again = json.loads(shardline(*command).stdout)
        assert again == {"copied": 1, "unchanged": 1, "bytes": 4, "only_in_bucket": ["gone.jpg"]}
        assert (bucket.names("upload"), bucket.names("download")) == (["data/a.jpg"], [])
        assert storage.read_bytes(f"{bucket.location}/data/a.jpg") == b"4321"
