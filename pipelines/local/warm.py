"""A local run in one warm process, which imports TensorFlow once for all stages, and KFP never."""

import importlib
from contextlib import suppress
from functools import partial

from shardline.components.base.parameters import asks_for_tpu
from shardline.core.errors import InputError
from shardline.core.parallel.resources import usable_cores
from shardline.core.process import hidden_modules, loading_for_good
from shardline.core.settings.schema import TrainSettings
from shardline.pipelines.local import worker
from shardline.pipelines.local.children import Child, Children, children_of, send
from shardline.pipelines.local.single_stage import run_stages
from shardline.pipelines.local.worker import Work
from shardline.pipelines.watch import Watcher
from shardline.store.manifests import Evaluation, Examples, Push, Records, TrainerManifest
from shardline.store.request import Request
from shardline.store.runs import runs_in
from shardline.training.devices.accelerator import find_tpu
from shardline.training.devices.program_cache import use_program_cache

# TensorFlow imports these if it finds them, for what no stage uses: Keras' `fit`, and clusters on Google Cloud.
OPTIONAL_FOR_TENSORFLOW = ("googleapiclient", "oauth2client", "pandas", "scipy")


def run_warm(request: Request, watcher: Watcher) -> None:
    train = partial(run_stages, request, [TrainerManifest.stage])
    score = partial(run_stages, request, [Evaluation.stage, Push.stage])
    run_in_warm_process(request, watcher, train, score, needs_tensorflow=not has_run_before(request))


def run_in_warm_process(request: Request, watcher: Watcher, train: Work, score: Work, needs_tensorflow: bool) -> None:
    """Write the records. Then `train` has to run the Trainer, and `score` the stages after it."""
    with children_of(request, watcher) as children:
        warm = _start_with_records(children, request, needs_tensorflow)
        if asks_for_tpu(request.settings):  # a process that has joined a TPU slice cannot leave it to score the model
            _finish(children, warm, train)
            warm = children.start(worker.__name__)
        else:
            send(warm, worker.encode(train))
        _finish(children, warm, score)


def _start_with_records(children: Children, request: Request, needs_tensorflow: bool) -> Child:
    """Start the warm process, and see to it that the records are written before it takes other work.

    Where that saves time, it imports TensorFlow while a helper writes them. A thread would not do: importing holds the
    interpreter's lock.
    """
    write_records = partial(run_stages, request, [Examples.stage, Records.stage])
    warm = children.start(worker.__name__)
    send(warm, worker.encode(partial(use_program_cache, request.root, request.settings.train)))
    if needs_tensorflow and usable_cores() > 1 and not asks_for_tpu(request.settings):
        send(warm, worker.encode(partial(_load_tensorflow, request.settings.train)))
        _finish(children, children.start(worker.__name__), write_records)
    else:
        send(warm, worker.encode(write_records))
    return warm


def _finish(children: Children, child: Child, work: Work) -> None:
    """Give a worker its last work, and wait for it."""
    send(child, worker.encode(work) + worker.NO_MORE_WORK)
    children.wait_for(child)


def has_run_before(request: Request) -> bool:
    """Such a run reuses every artifact unless the data has changed, and then it never needs TensorFlow."""
    settings = request.settings.model_dump(mode="json")
    alike = [run for run in runs_in(request.root) if run.record.name == request.name]
    return any(run.record.settings == settings and run.finished for run in alike)


def _load_tensorflow(settings: TrainSettings) -> None:
    with suppress(InputError):  # the Trainer reports it
        find_tpu(settings)  # sets what TensorFlow reads as it loads
    with loading_for_good():
        with hidden_modules(OPTIONAL_FOR_TENSORFLOW):
            importlib.import_module("shardline.models.runtime")
        importlib.import_module("shardline.training.trainer")
    if settings.accelerator != "cpu":
        from shardline.training.devices.hardware import warm_up_gpu

        warm_up_gpu()
