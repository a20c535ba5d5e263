"""The hosts of a training job, from TF_CONFIG or from what a Kubernetes Indexed Job provides."""

import json
import os

from shardline.core.errors import bad_input


def _hosts_and_index() -> tuple[list[str], int]:
    """The index is that of this process among the hosts."""
    try:
        if config := json.loads(os.environ.get("TF_CONFIG") or "{}"):
            chiefs = config["cluster"].get("chief", [])
            task = config["task"]
            hosts = [*chiefs, *config["cluster"].get("worker", [])]
            index = int(task["index"])
            if task["type"] == "worker":
                index += len(chiefs)
        else:
            listed = os.environ.get("SHARDLINE_WORKERS", "").split(",")
            hosts = [host.strip() for host in listed if host.strip()]
            index = int(os.environ["JOB_COMPLETION_INDEX"]) if hosts else 0
        if not 0 <= index < max(len(hosts), 1):
            raise ValueError(f"index {index} of {len(hosts)} hosts")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        fix = "Set TF_CONFIG, or SHARDLINE_WORKERS (host:port,…) and JOB_COMPLETION_INDEX."
        raise bad_input("environment", f"the description of the job's hosts is faulty ({error!r})", fix) from error
    return hosts, index


def worker_hosts() -> list[str]:
    """Each as host:port. Empty outside a job of several hosts."""
    hosts, _ = _hosts_and_index()
    return hosts


def worker_index() -> int:
    """Worker 0 writes the artifacts; the others only compute."""
    _, index = _hosts_and_index()
    return index
