"""`submit` and `schedule` with Google's real client, which takes seconds to import, against a stand-in."""

import json
import socket

import pytest
from loopback import free_port
from strict_bucket import strict_bucket
from typer.testing import CliRunner

from shardline.cli.main import app
from shardline.core.errors import InputError, ShardlineError

pytestmark = pytest.mark.heavy

IMAGE = "--set=cluster.image=registry.example.com/shardline"
CATS = ("gs://bucket/cats", "--root=gs://bucket/root", IMAGE)
PLACE = "projects/my-project/locations/europe-west4"
NIGHTLY = "--cron=30 3 * * 7"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    """No credentials can be found, and no other host can be looked up, Google's metadata address included."""
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    monkeypatch.setenv("no_proxy", "*")
    look_up = socket.getaddrinfo

    def look_up_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)


@pytest.fixture
def server():
    from vertex_stand_in import vertex_stand_in

    with vertex_stand_in() as server:
        yield server


@pytest.fixture
def shardline(server):
    address = ["--target=vertex", f"--host={server.host}", "--project=my-project", "--region=europe-west4"]
    return lambda command, *more: CliRunner().invoke(app, [command, *address, *more], catch_exceptions=False)


@pytest.fixture
def schedule(shardline):
    return lambda *more: json.loads(shardline("schedule", *more, "--json").stdout)


@pytest.fixture
def wait(shardline, tmp_path):
    """Runs `submit --wait` as someone who may not read the bucket."""
    with strict_bucket(tmp_path / "cache") as bucket:
        bucket.fault = lambda call: 403
        yield lambda: shardline("submit", *CATS, "--wait", "--json")


def states(server):
    return [(schedule.cron, schedule.state.name) for schedule in server.schedules]


def test_submit_creates_a_job_and_prints_its_link(server, shardline):
    printed = json.loads(shardline("submit", *CATS, "--json").stdout)
    [job] = server.jobs
    assert job.name == f"{PLACE}/pipelineJobs/{printed['run_id']}"
    assert printed["link"].endswith(f"/locations/europe-west4/pipelines/runs/{printed['run_id']}?project=my-project")
    assert job.runtime_config.parameter_values == {"data": CATS[0], "root": "gs://bucket/root", "name": "cats"}
    assert job.runtime_config.gcs_output_directory == "gs://bucket/root/vertex"
    assert (job.display_name, job.service_account) == ("cats", "")
    assert [headers["Authorization"] for headers in server.headers] == [None]


@pytest.mark.parametrize(
    ("account", "email"),
    [("shardline", "shardline@my-project.iam.gserviceaccount.com"), ("ml@example.com", "ml@example.com")],
)
def test_a_tpu_job_runs_under_the_chosen_account(server, shardline, account, email):
    shardline("submit", *CATS, f"--set=cluster.service_account={account}", "--set=train.accelerator=tpu")
    assert server.jobs[0].service_account == email


def succeed_with_metrics(metrics):
    def carry_out(job):
        yield "QUEUED"
        outputs = {"metrics": {"artifacts": [{"metadata": metrics}]}, "report": {"artifacts": [{}]}}
        job.job_detail = {"task_details": [{"task_name": "evaluator", "outputs": outputs}]}
        yield "SUCCEEDED"

    return carry_out


@pytest.mark.parametrize(("blessed", "status"), [(True, 0), (False, 3)])
def test_wait_takes_the_verdict_from_the_metric(server, wait, blessed, status):
    server.carry_out = succeed_with_metrics({"blessed": int(blessed), "eval_AP50": 0.4})
    result = wait()
    assert (result.exit_code, json.loads(result.stdout)["blessed"]) == (status, blessed)


@pytest.mark.parametrize(("state", "words"), [("SUCCEEDED", "verdict is unknown"), ("CANCELLED", "ended as CANCELED")])
def test_wait_fails_without_a_verdict(server, wait, state, words):
    server.carry_out = lambda job: [state]
    with pytest.raises(ShardlineError, match=f"{words}.*pipelines/runs/shardline-"):
        wait()


@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [(403, InputError, "roles/aiplatform.user"), (400, InputError, "--region"), (503, ShardlineError, "Try again")],
)
def test_a_refusal_is_explained(server, shardline, status, kind, words):
    server.fault = lambda method, path: status
    with pytest.raises(kind, match=rf"{PLACE}: .*\(injected by the test\).*{words}"):
        shardline("submit", *CATS)


@pytest.mark.parametrize(
    ("scheme", "words", "status"), [("http", "does not answer", 1), ("https", "application-default login", 2)]
)
def test_no_answer_and_no_credentials_are_explained(shardline, scheme, words, status):
    with pytest.raises(ShardlineError, match=words) as caught:
        shardline("submit", *CATS, f"--host={scheme}://127.0.0.1:{free_port()}")
    assert caught.value.exit_status == status


def test_a_schedule_is_created_updated_paused_and_removed(server, schedule):
    assert schedule(*CATS, NIGHTLY)["change"] == "created"
    assert states(server) == [("30 3 * * 0", "ACTIVE")]
    assert server.schedules[0].max_concurrent_active_run_count == 1
    assert schedule(*CATS, NIGHTLY)["change"] == "unchanged"
    assert schedule(*CATS, NIGHTLY, "--set=train.steps=9")["change"] == "updated"
    assert states(server) == [("30 3 * * 0", "ACTIVE")]

    assert schedule("--pause", "--name=cats")["paused"]
    assert schedule("--pause", "--name=cats")["paused"]
    assert schedule(*CATS, "--cron=@hourly")["paused"]
    assert states(server) == [("0 * * * *", "PAUSED")]
    assert not schedule("--resume", "--name=cats")["paused"]

    schedule(*CATS, NIGHTLY, "--name=dogs")
    listed = [(entry["name"], entry["cron"], entry["root"]) for entry in schedule("--list")["schedules"]]
    assert listed == [("cats", "0 * * * *", "gs://bucket/root"), ("dogs", "30 3 * * 0", "gs://bucket/root")]
    assert schedule("--remove", "--name=dogs")["change"] == "removed"
    assert states(server) == [("0 * * * *", "ACTIVE")]


def test_an_update_waits_for_the_run_in_progress(server, schedule):
    schedule(*CATS, NIGHTLY)
    job = server.trigger(server.schedules[0])
    with pytest.raises(ShardlineError, match="while its run is in progress"):
        schedule(*CATS, "--cron=@hourly")
    job.state = "PIPELINE_STATE_CANCELLED"
    assert schedule(*CATS, "--cron=@hourly")["change"] == "updated"


def test_an_update_that_fails_leaves_the_old_schedule_alone(server, schedule):
    schedule(*CATS, NIGHTLY)
    server.fault = lambda method, path: 503 if path.endswith(":pause") else None
    with pytest.raises(ShardlineError, match="Vertex failed"):
        schedule(*CATS, "--cron=@hourly")
    assert states(server) == [("30 3 * * 0", "ACTIVE")]
