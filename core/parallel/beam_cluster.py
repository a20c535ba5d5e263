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


@dataclass(frozen=True)
class _Exchange:
    """Each file is signed, since loading a pickle runs code and others may be able to write to the root."""

    folder: str
    key: bytes

    def put(self, name: str, value: object) -> None:
        content = pickle.dumps(value)
        storage.write_bytes(storage.join(self.folder, name), hmac.digest(self.key, content, "sha256") + content)

    def get(self, name: str) -> Any:
        signed = storage.read_bytes(location := storage.join(self.folder, name))
        if not hmac.compare_digest(signed[:32], hmac.digest(self.key, signed[32:], "sha256")):
            raise ShardlineError(f"{location}: the file changed while the job ran. Run again.")
        return pickle.loads(signed[32:])


class _Tally(Progress):
    def __init__(self) -> None:
        self.count = 0

    def advance(self, amount: int = 1, detail: str = "") -> None:
        self.count += amount


def _run_bundle(number: int, exchange: _Exchange) -> None:
    work, bundle = exchange.get(f"bundles/{number}")
    tally = _Tally()
    try:
        result = work(bundle, tally)
    except ShardlineError as error:
        if error.exit_status == ShardlineError.exit_status:
            raise  # an outage, which the runner's retries may outlast
        result = error
    exchange.put(f"results/{number}", (result, tally.count))


class _LastLine(logging.Formatter):
    """Runners relay each worker's whole traceback. A KFP task has set up logging already, and keeps it all."""

    def format(self, record: logging.LogRecord) -> str:
        return "Beam: " + record.getMessage().strip().rpartition("\n")[2]


def _run_job(label: str, count: int, exchange: _Exchange, flags: Sequence[str]) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    (terminal := logging.StreamHandler()).setFormatter(_LastLine())
    logging.basicConfig(handlers=[terminal])
    logging.getLogger("apache_beam").setLevel(logging.WARNING)
    try:
        pipeline = beam.Pipeline(options=PipelineOptions(list(flags)))
    except (ValueError, SystemExit) as error:  # argparse exits on a faulty flag
        cause = " ".join(str(error).split()) if isinstance(error, ValueError) else "a flag has a value it cannot take"
        raise bad_input("beam.options", cause, "Correct the flags.") from error
    # Without the reshuffle a runner fuses the step with its source, and one worker gets every bundle.
    pipeline | beam.Create(range(count), reshuffle=False) | beam.Reshuffle() | label >> beam.Map(_run_bundle, exchange)
    try:
        pipeline.run().wait_until_finish()
    except Exception as error:  # each runner has its own kinds
        fix = "Check beam.options, and that the workers run this Shardline and reach the data and the root."
        last_line = (str(error).strip() or repr(error)).splitlines()[-1]
        raise ShardlineError(f"The Beam job {label} failed ({last_line}). {fix}") from error


def map_on_cluster(
    label: str,
    work: Callable[[Any, Progress], Any],
    bundles: Sequence[Any],
    progress: Progress,
    flags: Sequence[str],
    scratch: str,
) -> list[Any]:
    job = f"{label.lower()}-{secrets.token_hex(4)}"
    exchange, results = _Exchange(storage.join(scratch, job), secrets.token_bytes(32)), {}

    def collect() -> None:
        for name in storage.children(storage.join(exchange.folder, "results")):
            if name.isdecimal() and int(name) not in results:
                results[int(name)], count = exchange.get(f"results/{name}")
                progress.advance(count)

    runner = ThreadPoolExecutor(1)
    try:
        for number, bundle in enumerate(bundles):
            exchange.put(f"bundles/{number}", (work, bundle))
        running = runner.submit(_run_job, label, len(bundles), exchange, [f"--job_name=shardline-{job}", *flags])
        while wait([running], POLL_SECONDS).not_done:
            collect()
        running.result()
        collect()
    finally:
        runner.shutdown(wait=False)
        storage.remove(exchange.folder)
    if len(results) < len(bundles):
        raise ShardlineError(f"The Beam job {label} ended with work left, as if it was cancelled. Run again.")
    if refusal := next((result for result in results.values() if isinstance(result, ShardlineError)), None):
        raise refusal
    return [results[number] for number in range(len(bundles))]
