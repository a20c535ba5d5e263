"""The hosts of a training job, from TF_CONFIG or from what a Kubernetes Indexed Job provides."""

import json
import os
from typing import Any, NamedTuple

from shardline.core.errors import bad_input


class _Job(NamedTuple):
    hosts: list[str]
    worker_index: int  # of this process among the hosts


def _job_from_tf_config(config: dict[str, Any]) -> _Job:
    chiefs = config["cluster"].get("chief", [])
    task = config["task"]
    hosts = [*chiefs, *config["cluster"].get("worker", [])]
    index = int(task["index"])
    if task["type"] == "worker":
        index += len(chiefs)
    return _Job(hosts, index)


def _job_from_kubernetes() -> _Job:
    listed = os.environ.get("SHARDLINE_WORKERS", "").split(",")
    hosts = [host.strip() for host in listed if host.strip()]
    index = int(os.environ["JOB_COMPLETION_INDEX"]) if hosts else 0
    return _Job(hosts, index)


def _job() -> _Job:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        job = _job_from_tf_config(config) if config else _job_from_kubernetes()
        if not 0 <= job.worker_index < max(len(job.hosts), 1):
            raise ValueError(f"index {job.worker_index} of {len(job.hosts)} hosts")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        fix = "Set TF_CONFIG, or SHARDLINE_WORKERS (host:port,…) and JOB_COMPLETION_INDEX."
        raise bad_input("environment", f"the description of the job's hosts is faulty ({error!r})", fix) from error
    return job


def worker_hosts() -> list[str]:
    """Each as host:port. Empty outside a job of several hosts."""
    return _job().hosts


def worker_index() -> int:
    """Worker 0 writes the artifacts; the others only compute."""
    return _job().worker_index
