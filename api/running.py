"""Training on this machine."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import Field
from rich.console import Console

from shardline import isolation
from shardline.arguments import DEFAULT_ROOT, Location, Locations, Overrides, listed, require_between, with_preset
from shardline.core import storage
from shardline.core.console import Shown, nearby, print_table, progress_bar
from shardline.core.progress import Progress
from shardline.core.settings.loading import load_settings
from shardline.core.text.display import as_typed, figure, printable, rate
from shardline.pipelines.request import make_request
from shardline.pipelines.result import RunResult, StageResult
from shardline.store.request import Request
from shardline.store.root import Root
from shardline.store.sweeps import Trial

DEMO_STEPS = 200  # enough to find all of the demo's shapes
_CACHED = {"images": "decoded images", "records": "encoded records", "nothing": "nothing"}


def run(
    data: Locations,
    *,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Overrides | None = None,
    runner: str = "warm",
    quiet: bool = False,
) -> RunResult:
    """Train, evaluate and publish a model. One that the gate refuses is a result, not an error.

    `data` is one location, or a list of several to join. `settings` override the YAML file `config`.

    >>> result = shardline.run("photos", settings={"train.steps": 500})
    """
    from shardline.pipelines.local.runner import run_locally

    started = time.monotonic()
    loaded = load_settings(config, with_preset(settings, preset))
    request = make_request(listed(data), root, name, loaded, in_containers=runner == "docker")
    return run_locally(request, runner, quiet).timed(started)


def demo(
    *, root: Location = DEFAULT_ROOT, preset: str | None = None, settings: Overrides | None = None, quiet: bool = False
) -> RunResult:
    """Run the whole pipeline on generated images of shapes, which it writes to ROOT/demo-data.

    >>> shardline.demo().blessed
    """
    from shardline.tools.data.demo import write_demo_data

    settings = demo_settings(with_preset({"preset": "fast", **(settings or {})}, preset))  # quick on any hardware
    demo_root = Root(storage.absolute(root))
    demo_root.create()
    data = storage.join(demo_root.location, "demo-data")
    write_demo_data(data)
    return run(data, root=root, name="demo", settings=settings, quiet=quiet)


def demo_settings(overrides: Overrides) -> Overrides:
    """A short schedule under the user's own settings, except where the backbone learns too, which takes more steps."""
    settings = load_settings(None, overrides)
    if settings.train.backbone == "auto":
        frozen = settings.preset == "fast" and settings.model.weights != "none"
    else:
        frozen = settings.train.backbone == "frozen"
    return {"train.steps": DEMO_STEPS, **overrides} if frozen else overrides


def stage(
    stage: str,
    data: Location,
    *,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    run_id: str | None = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Overrides | None = None,
    isolated: bool = True,
) -> StageResult:
    """Run one stage alone, after those before it.

    >>> shardline.stage("example_gen", "photos", run_id="nightly").path
    """
    loaded = load_settings(config, with_preset(settings, preset))
    request = make_request(data, root, name, loaded, run_id)
    if not run_id:  # a generated id would differ from stage to stage
        request = make_request(data, root, name, loaded, request.name)
    return isolation.call(partial(_run_stage, stage.replace("-", "_"), request), Progress(), isolated)


def _run_stage(stage: str, request: Request, _: Progress) -> StageResult:
    from shardline.pipelines.local.single_stage import run_stage

    return run_stage(stage, request)


class SweepResult(Shown):
    """Every trial, and the run of the best one."""

    trials: list[Trial]
    best: Trial
    metric: str
    page: str  # with the trials' curves
    run: RunResult
    ranked: list[tuple[int, Trial]] = Field(exclude=True)  # each with its number, the best first

    def _json(self) -> dict[str, Any]:
        left_out = {"format_version", "curve"}
        return self.model_dump(exclude={"trials": {"__all__": left_out}, "best": left_out})

    def show(self, out: Console) -> None:
        rows = [["trial", *self.best.settings, f"eval {self.metric}", "seconds", "outcome"]]
        for place, (number, trial) in enumerate(self.ranked):
            values = [as_typed(value) for value in trial.settings.values()]
            outcome = trial.outcome if place else f"best, {trial.outcome}"
            rows.append([str(number), *values, figure(trial.score), f"{trial.seconds:.1f}", outcome])
        out.print()
        print_table(out, rows)
        out.print(printable(f"Their curves are in {nearby(self.page)}"))
        self.run.show(out)


def sweep(
    data: Locations,
    *,
    tries: Mapping[str, Sequence[Any]] | Sequence[str],
    finalists: int | None = None,
    publish: bool = False,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Overrides | None = None,
) -> SweepResult:
    """Try every combination of some settings' values. `tries` may also be a list of "KEY=A,B".

    >>> shardline.sweep("photos", tries={"train.learning_rate": [0.003, 0.01]}).best.settings
    """
    from shardline.pipelines.local.sweep.grid import combinations
    from shardline.pipelines.local.sweep.runner import run_sweep

    started = time.monotonic()
    require_between("--finalists", finalists, 1)
    if isinstance(tries, Mapping):
        tries = [f"{key}={_as_typed_list(values)}" for key, values in tries.items()]
    to_try = combinations(tries, config, with_preset(settings, preset))
    done = run_sweep(listed(data), root, name, to_try, finalists, publish)
    return SweepResult(
        trials=done.sweep.trials,
        best=done.sweep.trials[done.sweep.best],
        metric=done.run.metric,
        page=done.page,
        run=done.run.timed(started),
        ranked=done.sweep.ranked,
    )


def _as_typed_list(values: Any) -> str:
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    return ",".join(os.fspath(value) if isinstance(value, os.PathLike) else as_typed(value) for value in values)


class ProfileResult(Shown):
    """How fast each part of training is alone."""

    images_per_second: dict[str, float]
    caching: str
    bottleneck: str
    accelerator_images_per_second: float
    advice: str

    def show(self, out: Console) -> None:
        for part, per_second in self.images_per_second.items():
            line = f"{part.replace('_', ' '):<12}{rate(per_second):>10} images/s"
            if part == self.bottleneck:
                out.print(f"{line}   ← bottleneck", style="bold")
            else:
                out.print(line)
        out.print(f"\nThe memory budget lets it cache {_CACHED[self.caching]}.")
        out.print(f"This host can feed an accelerator about {rate(self.accelerator_images_per_second)} images/s.")
        out.print(self.advice)


def profile(
    data: Location,
    *,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Overrides | None = None,
    isolated: bool = True,
) -> ProfileResult:
    """Measure reading, decoding, augmenting and the training step on this machine.

    >>> shardline.profile("photos").bottleneck
    """
    request = make_request(data, root, name, load_settings(config, with_preset(settings, preset)))
    with progress_bar("profile") as progress:
        return isolation.call(partial(_profile, request), progress, isolated)


def _profile(request: Request, progress: Progress) -> ProfileResult:
    from shardline.tools.model.profile import profile_training

    return ProfileResult(**dict(profile_training(request, progress)))
