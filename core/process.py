"""Every change to the state of the whole process: its environment, modules, descriptors, collector and exit.

Lasting changes are only for entry points: the command, a run's worker processes and KFP's task. Other code may run
inside someone else's program, so it only borrows, with the contexts in the second half of this file.
"""

import atexit
import gc
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from shardline.core.parallel.resources import usable_cores
from shardline.core.parallel.signals import unwind_on_sigterm

THREADS_FOR_AN_OP = "TF_NUM_INTRAOP_THREADS"
KERAS_2 = {"TF_USE_LEGACY_KERAS": "1"}  # on which Model Garden runs

_borrowing = threading.RLock()
_taken_over = threading.Event()


def take_over() -> None:
    """The first thing that an entry point does."""
    unwind_on_sigterm()  # so that stages are stopped, and locks in a bucket released
    gc.set_threshold(50_000)  # importing and tracing make millions of objects, and hardly any garbage
    _taken_over.set()


def set_variable(name: str, value: str, replace: bool = False) -> None:
    """For the Trainer, which always runs in an entry point's process."""
    if replace or name not in os.environ:
        os.environ[name] = value


def tensorflow_defaults(for_batches: bool = True) -> dict[str, str]:
    """The variables that make TensorFlow fast and quiet, except those that are set already."""
    defaults = {
        "TF_CPP_MIN_LOG_LEVEL": "3",
        THREADS_FOR_AN_OP: str(usable_cores()),  # TensorFlow counts the host's cores, not the container's
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # or it takes the whole card, and leaves none for a second run or a server
    }
    # TensorFlow leaves oneDNN off on older processors. There it speeds up batches, but its convolutions take ten times
    # as long on a single image.
    if for_batches:
        defaults["TF_ENABLE_ONEDNN_OPTS"] = "1"
    return {name: value for name, value in defaults.items() if name not in os.environ}


def skip_teardown(status_of_failure: int | None = None) -> threading.Event:
    """Exit without freeing every object, which takes seconds with TensorFlow loaded. Set the event after a success.

    Call it before importing any library, so that their own exit handlers still run. Without `status_of_failure`, a
    failure exits in the usual way.
    """
    succeeded = threading.Event()

    def exit_now() -> None:
        failed_afterwards = hasattr(sys, "last_value")  # Python sets this after an uncaught exception
        status = 0 if succeeded.is_set() and not failed_afterwards else status_of_failure
        if status is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    atexit.register(exit_now)
    return succeeded


@contextmanager
def loading_for_good() -> Iterator[None]:
    """For an entry point's large imports. What they make stays to the end, so no collection need look at it."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


@contextmanager
def borrowed_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """For a library that reads these as it is imported. The variables that it adds itself are removed too.

    After `take_over` there is nobody to give the environment back to, so all of them stay.
    """
    with _borrowing:
        names_before = set(os.environ)
        replaced = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        try:
            yield
        finally:
            if not _taken_over.is_set():
                for name in set(os.environ) - names_before:
                    del os.environ[name]
                os.environ.update(replaced)


@contextmanager
def hidden_modules(names: Iterable[str]) -> Iterator[None]:
    """In this context the modules seem not to be installed, unless they are loaded already."""
    modules: dict[str, Any] = sys.modules
    hidden = [name for name in names if name not in modules]
    modules.update(dict.fromkeys(hidden))  # importing a module that is None there raises ImportError
    try:
        yield
    finally:
        for name in hidden:
            del modules[name]


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what native code writes straight to the terminal."""
    streams = (sys.stdout, sys.stderr)
    for stream in streams:
        stream.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "w") as sink, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            yield
    finally:
        for stream in streams:
            stream.flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
