"""A Beam step on other machines: Dataflow, Flink, Spark or any portable runner.

Workers share nothing with this process but the root. Bundles and their results pass through a folder there, and
the pipeline carries only their numbers, so it stays small however many images there are.
"""

import hmac
import logging
import pickle
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.progress import Progress

POLL_SECONDS = 2
_SIGNATURE_BYTES = 32  # of an HMAC-SHA256


@dataclass(frozen=True)
class _Exchange:
    """The folder through which this process and the workers pass values.

    Each file is signed, since loading a pickle runs code and others may be able to write to the root.
    """

    folder: str
    key: bytes

    def put(self, name: str, value: object) -> None:
        content = pickle.dumps(value)
        storage.write_bytes(storage.join(self.folder, name), self._signature(content) + content)

    def get(self, name: str) -> Any:
        location = storage.join(self.folder, name)
        signed = storage.read_bytes(location)
        signature = signed[:_SIGNATURE_BYTES]
        content = signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._signature(content)):
            raise ShardlineError(f"{location}: the file changed while the job ran. Run again.")
        return pickle.loads(content)

    def _signature(self, content: bytes) -> bytes:
        return hmac.digest(self.key, content, "sha256")


class _CountedProgress(Progress):
    """Adds up a worker's progress, which is sent back with its result."""

    def __init__(self) -> None:
        self.count = 0

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self.count += amount


def _run_bundle(number: int, exchange: _Exchange) -> None:
    """Runs on a worker. An error in the input is sent back as the result, since no retry would mend it."""
    work, bundle = exchange.get(f"bundles/{number}")
    progress = _CountedProgress()
    try:
        result = work(bundle, progress)
    except ShardlineError as error:
        if error.exit_status == ShardlineError.exit_status:
            raise  # an outage, which the runner's retries may outlast
        result = error
    exchange.put(f"results/{number}", (result, progress.count))


class _LastLineFormatter(logging.Formatter):
    """Runners relay each worker's whole traceback, of which only the last line is shown."""

    def format(self, record: logging.LogRecord) -> str:
        return "Beam: " + record.getMessage().strip().rpartition("\n")[2]


def _set_up_logging() -> None:
    terminal = logging.StreamHandler()
    terminal.setFormatter(_LastLineFormatter())
    logging.basicConfig(handlers=[terminal])  # no effect in a KFP task, which has set up logging and keeps every line
    logging.getLogger("apache_beam").setLevel(logging.WARNING)


def _run_job(label: str, bundle_count: int, exchange: _Exchange, flags: Sequence[str]) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    _set_up_logging()
    try:
        pipeline = beam.Pipeline(options=PipelineOptions(list(flags)))
    except (ValueError, SystemExit) as error:  # argparse exits on a faulty flag
        cause = " ".join(str(error).split()) if isinstance(error, ValueError) else "a flag has a value it cannot take"
        raise bad_input("beam.options", cause, "Correct the flags.") from error
    numbers = pipeline | beam.Create(range(bundle_count), reshuffle=False)
    # Without the reshuffle a runner fuses the step with its source, and one worker gets every bundle.
    numbers | beam.Reshuffle() | label >> beam.Map(_run_bundle, exchange)
    try:
        pipeline.run().wait_until_finish()
    except Exception as error:  # each runner has its own kinds
        fix = "Check beam.options, and that the workers run this Shardline and reach the data and the root."
        message = str(error).strip() or repr(error)
        last_line = message.splitlines()[-1]
        raise ShardlineError(f"The Beam job {label} failed ({last_line}). {fix}") from error


def map_on_cluster(
    label: str,
    work: Callable[[Any, Progress], Any],
    bundles: Sequence[Any],
    progress: Progress,
    flags: Sequence[str],
    scratch: str,
) -> list[Any]:
    """`beam.map_bundles` on the runner that `flags` name. Its workers must reach the folder `scratch`."""
    job = f"{label.lower()}-{secrets.token_hex(4)}"
    job_flags = [f"--job_name=shardline-{job}", *flags]
    exchange = _Exchange(storage.join(scratch, job), key=secrets.token_bytes(32))
    results: dict[int, Any] = {}

    def collect_new_results() -> None:
        for name in storage.children(storage.join(exchange.folder, "results")):
            if name.isdecimal() and int(name) not in results:
                result, count = exchange.get(f"results/{name}")
                results[int(name)] = result
                progress.advance(count)

    background = ThreadPoolExecutor(1)
    try:
        for number, bundle in enumerate(bundles):
            exchange.put(f"bundles/{number}", (work, bundle))
        running = background.submit(_run_job, label, len(bundles), exchange, job_flags)
        while wait([running], POLL_SECONDS).not_done:
            collect_new_results()
        running.result()
        collect_new_results()
    finally:
        background.shutdown(wait=False)
        storage.remove(exchange.folder)
    if len(results) < len(bundles):
        raise ShardlineError(f"The Beam job {label} ended with work left, as if it was cancelled. Run again.")
    for result in results.values():
        if isinstance(result, ShardlineError):
            raise result
    return [results[number] for number in range(len(bundles))]
