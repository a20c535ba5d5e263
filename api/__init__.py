"""Shardline from Python: a function for each command, whose keywords are the command's flags.

A result displays as the command's output, and its `to_dict()` is the command's --json. Bad input raises `InputError`,
and any other failure `ShardlineError`. Each name is imported on first use.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardline.auditing import AuditResult, audit
    from shardline.checking import CheckResult, ConvertResult, RecordsResult, check, convert, records
    from shardline.classic import CsvResult, TfrecordResult, generate_tfrecord, xml_to_csv
    from shardline.clusters import CompileResult, SubmitResult, compile, schedule, submit, upload
    from shardline.core.errors import InputError, ShardlineError
    from shardline.deploying import ModelList, evaluate, export, import_config, list_models, serve
    from shardline.inference.model import Model, load
    from shardline.inference.result import Result
    from shardline.pipelines.cluster.scheduling import ScheduleList, ScheduleResult
    from shardline.pipelines.cluster.uploading import UploadResult
    from shardline.pipelines.result import RunResult, StageResult
    from shardline.predicting import predict
    from shardline.roots import CleanResult, clean, rollback, runs, verify
    from shardline.running import ProfileResult, SweepResult, demo, profile, run, stage, sweep
    from shardline.suggesting import suggest
    from shardline.tools.data.import_config import ImportResult
    from shardline.tools.model.evaluate import EvaluateResult
    from shardline.tools.model.export import ExportResult
    from shardline.tools.model.predict.predictions import Predictions
    from shardline.tools.model.suggest.result import Suggestion, SuggestResult
    from shardline.tools.root.history import RunList
    from shardline.tools.root.rollback import RollbackResult
    from shardline.tools.root.verify import VerifyResult

_NAMES_BY_MODULE = {
    "running": ["run", "demo", "stage", "sweep", "SweepResult", "profile", "ProfileResult"],
    "pipelines.result": ["RunResult", "StageResult"],
    "checking": ["check", "CheckResult", "records", "RecordsResult", "convert", "ConvertResult"],
    "auditing": ["audit", "AuditResult"],
    "inference.model": ["load", "Model"],
    "inference.result": ["Result"],
    "predicting": ["predict"],
    "tools.model.predict.predictions": ["Predictions"],
    "suggesting": ["suggest"],
    "tools.model.suggest.result": ["SuggestResult", "Suggestion"],
    "deploying": ["evaluate", "export", "serve", "list_models", "ModelList", "import_config"],
    "tools.data.import_config": ["ImportResult"],
    "tools.model.evaluate": ["EvaluateResult"],
    "tools.model.export": ["ExportResult"],
    "roots": ["runs", "rollback", "clean", "CleanResult", "verify"],
    "tools.root.history": ["RunList"],
    "tools.root.rollback": ["RollbackResult"],
    "tools.root.verify": ["VerifyResult"],
    "clusters": ["compile", "CompileResult", "submit", "SubmitResult", "schedule", "upload"],
    "pipelines.cluster.uploading": ["UploadResult"],
    "pipelines.cluster.scheduling": ["ScheduleResult", "ScheduleList"],
    "classic": ["xml_to_csv", "CsvResult", "generate_tfrecord", "TfrecordResult"],
    "core.errors": ["InputError", "ShardlineError"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"shardline.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
