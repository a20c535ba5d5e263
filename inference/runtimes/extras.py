"""The runtimes that an install may lack. They are imported with their telemetry turned off."""

import importlib
from typing import Any

from shardline.core.libraries import require
from shardline.core.process import borrowed_environment

# Unless told not to, both runtimes store an identifier and report to their makers as soon as they are imported.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


def import_onnxruntime() -> Any:
    return _import("onnxruntime")


def import_openvino() -> Any:
    return _import("openvino")


def _import(module: str) -> Any:
    require(module)
    with borrowed_environment(NO_TELEMETRY):
        return importlib.import_module(module)
