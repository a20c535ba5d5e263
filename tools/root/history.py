"""The runs of a root, as `shardline runs` lists and compares them."""

from typing import Any

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.beam import in_threads
from shardline.core.settings.schema import Settings
from shardline.core.storage.stored import Stored
from shardline.store.manifests import REPORT, STAGES, Evaluation, Examples, Figures, Push
from shardline.store.root import MARKER, Root
from shardline.store.runs import Run, runs_in
from shardline.store.versions import Versions


class RunSummary(BaseModel):
    run_id: str
    name: str
    started: str
    state: str  # done, failed, stopped, or unfinished: still running, or killed
    stage: str  # the furthest that it reached
    error: str
    data: str
    fingerprint: str | None
    images: int | None
    settings: dict[str, Any]  # those that differ from the defaults
    metric: str | None
    metrics: dict[str, Figures]
    per_class: dict[str, dict[str, Figures]]
    blessed: bool | None
    refusals: list[str]
    version: int | None
    serving: bool  # its model is being served, perhaps under a later version
    report: str | None


def open_root(typed: str, name: str | None) -> Root:
    """A root that is there already, and knows the name if one is given."""
    root = Root(storage.absolute(typed))
    if not Stored.read_if_there(storage.join(root.location, MARKER)):
        raise bad_input(typed, "no run has used this as its root", "Give the --root that `shardline run` was given.")
    if name is not None and name not in (names := root.names()):
        raise bad_input("--name", f"{typed} has no name {name!r}", f"It has {', '.join(names) or 'none yet'}.")
    return root


def list_runs(root: Root, name: str | None) -> list[RunSummary]:
    runs = [run for run in runs_in(root) if name in (None, run.record.name)]
    served = {each: Versions(root, each).rival_models[:1] for each in {run.record.name for run in runs}}
    return list(in_threads(lambda run: _summary(run, served[run.record.name]), runs))


def find_run(runs: list[RunSummary], typed: str) -> RunSummary:
    """By its id, or by any part that no other id has."""
    found = [run for run in runs if run.run_id == typed] or [run for run in runs if typed in run.run_id]
    if len(found) != 1:
        cause = f"{len(found)} runs have this in their id" if found else "there is no such run"
        raise bad_input(typed, cause, "Give an id that `shardline runs` lists.")
    return found[0]


def differing_settings(first: RunSummary, second: RunSummary) -> dict[str, tuple[Any, Any]]:
    ours, theirs = (_defaults() | run.settings for run in (first, second))
    return {key: (ours.get(key), theirs.get(key)) for key in ours | theirs if ours.get(key) != theirs.get(key)}


def _defaults() -> dict[str, Any]:
    return _dotted(Settings().model_dump(mode="json"))


def _dotted(settings: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for section, values in settings.items():
        flat |= {f"{section}.{k}": v for k, v in values.items()} if isinstance(values, dict) else {section: values}
    return flat


def _summary(run: Run, served: list[str]) -> RunSummary:
    examples, evaluation, push = run.output(Examples), run.output(Evaluation), run.output(Push)
    stage, defaults = max(run.statuses, key=STAGES.index, default=STAGES[0]), _defaults()
    status, verdict = run.statuses.get(stage), push or evaluation
    ended = status.state if status and (run.finished or status.state in ("failed", "stopped")) else None
    return RunSummary(
        run_id=run.id,
        **run.record.model_dump(include={"name", "started", "data"}),
        state=ended or "unfinished",
        stage=stage,
        error=status.error if status else "",
        fingerprint=examples.fingerprint if examples else None,
        images=examples.summary.images if examples else None,
        settings={key: value for key, value in _dotted(run.record.settings).items() if value != defaults.get(key)},
        metric=evaluation.metric if evaluation else None,
        metrics=evaluation.metrics if evaluation else {},
        per_class=evaluation.per_class if evaluation else {},
        blessed=verdict.blessed if verdict else None,
        refusals=verdict.refusals if verdict else [],
        version=push.version if push else None,
        serving=bool(evaluation and evaluation.model in served),
        report=evaluation.path(run.root, REPORT) if evaluation else None,
    )
