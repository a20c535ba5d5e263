"""How long SavedModels take for one image on this CPU, as `shardline.load` runs them.

That takes a fresh process: the Trainer's has set TensorFlow up for batches, which can slow single images severalfold.
"""

import os
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence

from shardline.core.data.dataset import Example
from shardline.core.data.originals import read_verified
from shardline.core.errors import ShardlineError
from shardline.core.images import decode_pixels
from shardline.inference.runtimes import open_runtime

TIMED_CALLS = 7


def latencies_ms(models: Sequence[str], example: Example) -> list[float]:
    """For each model, the median time from the image's pixels to its prediction."""
    environment = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    done = subprocess.run(
        [sys.executable, "-m", __name__, *models],
        input=pickle.dumps(decode_pixels(read_verified(example), example.white_level)),
        capture_output=True,
        env=environment | {"CUDA_VISIBLE_DEVICES": "-1"},
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it was killed"
        raise ShardlineError(f"Timing the models failed ({cause}). Run again, with more free memory.")
    return [float(line) for line in done.stdout.splitlines()[-len(models) :]]


def main(models: Sequence[str]) -> None:
    pixels = pickle.load(sys.stdin.buffer)
    for runtime in map(open_runtime, models):
        seconds = []
        for _ in range(TIMED_CALLS):
            started = time.perf_counter()
            runtime.predict([pixels])
            seconds.append(time.perf_counter() - started)
        print(round(1000 * statistics.median(seconds), 1))


if __name__ == "__main__":
    main(sys.argv[1:])
