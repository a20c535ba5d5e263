"""Steps over many images. Beam runs them if `running_with` names a runner; otherwise they run here, without it."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shardline.core.errors import ShardlineError
from shardline.core.parallel.beam_flags import Engine, runner_in
from shardline.core.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_engine: ContextVar[Engine | None] = ContextVar("engine", default=None)


@contextmanager
def running_with(flags: Sequence[str], scratch: str, data: Sequence[str] = ()) -> Iterator[None]:
    """Beam steps in this context use these flags. Their workers must reach the folder `scratch`, and the `data`."""
    token = _engine.set(Engine(flags, scratch, data) if flags else None)
    try:
        yield
    finally:
        _engine.reset(token)


def on_cluster() -> bool:
    """Whether Beam steps in this context run on other machines."""
    engine = _engine.get()
    return engine is not None and bool(runner_in(engine.flags))


@dataclass
class _Job:
    """One step on the in-process engine."""

    work: Callable[[Any, Progress], Any]
    bundles: Sequence[Any]
    progress: Progress
    results: dict[int, Any] = field(default_factory=dict)  # by bundle number
    failure: ShardlineError | OSError | None = None


# The in-process engine pickles whatever passes through it, so only bundle numbers do.
_jobs: dict[str, _Job] = {}


def _run_bundle(number: int, job_id: str) -> None:
    job = _jobs[job_id]
    if job.failure is not None:
        return
    try:
        job.results[number] = job.work(job.bundles[number], job.progress)
    except (ShardlineError, OSError) as error:  # Beam would wrap it in a traceback
        job.failure = error


def map_bundles(
    label: str, work: Callable[[Item, Progress], Result], bundles: Sequence[Item], progress: Progress
) -> list[Result]:
    """Run `work` on every bundle as one step, and return the results in order.

    A bundle names many images and never holds their bytes. `work` spreads it over the cores with `in_threads`:
    the engine's own threads open ports on all interfaces, and its processes are slower.
    """
    engine = _engine.get()
    if engine is None or not bundles:
        # Beam's in-process engine does no more than this, and takes seconds to import.
        return [work(bundle, progress) for bundle in bundles]
    if on_cluster():
        from shardline.core.parallel.beam_cluster import map_on_cluster

        return map_on_cluster(label, work, bundles, progress, engine)
    return _map_in_process(label, _Job(work, bundles, progress))


def _map_in_process(label: str, job: _Job) -> list[Any]:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    logging.getLogger("apache_beam").setLevel(logging.ERROR)
    job_id = uuid.uuid4().hex
    _jobs[job_id] = job
    options = PipelineOptions([], direct_running_mode="in_memory", pipeline_type_check=False)
    try:
        # Plain DirectRunner would first try to download a Prism binary.
        with beam.Pipeline(FnApiRunner(), options=options) as pipeline:
            numbers = pipeline | beam.Create(range(len(job.bundles)), reshuffle=False)
            numbers | label >> beam.Map(_run_bundle, job_id)
    finally:
        del _jobs[job_id]
    if job.failure:
        raise job.failure
    return [job.results[number] for number in range(len(job.bundles))]
