"""The runs of a root, as `shardline runs` lists and compares them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel
from rich.console import Console

from shardline.core import storage
from shardline.core.console import Shown, print_table
from shardline.core.errors import bad_input
from shardline.core.parallel.overlap import in_threads
from shardline.core.settings.schema import Settings
from shardline.core.storage.stored import DamagedFile, Stored
from shardline.core.text.display import as_typed, figure
from shardline.store.manifests import STAGES, Evaluation, Examples, Figures, Push, final_report
from shardline.store.root import MARKER, Root
from shardline.store.runs import Run, runs_in
from shardline.store.status import StageStatus
from shardline.store.versions import Versions


class RunSummary(BaseModel):
    """One run, as `shardline runs --json` prints it. What the run has not reached is None or empty."""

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


class RunList(Shown):
    """The `runs`. A comparison has two, and their `differing_settings`."""

    runs: list[RunSummary]
    differing_settings: dict[str, tuple[Any, Any]] | None = None

    def _json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def show(self, out: Console) -> None:
        if self.differing_settings is None:
            _print_list(out, self.runs)
        else:
            _print_comparison(out, self.runs[0], self.runs[1], self.differing_settings)


def open_root(typed: str, name: str | None) -> Root:
    """Open a root that exists already. If a name is given, the root has to know it."""
    root = Root(storage.absolute(typed))
    marker = storage.join(root.location, MARKER)
    try:
        Stored.read(marker)
    except (FileNotFoundError, NotADirectoryError, DamagedFile) as error:
        require_root(root, typed)
        raise bad_input(
            marker, "the file is damaged or missing", "`shardline verify --repair` writes it again."
        ) from error
    if name is not None:
        names = root.names()
        if name not in names:
            raise bad_input("--name", f"{typed} has no name {name!r}", f"It has {', '.join(names) or 'none yet'}.")
    return root


def require_root(root: Root, typed: str) -> None:
    """A root is recognised even if its marker has gone."""
    has_marker = storage.is_file(storage.join(root.location, MARKER))
    has_been_used = bool(root.names()) and storage.is_folder(root.artifact(Examples.stage, ""))
    if not has_marker and not has_been_used:
        raise bad_input(typed, "no run has used this as its root", "Give the --root that `shardline run` was given.")


def list_runs(root: Root, name: str | None) -> list[RunSummary]:
    """The runs of one name, or of all names, oldest first."""
    runs = [run for run in runs_in(root) if name in (None, run.record.name)]
    names = {run.record.name for run in runs}
    serving_models = {each: Versions(root, each).serving_model for each in names}
    return list(in_threads(lambda run: _summary(run, serving_models[run.record.name]), runs))


def _find_run(runs: list[RunSummary], typed: str) -> RunSummary:
    """Find a run by its id, or by any part of it that no other id has."""
    matches = [run for run in runs if run.run_id == typed]
    if not matches:
        matches = [run for run in runs if typed in run.run_id]
    if len(matches) != 1:
        cause = f"{len(matches)} runs have this in their id" if matches else "there is no such run"
        raise bad_input(typed, cause, "Give an id that `shardline runs` lists.")
    return matches[0]


def compare_runs(runs: list[RunSummary], first_id: str, second_id: str) -> RunList:
    pair = [_find_run(runs, first_id), _find_run(runs, second_id)]
    first, second = (_default_settings() | run.settings for run in pair)
    differing = {key: (first.get(key), second.get(key)) for key in first | second if first.get(key) != second.get(key)}
    return RunList(runs=pair, differing_settings=differing)


def _summary(run: Run, serving_model: str | None) -> RunSummary:
    examples = run.output(Examples)
    evaluation = run.output(Evaluation)
    push = run.output(Push)
    verdict = push or evaluation  # the Pusher's is final
    furthest_stage = max(run.statuses, key=STAGES.index, default=STAGES[0])
    status = run.statuses.get(furthest_stage)
    return RunSummary(
        run_id=run.id,
        name=run.record.name,
        started=run.record.started,
        state=_state(run, status),
        stage=furthest_stage,
        error=status.error if status else "",
        data=run.record.data,
        fingerprint=examples.fingerprint if examples else None,
        images=examples.summary.images if examples else None,
        settings=_changed_settings(run),
        metric=evaluation.metric if evaluation else None,
        metrics=evaluation.metrics if evaluation else {},
        per_class=evaluation.per_class if evaluation else {},
        blessed=verdict.blessed if verdict else None,
        refusals=verdict.refusals if verdict else [],
        version=push.version if push else None,
        serving=evaluation is not None and evaluation.model == serving_model,
        report=final_report(run.root, evaluation, push) if evaluation else None,
    )


def _state(run: Run, furthest_status: StageStatus | None) -> str:
    if run.finished:
        return "done"
    if furthest_status and furthest_status.state in ("failed", "stopped"):
        return furthest_status.state
    return "unfinished"


def _changed_settings(run: Run) -> dict[str, Any]:
    defaults = _default_settings()
    settings = _with_dotted_keys(run.record.settings)
    return {key: value for key, value in settings.items() if value != defaults.get(key)}


def _default_settings() -> dict[str, Any]:
    return _with_dotted_keys(Settings().model_dump(mode="json"))


def _with_dotted_keys(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn `{"train": {"steps": 5}}` into `{"train.steps": 5}`."""
    flat: dict[str, Any] = {}
    for name, entry in settings.items():
        if isinstance(entry, dict):
            for field, value in entry.items():
                flat[f"{name}.{field}"] = value
        else:
            flat[name] = entry
    return flat


