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
from shardline.tools.model.comparing import PairedScores, print_paired
from shardline.tools.root.paired_runs import paired_scores

LEAST_DIGITS_OF_AN_ID = 4  # a shorter number is meant as a version, even if some id happens to hold it
EVALUATE_INSTEAD = "`shardline evaluate MODEL DATA --against OTHER` scores two models on the same images."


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
    """The `runs`. A comparison has two, their `differing_settings`, and by split their `paired` scores.

    Those are on the same images, with the first run as the `baseline`. A run's own `metrics` may be on others.
    """

    runs: list[RunSummary]
    differing_settings: dict[str, tuple[Any, Any]] | None = None
    paired: dict[str, PairedScores] | None = None

    def _json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def show(self, out: Console) -> None:
        if self.differing_settings is None:
            _print_list(out, self.runs)
        else:
            _print_comparison(out, self.runs[0], self.runs[1], self.differing_settings, self.paired or {})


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
    return _summaries(root, _runs_of(root, name))


def _runs_of(root: Root, name: str | None) -> list[Run]:
    return [run for run in runs_in(root) if name in (None, run.record.name)]


def _summaries(root: Root, runs: list[Run]) -> list[RunSummary]:
    names = {run.record.name for run in runs}
    serving_models = {each: Versions(root, each).serving_model for each in names}
    return list(in_threads(lambda run: _summary(run, serving_models[run.record.name]), runs))


def compare_runs(root: Root, name: str | None, first_id: str, second_id: str) -> RunList:
    runs = _runs_of(root, name)
    pair = [_run_of_version(root, name, runs, typed) or _run_with_id(runs, typed) for typed in (first_id, second_id)]
    summaries = _summaries(root, pair)
    first, second = (_default_settings() | run.settings for run in summaries)
    differing = {key: (first.get(key), second.get(key)) for key in first | second if first.get(key) != second.get(key)}
    return RunList(runs=summaries, differing_settings=differing, paired=paired_scores(*pair))


def _run_of_version(root: Root, name: str | None, runs: list[Run], typed: str) -> Run | None:
    """The run that made the model of the version with this number. None if there is no such version."""
    found = [
        (each, version)
        for each in ([name] if name else root.names())
        for number, version in Versions(root, each).published.items()
        if str(number) == typed
    ]
    if not found:
        return None
    if len(found) > 1:
        raise bad_input(typed, f"{' and '.join(each for each, _ in found)} have this version", "Choose with --name.")
    [(name, version)] = found
    for run in sorted(runs, key=lambda run: run.id != version.run_id):  # a later run may have reused its model
        if run.record.name == name and (evaluation := run.output(Evaluation)) and evaluation.model == version.model:
            return run
    raise bad_input(typed, "the run that made this version has been cleaned away", EVALUATE_INSTEAD)


def _run_with_id(runs: list[Run], typed: str) -> Run:
    """Find a run by its id, or by any part of it that no other id has."""
    matches = [run for run in runs if run.id == typed]
    if not matches and (len(typed) >= LEAST_DIGITS_OF_AN_ID or not typed.isdecimal()):
        matches = [run for run in runs if typed in run.id]
    if len(matches) != 1:
        cause = f"{len(matches)} runs have this in their id" if matches else "there is no such run or version"
        raise bad_input(typed, cause, "Give an id or a version number that `shardline runs` lists.")
    return matches[0]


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
        rows.append([run.run_id, *_facts(run).values(), _own_score(run, "eval"), settings])
    print_table(out, rows)


def _print_comparison(
    out: Console,
    first: RunSummary,
    second: RunSummary,
    settings: dict[str, tuple[Any, Any]],
    paired: dict[str, PairedScores],
) -> None:
    rows = [["run", first.run_id, second.run_id]]
    second_facts = _facts(second)
    for key, first_fact in _facts(first).items():
        rows.append([key, first_fact, second_facts[key]])
    for key, (first_value, second_value) in settings.items():
        rows.append([key, as_typed(first_value), as_typed(second_value)])
    for split in first.metrics | second.metrics:
        rows.append([f"its own {split} images", _own_score(first, split), _own_score(second, split)])
    print_table(out, rows)

    print_paired(out, paired, "first", "second")
    if first.metric and first.metric == second.metric and not paired:
        out.print("\nThe root has no image that both were scored on and neither trained on, so no change is given.")
        out.print(EVALUATE_INSTEAD)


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


def _own_score(run: RunSummary, split: str) -> str:
    figures = run.metrics.get(split, {})
    return "  ".join(f"{name} {figure(figures[name])}" for name in (run.metric, "AP") if name in figures)
