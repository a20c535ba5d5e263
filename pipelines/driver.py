"""Runs the DAG under kfp.local. It is a process of its own, so that all KFP prints goes to a log file."""

import gc
import importlib
import json
import os
import sys


def _import_kfp_without_client() -> None:
    """`import kfp` loads the Kubernetes and Google clients, a second's work, unless it takes itself to be in a task."""
    os.environ["_KFP_RUNTIME"] = "true"
    importlib.import_module("kfp")
    del os.environ["_KFP_RUNTIME"]


def main(scratch: str) -> None:
    gc.disable()
    _import_kfp_without_client()
    from kfp import dsl, local

    from shardline.pipelines import dag

    orders = json.load(sys.stdin)

    @dsl.pipeline(name=dag.NAME)
    def pipeline(data: str, root: str, name: str, run_id: str, settings: str) -> None:
        tasks = dag.add_stages(data=data, root=root, name=name, run_id=run_id, settings=settings, compiled="")
        for stage, image in orders["images"].items():
            tasks[stage].set_container_image(image)

    runner = local.DockerRunner(**orders["docker"]) if orders["docker"] else local.SubprocessRunner(use_venv=False)
    local.init(runner=runner, pipeline_root=scratch)
    gc.freeze()  # what has been loaded stays to the end, so no collection need look at it
    gc.enable()
    pipeline(**orders["parameters"])


if __name__ == "__main__":
    main(sys.argv[1])
