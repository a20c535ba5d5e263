"""The preset of a run that names none: the one that its name has, and for a new name what the hardware affords."""

from contextlib import suppress
from dataclasses import replace

from shardline.core.settings.schema import ModelSettings, Settings, TrainSettings
from shardline.core.storage.stored import DamagedFile
from shardline.models.card import read_card
from shardline.store.manifests import Examples
from shardline.store.request import Request
from shardline.store.runs import RECORD, Run, RunRecord, read_if_intact, runs_in
from shardline.store.versions import Versions
from shardline.training.devices.expected import expected_hardware

ONLY_FOR_THE_STUDENT = ("learning_rate", "warmup_steps", "optimizer", "backbone")  # of `train`


def with_preset_chosen(request: Request, hardware: str | None = None) -> Request:
    """A run's first stage decides for the others. `hardware` is the Trainer's, if it is not what the settings imply."""
    if request.settings.names_preset:
        return request
    record = read_if_intact(RunRecord, request.root.run(request.run_id, RECORD))
    if record and record.name == request.name and not Run(request.root, request.run_id, record).finished:
        preset = record.settings["preset"]
    else:
        preset, _ = _default(request, hardware)
    return replace(request, settings=request.settings.model_copy(update={"preset": preset}))


def describe_preset(request: Request) -> str:
    preset = request.settings.preset
    default, reason = _default(request)
    if preset == default:
        return f"preset {preset}, {reason} (--preset overrides this)"
    return f"preset {preset}, as asked"


def affordable_preset(hardware: str) -> str:
    return "fast" if hardware == "cpu" else "accurate"


def teachers_settings(settings: Settings) -> Settings:
    """`small` starts as the best preset that the hardware affords, with the model and records that the data chooses."""
    if settings.preset != "small":
        return settings
    defaults = {name: TrainSettings.model_fields[name].default for name in ONLY_FOR_THE_STUDENT}
    changes = {
        "preset": affordable_preset(expected_hardware(settings.train)),
        "model": ModelSettings(image_size=settings.model.image_size, tiles=settings.model.tiles),
        "train": settings.train.model_copy(update=defaults),
    }
    return settings.model_copy(update=changes)


def _default(request: Request, hardware: str | None = None) -> tuple[str, str]:
    """The preset, and the reason for people. A trial of another preset changes nothing until it is published."""
    versions = Versions(request.root, request.name)
    with suppress(DamagedFile, OSError, KeyError):  # ExampleGen restores or reports a damaged version
        if number := versions.serving:
            return read_card(versions.folder(number)).settings["preset"], f"like version {number}, which is served"
    for run in reversed(runs_in(request.root)):
        if run.record.name == request.name and run.id != request.run_id and run.has_done(Examples.stage):
            return run.record.settings["preset"], "like the last run under this name"
    hardware = hardware or expected_hardware(request.settings.train)
    return affordable_preset(hardware), f"the default on a {hardware.upper()}"
