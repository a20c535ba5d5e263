"""What Beam's runner for Dask needs beyond the other runners."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from shardline.core.errors import InputError, ShardlineError
from shardline.core.parallel.beam_flags import flag_value
from shardline.core.parallel.beam_versions import Versions, own_versions, require_same_versions
from shardline.core.progress import Progress

RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"  # Beam knows it by no shorter name


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise InputError("Dask is not installed. In your clone of Shardline, run: pip install '.[dask]'")


def dask_flags(flags: Sequence[str]) -> list[str]:
    """The user's flags, completed. By default the runner would give each worker 128 bundles at once."""
    completed = [*flags, f"--runner={RUNNER}"]
    if not flag_value(flags, "dask_partition_size") and not flag_value(flags, "dask_npartitions"):
        completed.append("--dask_partition_size=1")
    return completed


def require_fitting_workers(options: Any, progress: Progress) -> None:
    """Ask the scheduler for its workers' versions. Unlike any task, the question needs no pickle."""
    import dask
    from apache_beam.runners.dask.dask_runner import DaskOptions
    from distributed import Client

    logging.getLogger("distributed").setLevel(logging.ERROR)
    given = options.view_as(DaskOptions)
    scheduler = given.address or given.scheduler_file or dask.config.get("scheduler-address", None)
    if not scheduler:
        return  # the runner starts workers of its own, from this Python
    try:
        timeout = given.timeout or dask.config.no_default
        with Client(given.address, scheduler_file=given.scheduler_file, timeout=timeout) as client:
            workers = client.get_versions(packages=["apache-beam", "shardline"])["workers"]
    except (OSError, ValueError) as error:
        fix = "Start it with `dask scheduler`, or correct beam.options."
        raise ShardlineError(f"{scheduler}: no Dask scheduler answers ({error}). {fix}") from error
    if not workers:
        progress.note(f"waiting for a worker to join the Dask scheduler at {scheduler}")
    for address, installed in workers.items():
        packages = installed["packages"]
        python = ".".join(packages["python"].split(".")[:2])
        versions = Versions(python, packages["apache-beam"] or "", packages["shardline"] or "")
        require_same_versions(own_versions(), versions, f"the Dask worker {address}")
