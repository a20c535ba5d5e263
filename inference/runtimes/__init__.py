"""What runs a model: one module for each kind of model file, which imports its library only when it is opened."""

import ctypes
import importlib
import os
import weakref
from importlib.util import find_spec

from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.runtimes.tensorflow import SavedModelRuntime
from shardline.models.card import locate_model
from shardline.models.lineage import TRAINED_ON

# By an exported file's suffix: a module in this package, and its `Runtime`, which takes the file's location.
EXPORT_MODULES = {
    ".onnx": ("onnx", "OnnxRuntime"),
    ".xml": ("openvino", "OpenVinoRuntime"),
    ".tflite": ("tflite", "LiteRuntime"),
}
NOT_NEEDED_TO_PREDICT = (TRAINED_ON, "assets.extra/tf_serving_warmup_requests")
# A fork copies no threads. These libraries share theirs among all models, and would wait for them for ever.
CANNOT_FORK = {"tensorflow": "a SavedModel", "openvino": "an OpenVINO model"}

_started_in: dict[str, int] = {}  # by runtime module: the process that first used it
_open_runtimes: weakref.WeakSet[Runtime] = weakref.WeakSet()


def open_runtime(typed: str) -> Runtime:
    """`typed` is a SavedModel's folder, ROOT/serving/NAME or an exported file, on this machine or in a bucket."""
    location = storage.absolute(typed)
    suffix = os.path.splitext(location)[1].lower()
    if storage.is_file(location):
        if suffix not in EXPORT_MODULES:
            fix = f"Give a model's folder, or a file that `shardline export` wrote ({', '.join(EXPORT_MODULES)})."
            raise bad_input(typed, "this file is not a model that Shardline can run", fix)
        module, class_name = EXPORT_MODULES[suffix]
        _refuse_in_a_fork(module, typed)
        runtime: Runtime = getattr(importlib.import_module(f"{__name__}.{module}"), class_name)(location)
        _open_runtimes.add(runtime)
        return runtime
    if suffix in EXPORT_MODULES and not storage.is_folder(location):
        raise bad_input(typed, "there is no such file", "Give the file that `shardline export` wrote.")
    folder = locate_model(typed, may_lack=NOT_NEEDED_TO_PREDICT)
    if find_spec("tensorflow") is None:
        fix = "Give a file that `shardline export` wrote. Or, in your clone of Shardline, run: pip install ."
        raise bad_input(typed, "a SavedModel needs TensorFlow, which is not installed", fix)
    _refuse_in_a_fork("tensorflow", typed)
    return SavedModelRuntime(folder, for_batches=False)


def _refuse_in_a_fork(module: str, typed: str) -> None:
    if module in CANNOT_FORK and _started_in.setdefault(module, os.getpid()) != os.getpid():
        raise ShardlineError(
            f"{typed}: {CANNOT_FORK[module]} cannot run in a process that was forked after one was loaded. "
            'Load it only after the fork, or start the processes with "spawn", or use an .onnx or .tflite file.'
        )


def _never_free_inherited_runtimes() -> None:
    """Freeing one waits for its threads, which a fork does not have. The process could then never exit."""
    for runtime in _open_runtimes:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runtime))


if hasattr(os, "register_at_fork"):  # Windows has no forks
    os.register_at_fork(after_in_child=_never_free_inherited_runtimes)
