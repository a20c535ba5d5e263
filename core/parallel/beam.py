"""Steps over many images. Beam runs them if `running_with` names a runner; otherwise they run here, without it."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from shardline.core.errors import ShardlineError
from shardline.core.parallel.beam_flags import Engine, runner_in
from shardline.core.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_engine: ContextVar[Engine | None] = ContextVar("engine", default=None)
# The in-process engine pickles whatever passes through it, so only bundle numbers and a key of this do.
_steps: dict[str, Callable[[int], None]] = {}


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

    results: dict[int, Result] = {}
    failures: list[Exception] = []

    def step(number: int) -> None:
        if not failures:
            try:
                results[number] = work(bundles[number], progress)
            except (ShardlineError, OSError) as error:  # Beam would wrap it in a traceback
                failures.append(error)

    _run_in_process(label, step, len(bundles))
    if failures:
        raise failures[0]
    return [results[number] for number in range(len(bundles))]


def _run_step(number: int, job_id: str) -> None:
    _steps[job_id](number)


def _run_in_process(label: str, step: Callable[[int], None], count: int) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    logging.getLogger("apache_beam").setLevel(logging.ERROR)
    job_id = uuid.uuid4().hex
    _steps[job_id] = step
    options = PipelineOptions([], direct_running_mode="in_memory", pipeline_type_check=False)
    try:
        # Plain DirectRunner would first try to download a Prism binary.
        with beam.Pipeline(FnApiRunner(), options=options) as pipeline:
            numbers = pipeline | beam.Create(range(count), reshuffle=False)
            numbers | label >> beam.Map(_run_step, job_id)
    finally:
        del _steps[job_id]
