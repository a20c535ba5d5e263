"""The libraries that only an extra installs. They are imported with their telemetry turned off."""

import importlib
from importlib.util import find_spec
from typing import Any

from shardline.core.errors import InputError
from shardline.core.process import borrowed_environment

# Unless told not to, both runtimes store an identifier and report to their makers as soon as they are imported.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}

_FOR_CONVERSION = ("onnxruntime", "onnx", "tf2onnx")
MODULES_BY_EXTRA = {"onnx": _FOR_CONVERSION, "openvino": ("openvino", *_FOR_CONVERSION)}


def require_extra(extra: str) -> None:
    """Refuse before any slow work if a part of the extra is missing."""
    for module in MODULES_BY_EXTRA[extra]:
        _require(module, extra)


def import_onnxruntime() -> Any:
    _require("onnxruntime", "onnx")
    with borrowed_environment(NO_TELEMETRY):
        return importlib.import_module("onnxruntime")


def import_openvino() -> Any:
    _require("openvino", "openvino")
    with borrowed_environment(NO_TELEMETRY):
        return importlib.import_module("openvino")


def _require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"{module} is not installed. In your clone of Shardline, run: pip install '.[{extra}]'")
