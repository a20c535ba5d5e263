"""The container images, and the pipeline with each stage in a container."""

import json
import signal
import tarfile
from pathlib import Path

import pytest
from command import SHARDLINE, as_json, assignments, shardline
from processes import eventually, started, wait_until

from shardline.tools.data.demo import write_demo_data

PRINT_USER_AND_BYTECODE = """
import os, sys, kfp.dsl, shardline.cli.main as main
compiled = [os.path.exists(module.__cached__) for module in (kfp.dsl, main)]
print(os.getuid(), os.access(sys.prefix, os.W_OK), compiled)
"""
POST_AN_IMAGE = """
import importlib.util, json, os, urllib.request
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
answer = json.load(direct.open("http://127.0.0.1:8501/predict", open("/image.jpg", "rb").read()))
print(os.getuid(), importlib.util.find_spec("tensorflow"), answer["task"])
"""
IMPORT_AND_PRINT_TENSORFLOWS = """
import importlib.metadata, shardline.training.step
installed = {package.name.replace("_", "-") for package in importlib.metadata.distributions()}
print(sorted(installed & {"tensorflow", "tensorflow-tpu", "libtpu"}))
"""


@pytest.fixture
def in_containers(podman, tmp_path):
    podman.image("cpu")
    return ["--root", tmp_path / "root", "--runner=docker", f"--set=cluster.image={podman.repository}"]


@pytest.fixture(scope="module")
def tpu(podman):
    """The TPU image's target. A wrong pin, a registry that is down and any other failure of the build are errors."""
    try:
        podman.image("tpu")
    except AssertionError as failure:
        if "libtpu was not found in the package registry" in " ".join(str(failure).split()):
            pytest.skip("the package registry does not offer libtpu, so the TPU image cannot be built")
        raise
    return "tpu"


def test_the_pipeline_runs_in_containers_to_a_blessed_model(podman, in_containers, tmp_path):
    data = str(tmp_path / "python3 shapes")
    write_demo_data(data, 60)
    result = as_json("run", data, *in_containers, *assignments({"model.image_size": 128, "train.steps": 100}))

    assert result["blessed"]
    assert result["metrics"]["eval"]["AP50"] >= result["min_score"] > 0
    assert Path(result["model"], "saved_model.pb").is_file()
    assert Path(result["report"]).is_file()
    events = podman("events", "--stream=false", "--filter=event=start", "--format=json").stdout.splitlines()
    ours = [event for event in map(json.loads, events) if result["run_id"] in (event["Attributes"] or {}).values()]
    assert [event["Image"] for event in ours] == 5 * [podman.image("cpu")]


def test_bad_data_in_a_container_gets_its_message(in_containers, tmp_path):
    (tmp_path / "empty").mkdir()
    assert str(tmp_path / "empty") in shardline("run", tmp_path / "empty", *in_containers, status=2).stderr


def test_a_missing_image_is_not_pulled(in_containers, shapes):
    refusal = shardline("run", shapes, *in_containers, "--set=cluster.image=localhost/absent:1", status=2)
    assert "--target cpu -t localhost/absent:1-cpu" in refusal.stderr


@pytest.mark.parametrize(("stopped", "status"), [("container", 1), ("command", 128 + signal.SIGTERM)])
def test_a_run_that_is_cut_short_fails_and_leaves_no_container(
    podman, in_containers, shapes, tmp_path, stopped, status
):
    def containers():
        [run] = (tmp_path / "root/runs").iterdir()
        return podman("ps", "--quiet", f"--filter=label=shardline.run={run.name}").stdout.split()

    endless = assignments({"model.image_size": 64, "train.steps": 100_000, "train.patience": 0})
    with started(SHARDLINE, "run", shapes, *in_containers, *endless) as command:
        wait_until(lambda: any(tmp_path.glob("root/runs/*/trainer.json")), command)
        [trainer] = containers()
        if stopped == "container":
            podman("kill", trainer)
        else:
            command.terminate()
        assert command.wait(120) == status
    assert containers() == []


@pytest.mark.parametrize("target", ["cpu", "tpu"])
def test_an_image_is_unprivileged_and_compiled(podman, target, request):
    if target == "tpu":
        request.getfixturevalue("tpu")
    assert podman.run(target, "python3", "-c", PRINT_USER_AND_BYTECODE).stdout == "1000 False [True, True]\n"


def test_the_serve_image_answers_with_an_export_and_has_no_tensorflow(podman, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored_roots/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shardline("export", "root/serving/squares", "--out=model.onnx", "--data=squares", cwd=tmp_path)
    image = min(tmp_path.glob("squares/*.jpg"))
    mounts = [f"--volume={tmp_path}/model.onnx:/model.onnx:ro", f"--volume={image}:/image.jpg:ro"]
    container = podman.run("serve", options=["--detach", *mounts]).stdout.strip()
    try:
        eventually(lambda: "Serving model" in podman("logs", container).stderr)
        assert podman("exec", container, "python3", "-c", POST_AN_IMAGE).stdout == "1000 None detection\n"
    finally:
        podman("rm", "--force", container)


def test_the_cpu_image_hands_beams_flags_to_its_launcher(podman):
    assert podman.run("cpu", "--id=1", "--logging_endpoint=x").stdout == "boot --id=1 --logging_endpoint=x\n"


@pytest.mark.parametrize(
    ("folder", "added"), [("/tmp/new/folder", ""), ("/var/opt/google", " --semi_persist_dir=/tmp/beam")]
)
@pytest.mark.parametrize("separator", ["=", " "])
def test_a_beam_worker_stages_files_where_its_user_may_write(podman, folder, added, separator):
    flags = f"--id=1 --semi_persist_dir{separator}{folder}"
    assert podman.run("cpu", *flags.split()).stdout == f"boot {flags}{added}\n"


def test_the_tpu_image_imports_the_training_step(podman, tpu):
    done = podman.run(tpu, "python3", "-c", IMPORT_AND_PRINT_TENSORFLOWS)
    assert done.stdout.endswith("['libtpu', 'tensorflow-tpu']\n")


def test_the_tpu_image_says_that_there_is_no_tpu(podman, tpu, shapes):
    command = ["shardline", "run", "/data", "--root=/tmp/root"]
    settings = assignments({"train.accelerator": "tpu", "model.weights": "none"})
    refusal = podman.run(tpu, *command, *settings, options=[f"--volume={shapes}:/data:ro"], status=2)
    assert "no TPU" in refusal.stderr
    assert "Traceback" not in refusal.stderr


@pytest.mark.parametrize(("mode", "cause"), [(0o666, "no TPU answered"), (0o600, "user 1000 may not open /dev/vfio/0")])
def test_a_device_file_without_a_usable_chip_is_explained(podman, tpu, shapes, tmp_path, mode, cause):
    device = tmp_path / "device"
    device.touch()
    device.chmod(mode)
    command = ["shardline", "run", "/data", "--root=/tmp/root"]
    settings = assignments({"train.accelerator": "tpu", "model.weights": "none"})
    mounts = [f"--volume={shapes}:/data:ro", f"--volume={device}:/dev/vfio/0"]
    refusal = podman.run(tpu, *command, *settings, options=mounts, status=2)
    assert cause in " ".join(refusal.stderr.split())
