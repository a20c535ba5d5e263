"""A Beam step on other machines: Dask, Dataflow, Flink, Spark or any portable runner.

Workers share nothing with this process but the data and the root. Bundles and their results pass through a folder
there, and the pipeline carries only their numbers, so it stays small however many images there are.
"""

import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from typing import Any

from shardline.core import storage
from shardline.core.errors import ShardlineError
from shardline.core.parallel.beam_exchange import Exchange
from shardline.core.parallel.beam_flags import Engine
from shardline.core.parallel.beam_job import running_job
from shardline.core.parallel.beam_versions import own_versions
from shardline.core.progress import Progress

POLL_SECONDS = 2


def map_on_cluster(
    label: str, work: Callable[[Any, Progress], Any], bundles: Sequence[Any], progress: Progress, engine: Engine
) -> list[Any]:
    """`beam.map_bundles` on the engine's runner. The first error in the input cancels the rest of the job."""
    job = f"{label.lower()}-{secrets.token_hex(4)}"
    exchange = Exchange(storage.join(engine.scratch, job), secrets.token_bytes(32), own_versions(), engine.data)
    results: dict[int, Any] = {}

    def collect_new_results() -> None:
        for name in storage.children(storage.join(exchange.folder, "results")):
            if name.isdecimal() and int(name) not in results:
                result, count = exchange.get(f"results/{name}")
                if isinstance(result, ShardlineError):
                    raise result
                results[int(name)] = result
                progress.advance(count)

    try:
        for number, bundle in enumerate(bundles):
            exchange.put(f"bundles/{number}", (work, bundle))
        with running_job(label, f"shardline-{job}", len(bundles), exchange, engine.flags, progress) as ended:
            while wait([ended], POLL_SECONDS).not_done:
                collect_new_results()
            collect_new_results()
            ended.result()
    finally:
        storage.remove(storage.join(exchange.folder, "bundles"))  # first, so that workers stop adding results
        storage.remove(exchange.folder)
    if len(results) < len(bundles):
        raise ShardlineError(f"The Beam job {label} ended with work left, as if it was cancelled. Run again.")
    return [results[number] for number in range(len(bundles))]
