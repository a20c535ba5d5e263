"""Run the named peer's `train_and_predict`, and print nothing but its predictions."""

import contextlib
import importlib
import json
import sys
from pathlib import Path

import torch

from benchmarks.peers.job import Job


def main() -> None:
    module, data, weights, out, seconds, cores, precision = sys.argv[1:]
    job = Job(Path(data), Path(weights), Path(out), float(seconds), int(cores), precision)
    torch.set_num_threads(job.cores)
    torch.manual_seed(0)
    with contextlib.redirect_stdout(sys.stderr):  # Ultralytics prints while it is imported
        predictions = importlib.import_module(f"benchmarks.peers.{module}").train_and_predict(job)
    print(json.dumps(predictions))


if __name__ == "__main__":
    main()
