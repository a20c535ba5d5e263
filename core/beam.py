"""Beam pipelines on the in-process engine."""

import logging
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.core.resources import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all usable cores, in order, holding only a few results at a time."""
    cores = usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 8 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@dataclass
class _Job:
    work: Callable[[Any, Progress], Any]
    bundles: Sequence[Any]
    progress: Progress
    results: dict[int, Any]
    failure: ShardlineError | OSError | None = None


# The in-process engine pickles whatever passes through it, so only bundle numbers do.
_jobs: dict[str, _Job] = {}


def _run_bundle(number: int, job_id: str) -> None:
    job = _jobs[job_id]
    if job.failure is None:
        try:
            job.results[number] = job.work(job.bundles[number], job.progress)
        except (ShardlineError, OSError) as error:  # Beam would wrap it in a traceback
            job.failure = error


def map_bundles(
    label: str, work: Callable[[Item, Progress], Result], bundles: Sequence[Item], progress: Progress
) -> list[Result]:
    """Run `work` on every bundle as one Beam step, and return the results in order.

    A bundle names many images and never holds their bytes. `work` spreads it over the cores with `in_threads`:
    the engine's own threads open ports on all interfaces, and its processes are slower.
    """
    if not bundles:
        return []
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    logging.getLogger("apache_beam").setLevel(logging.ERROR)
    job_id, job = uuid.uuid4().hex, _Job(work, bundles, progress, {})
    _jobs[job_id] = job
    options = PipelineOptions([], direct_running_mode="in_memory", pipeline_type_check=False)
    try:
        # Plain DirectRunner would first try to download a Prism binary.
        with beam.Pipeline(FnApiRunner(), options=options) as pipeline:
            numbers = pipeline | beam.Create(range(len(bundles)), reshuffle=False)
            numbers | label >> beam.Map(_run_bundle, job_id)
    finally:
        del _jobs[job_id]
    if job.failure:
        raise job.failure
    return [job.results[number] for number in range(len(bundles))]