def _print_list(out: Console, summaries: list[RunSummary]) -> None:
    rows = [["run", "name", "started", "data", "images", "outcome", "eval score", "settings"]]
    for run in summaries:
        settings = " ".join(f"{key}={as_typed(value)}" for key, value in run.settings.items())
        rows.append([run.run_id, *_facts(run).values(), _eval_score(run), settings])
    print_table(out, rows)


def _print_comparison(
    out: Console, first: RunSummary, second: RunSummary, settings: dict[str, tuple[Any, Any]]
) -> None:
    rows = [["run", first.run_id, second.run_id, "change"]]
    second_facts = _facts(second)
    for key, first_fact in _facts(first).items():
        rows.append([key, first_fact, second_facts[key], ""])
    for key, (first_value, second_value) in settings.items():
        rows.append([key, as_typed(first_value), as_typed(second_value), ""])

    first_figures = _figures(first)
    second_figures = _figures(second)
    for key in first_figures | second_figures:
        before = first_figures.get(key)
        after = second_figures.get(key)
        change = "" if before is None or after is None else f"{after - before:+.3f}"
        rows.append([key, figure(before), figure(after), change])

    print_table(out, rows)
    if first.fingerprint != second.fingerprint:
        out.print("The data differs, so the scores may come from different images.")


def _facts(run: RunSummary) -> dict[str, str]:
    """What both tables show of a run, by heading."""
    return {
        "name": run.name,
        "started": f"{datetime.fromisoformat(run.started).astimezone():%Y-%m-%d %H:%M}",
        "data": run.fingerprint or "",
        "images": str(run.images or ""),
        "outcome": _outcome(run),
    }


def _outcome(run: RunSummary) -> str:
    if run.state != "done":
        return f"{run.state} in {run.stage}"
    if not run.blessed:
        return "not blessed"
    if run.version is None:
        return "not published"
    if run.serving:
        return f"version {run.version}, serving"
    return f"version {run.version}"


def _eval_score(run: RunSummary) -> str:
    if not run.metric:
        return ""
    figures = run.metrics["eval"]
    return "  ".join(f"{name} {figure(figures[name])}" for name in (run.metric, "AP") if name in figures)


def _figures(run: RunSummary) -> dict[str, float | None]:
    """Every overall figure of each split, then each class's main figures on eval, by heading."""
    by_heading = {}
    for split, figures in run.metrics.items():
        for metric, value in figures.items():
            by_heading[f"{split} {metric}"] = value
    for label, figures in run.per_class.get("eval", {}).items():
        for metric, value in figures.items():
            if metric in (run.metric, "AP", "precision", "recall"):
                by_heading[f"{label} {metric}"] = value
    return by_heading
