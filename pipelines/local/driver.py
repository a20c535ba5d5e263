"""Runs the DAG under kfp.local. It is a process of its own, so that all KFP prints goes to a log file."""

import gc
import importlib
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress

from shardline.core.parallel.signals import STOP_SECONDS


def _import_kfp_without_client() -> None:
    """`import kfp` loads the Kubernetes and Google clients, a second's work, unless it takes itself to be in a task."""
    os.environ["_KFP_RUNTIME"] = "true"
    importlib.import_module("kfp")
    del os.environ["_KFP_RUNTIME"]


def _stop_with_stages(number: int, _: object) -> None:
    """An interrupted run leaves no stage behind. A stage gets time to save its work and release its lock."""
    import psutil

    signal.signal(number, signal.SIG_IGN)
    stages, deadline = set[psutil.Process](), time.monotonic() + STOP_SECONDS
    while True:
        alive = set()
        for process in stages.union(psutil.Process().children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.add(process)
                    if time.monotonic() > deadline:
                        process.kill()
                    elif process not in stages:
                        process.terminate()
        if not (stages := alive):
            os._exit(128 + number)
        time.sleep(0.05)


def _stop_when_orphaned() -> None:
    """The command keeps this pipe open, so it ends when that is killed."""
    os.read(sys.stdin.fileno(), 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def main(scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the stages inherit this, and hear of Ctrl-C through SIGTERM alone
    signal.signal(signal.SIGTERM, _stop_with_stages)
    orders = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    gc.disable()
    _import_kfp_without_client()
    from kfp import dsl, local

    from shardline.pipelines import dag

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
