"""Submit a job to a Beam runner, follow it, and cancel it if its launcher stops."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from shardline.core.errors import ShardlineError, bad_input
from shardline.core.parallel import beam_dask
from shardline.core.parallel.beam_exchange import Exchange, run_bundle
from shardline.core.parallel.beam_flags import runner_in
from shardline.core.parallel.signals import handler_kept, stop_deferred
from shardline.core.progress import Progress

CANCEL_SECONDS = 20  # well within STOP_SECONDS, after which a stage is killed


@contextmanager
def running_job(
    label: str, name: str, bundle_count: int, exchange: Exchange, flags: Sequence[str], progress: Progress
) -> Iterator[Future[None]]:
    """A future that ends with the job. Leaving the context before then cancels the job.

    Call it in the main thread: the runners for Flink, Spark and Prism set a signal handler as they submit.
    """
    runner = runner_in(flags)
    pipeline = _new_pipeline([f"--job_name={name}", *flags], progress)
    numbers = pipeline | beam.Create(range(bundle_count), reshuffle=False)
    # Without the reshuffle a runner fuses the step with its source, and one worker gets every bundle.
    numbers | beam.Reshuffle() | label >> beam.Map(run_bundle, exchange)

    job = None
    ended: Future[None] = Future()
    try:
        with _while_submitting(runner), _failure_explained(label):
            job = pipeline.run()
        ended = _in_background(partial(_wait_for, job, label))
        yield ended
    finally:
        if job is not None and not ended.done():
            _cancel(job, name, progress)
        if job is not None and runner == "dask":
            job.client.close()  # the runner leaves it open


def _new_pipeline(flags: list[str], progress: Progress) -> Any:
    _set_up_logging()
    on_dask = runner_in(flags) == "dask"
    if on_dask:
        beam_dask.require_dask()
        flags = beam_dask.dask_flags(flags)
    try:
        pipeline = beam.Pipeline(options=PipelineOptions(flags))
        if on_dask:
            beam_dask.require_fitting_workers(pipeline.options, progress)
    except (ValueError, ImportError) as error:
        raise bad_input("beam.options", " ".join(str(error).split()), "Correct the flags.") from error
    except SystemExit as error:
        if error.code != 2:  # with which argparse exits on a faulty flag; any other status is from SIGTERM
            raise
        raise bad_input("beam.options", "a flag has a value it cannot take", "Correct the flags.") from error
    return pipeline


def _while_submitting(runner: str) -> AbstractContextManager[object]:
    if runner in ("dask", "dataflow"):
        return stop_deferred()  # a job can be cancelled only once it is known; other runners may download for minutes
    # On Ctrl-C, Beam's own handler would stop the job server, through which the job has yet to be cancelled.
    return handler_kept(signal.SIGINT)


@contextmanager
def _failure_explained(label: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each runner has its own kinds
        fix = "Check beam.options, and that the workers run this Shardline and reach the data and the root."
        raise ShardlineError(f"The Beam job {label} failed ({_last_line(error)}). {fix}") from error


def _wait_for(job: Any, label: str) -> None:
    with _failure_explained(label):
        job.wait_until_finish()


def _last_line(error: BaseException) -> str:
    message = str(error).strip() or repr(error)
    return message.splitlines()[-1]


def _in_background(work: Callable[[], None]) -> Future[None]:
    """Unlike a pool's thread, this one does not keep the process alive if the runner never answers."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    threading.Thread(target=run, daemon=True).start()
    return future


def _cancel(job: Any, name: str, progress: Progress) -> None:
    try:
        with stop_deferred():  # a second Ctrl-C must not leave the job running
            _in_background(job.cancel).result(CANCEL_SECONDS)
    except Exception as error:
        progress.note(f"warning: the Beam job {name} could not be cancelled ({_last_line(error)}). Stop it yourself.")
    else:
        progress.note(f"cancelled the Beam job {name}")


class _LastLineFormatter(logging.Formatter):
    """Runners relay each worker's whole traceback, of which only the last line is shown."""

    def format(self, record: logging.LogRecord) -> str:
        return "Beam: " + record.getMessage().strip().rpartition("\n")[2]


def _set_up_logging() -> None:
    terminal = logging.StreamHandler()
    terminal.setFormatter(_LastLineFormatter())
    logging.basicConfig(handlers=[terminal])  # no effect in a KFP task, which has set up logging and keeps every line
    logging.getLogger("apache_beam").setLevel(logging.WARNING)
