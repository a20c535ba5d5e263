"""A whole run with its data, weights and root in a bucket."""

import collections
import json
import subprocess
import sys

import yaml
from command import as_json, assignments
from kfp_stand_in import kfp_stand_in
from labelled_data import encoded, sample_image

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.models.weights.source import find_weights

# Four steps learn nothing, so the gate is opened. The run in containers passes the default one.
QUICK = {"model.image_size": 64, "train.steps": 4, "gate.min_score": 0}
RUN_COMPILED = """
import json, sys
from kfp import components, local
local.init(runner=local.SubprocessRunner(use_venv=False), pipeline_root=sys.argv[1])
components.load_component_from_text(sys.stdin.read())(**json.loads(sys.argv[2]))
"""


def unreliable():
    """Of each kind of request, some get a 503 and some lose their answer."""
    counts = collections.Counter()
    faults_in_each_23 = {2: 503, 4: "drop"}

    def fault(call):
        if call.kind == "other":
            return None
        counts[call.kind] += 1
        return faults_in_each_23.get(counts[call.kind] % 23)

    return fault


def images_downloaded(bucket):
    return {name for name in bucket.names("download") if name.startswith("data/") and name.endswith(".jpg")}


def test_a_whole_run_in_an_unreliable_bucket(bucket, shapes, tmp_path):
    data = f"{bucket.location}/data"
    root = f"{bucket.location}/root"
    weights = f"{bucket.location}/w.safetensors"
    bucket.fault = unreliable()
    bucket.page_size = 25
    assert as_json("upload", shapes, data)["copied"] == 60
    storage.copy_file(find_weights(ModelSettings(), Progress()).location, weights)
    settings = assignments(QUICK | {"model.weights": weights})
    first = as_json("run", data, "--root", root, *settings)

    assert {503, "drop"} <= set(bucket.faults)
    assert (first["images"], first["version"], first["model"]) == (30, 1, f"{root}/serving/data/1")
    assert not [finding for finding in first["findings"] if finding["action"] == "skipped"]
    assert b"<html" in storage.read_bytes(first["report"])
    assert [name for name in bucket.names("copy") if "/serving/" in name][-1].endswith("/1/saved_model.pb")
    assert not [info.name for info in storage.list_files(root) if info.name.endswith((".lock", ".partial"))]
    assert storage.is_file(f"{root}/runs/{first['run_id']}/pipeline.log")
    assert not [call for call in bucket.calls if "predefinedAcl" in call.query]

    bucket.fault = lambda call: None
    check_that_a_submitted_run_reuses_it(bucket, first, data, root, settings, tmp_path)
    check_that_a_replaced_image_is_noticed(bucket, first, data, root, shapes)


def check_that_a_submitted_run_reuses_it(bucket, first, data, root, settings, tmp_path):
    def carry_out(run):
        """The tasks as they were submitted, with the id that a server would fill in."""
        spec = yaml.safe_dump(run.pipeline_spec["pipeline_spec"]).replace("{{$.pipeline_job_uuid}}", run.run_id)
        parameters = json.dumps(run.runtime_config.parameters)
        command = [sys.executable, "-c", RUN_COMPILED, tmp_path / "kfp", parameters]
        yield "FAILED" if subprocess.run(command, input=spec, text=True).returncode else "SUCCEEDED"

    bucket.calls.clear()
    with kfp_stand_in() as server:
        server.carry_out = carry_out
        cluster = ["--host", server.host, "--set=cluster.image_on_nodes=true"]
        again = as_json("submit", data, "--root", root, "--wait", *cluster, *settings)
    assert all(stage["reused"] for stage in again["stages"].values())
    assert (again["version"], again["metrics"], again["run_id"]) == (1, first["metrics"], server.runs[0].run_id)
    assert images_downloaded(bucket) == set()
    [report] = (tmp_path / "kfp").glob("*/evaluator/report")
    assert report.read_bytes() == storage.read_bytes(first["report"])
    outputs = json.loads(report.with_name("executor_output.json").read_text())
    assert outputs["artifacts"]["metrics"]["artifacts"][0]["metadata"]["eval_AP50"] == first["metrics"]["eval"]["AP50"]


def check_that_a_replaced_image_is_noticed(bucket, first, data, root, shapes):
    replaced = min(shapes.glob("*.jpg"))
    replaced.write_bytes(encoded(sample_image(0, (320, 240))))
    assert as_json("upload", shapes, data)["copied"] == 1
    bucket.calls.clear()
    examples = as_json("stage", "example_gen", data, "--root", root)
    assert examples["path"] != first["stages"]["example_gen"]["path"]
    assert images_downloaded(bucket) == {f"data/{replaced.name}"}
