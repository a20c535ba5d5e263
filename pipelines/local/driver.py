"""Runs the DAG under kfp.local. It is a process of its own, so that all KFP prints goes to a log file.

Its argument is a scratch folder for KFP's artifacts. The first line on standard input is a JSON object with:

    parameters  the pipeline's parameters
    images      each stage's container image; empty for subprocesses
    docker      the arguments of each container; null for subprocesses
"""

import importlib
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil  # not inside the signal handler, which a second signal can enter while it imports

from shardline.core.parallel.signals import STOP_SECONDS
from shardline.core.process import borrowed_environment, loading_for_good

POLL_SECONDS = 0.05


def _stop_with_stages(signal_number: int, _frame: object) -> None:
    """Stop every stage, and then exit. A stage gets time to save its work and release its lock before it is killed."""
    signal.signal(signal_number, signal.SIG_IGN)
    deadline = time.monotonic() + STOP_SECONDS
    signalled: set[psutil.Process] = set()
    while True:
        # A stage whose parent has ended is no longer among the children, so earlier finds are kept.
        candidates = signalled.union(psutil.Process().children(recursive=True))
        alive = {process for process in candidates if _is_alive(process)}
        if not alive:
            os._exit(128 + signal_number)
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in signalled:
                    process.terminate()
        signalled = alive
        time.sleep(POLL_SECONDS)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _stop_when_orphaned() -> None:
    """The parent process holds standard input open, so the read returns when the parent is killed."""
    os.read(sys.stdin.fileno(), 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def main(scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the stages inherit this, so Ctrl-C reaches them only as SIGTERM
    signal.signal(signal.SIGTERM, _stop_with_stages)
    config = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()

    with loading_for_good():
        # Unless kfp believes that it is inside a task, it loads the Kubernetes and Google clients, a second's work.
        with borrowed_environment({"_KFP_RUNTIME": "true"}):
            importlib.import_module("kfp")
        from kfp import dsl, local

        from shardline.pipelines import dag

    @dsl.pipeline(name=dag.NAME)
    def pipeline(data: str, root: str, name: str, run_id: str, settings: str) -> None:
        tasks = dag.add_stages(data=data, root=root, name=name, run_id=run_id, settings=settings, compiled="")
        for stage, image in config["images"].items():
            tasks[stage].set_container_image(image)

    runner = local.DockerRunner(**config["docker"]) if config["docker"] else local.SubprocessRunner(use_venv=False)
    local.init(runner=runner, pipeline_root=scratch)
    pipeline(**config["parameters"])


if __name__ == "__main__":
    main(sys.argv[1])
