"""Running on Kubeflow Pipelines or Vertex, and filling a cluster's bucket."""

import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console

from shardline.arguments import DEFAULT_ROOT, Location, Locations, Overrides, listed, require_choice, with_preset
from shardline.core import storage
from shardline.core.bars import Bars
from shardline.core.console import Shown, err, progress_bar
from shardline.core.errors import bad_input
from shardline.core.settings.cluster import DEFAULT_IMAGE
from shardline.core.settings.data import is_anchored
from shardline.core.settings.loading import dotted_key, load_settings, with_more_data
from shardline.core.settings.schema import Settings
from shardline.core.text.decoding import decode
from shardline.core.text.display import printable
from shardline.core.text.yaml_text import parse_yaml
from shardline.pipelines.cluster import scheduling
from shardline.pipelines.cluster.address import Address
from shardline.pipelines.cluster.scheduling import ScheduleList, ScheduleResult
from shardline.pipelines.cluster.server import Server, Target
from shardline.pipelines.cluster.uploading import UploadResult, upload_folder
from shardline.pipelines.result import RunResult
from shardline.store.request import Request
from shardline.store.root import default_name, require_plain_name

RUNS_KEPT = 10  # a schedule's default for retention.runs


def _cluster_settings(config: Location | None, overrides: Overrides) -> Settings:
    """Load settings whose paths are meant for the cluster's pods."""
    settings = load_settings(config, overrides, paths_are_here=False)
    label_map = settings.data.label_map
    if label_map and not is_anchored(label_map) and storage.is_file(label_map):
        # `run` would read this file, and a pod would look for another in DATA.
        raise bad_input(f"data.label_map {label_map}", "the cluster's pods cannot reach this path", "Upload it first.")
    return settings


def _plan(
    data: Locations, root: Location, name: str | None, config: Location | None, overrides: Overrides, target: Target
) -> Request:
    from shardline.pipelines.cluster.submitting import plan_run

    first, *more = listed(data)
    return plan_run(first, os.fspath(root), name, with_more_data(_cluster_settings(config, overrides), more), target)


class CompileResult(Shown):
    """The `file` that holds the pipeline."""

    file: str

    def show(self, out: Console) -> None:
        out.print(printable(f"Wrote {self.file}"))


def compile(
    *,
    out: Location,
    target: Target = "kfp",
    preset: str | None = None,
    config: Location | None = None,
    settings: Overrides | None = None,
) -> CompileResult:
    """Write the pipeline as YAML, for Kubeflow Pipelines or Vertex.

    >>> shardline.compile(out="pipeline.yaml", settings={"cluster.image": "registry.example/shardline"})
    """
    require_choice("--target", target, Target)
    loaded = _cluster_settings(config, with_preset(settings, preset))
    location = storage.absolute(out)
    if storage.is_folder(location):
        raise bad_input(out, "this is a folder", "Give --out a file name, such as pipeline.yaml.")
    from shardline.pipelines.cluster.compiling import compile_pipeline

    try:
        storage.write_bytes(location, compile_pipeline(loaded, target))
    except OSError as error:
        raise bad_input(out, f"it cannot be written ({error.strerror})", "Give --out another file.") from error
    if loaded.cluster.image == DEFAULT_IMAGE and not loaded.cluster.image_on_nodes:
        err.print("Warning: no cluster can pull its images. Name your registry: --set cluster.image=REGISTRY/shardline")
    return CompileResult(file=os.fspath(out))


class SubmitResult(Shown):
    """A run on a cluster. After `wait` it has `blessed`, and `run` if the root can be read from here."""

    run_id: str
    link: str
    blessed: bool | None = None
    run: RunResult | None = None
    _server: Server
    _request: Request
    _started: float

    def wait(self) -> "SubmitResult":
        """Follow the run to its end, and return the result. Raises the run's error if it fails."""
        from shardline.pipelines.cluster import submitting

        with Bars(err, keep=True) as bars:
            run = submitting.follow(self._server, self._request, bars)
        self.run = run and run.timed(self._started)
        self.blessed = run.blessed if run else submitting.verdict_on_server(self._server, self._request)
        return self

    def _json(self) -> dict[str, Any]:
        return self.run.to_dict() | {"link": self.link} if self.run else self.model_dump(exclude_none=True)

    def show(self, out: Console) -> None:
        if self.run:
            self.run.show(out)
        elif self.blessed is None:
            out.print(f"Started {self.link}")
        else:
            verdict = "passed the gate" if self.blessed else "was refused by the gate"
            unread = f"{self._request.root.location} cannot be read from here"
            out.print(printable(f"The model {verdict}. {unread}, so see the report at {self.link}"))


def submit(
    data: Locations,
    *,
    target: Target = "kfp",
    host: str | None = None,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    namespace: str | None = None,
    project: str | None = None,
    region: str | None = None,
    wait: bool = False,
    preset: str | None = None,
    config: Location | None = None,
    settings: Overrides | None = None,
) -> SubmitResult:
    """Start a run on Kubeflow Pipelines or Vertex.

    >>> shardline.submit("gs://b/photos", root="gs://b/runs", target="vertex", config="cluster.yaml", wait=True)
    """
    require_choice("--target", target, Target)
    address = Address(target, host, namespace, project, region)
    from shardline.pipelines.cluster import submitting

    request = _plan(data, root, name, config, with_preset(settings, preset), target)
    started = time.monotonic()
    server = address.connect()
    request = submitting.submit(server, request, target)
    result = SubmitResult(run_id=request.run_id, link=server.link(request.run_id))
    result._server, result._request, result._started = server, request, started
    if wait:
        result.show(err)
        result.wait()
    return result


def schedule(
    data: Locations | None = None,
    *,
    target: Target = "kfp",
    host: str | None = None,
    cron: str | None = None,
    list: bool = False,
    pause: bool = False,
    resume: bool = False,
    remove: bool = False,
    root: Location = DEFAULT_ROOT,
    name: str | None = None,
    namespace: str | None = None,
    project: str | None = None,
    region: str | None = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Overrides | None = None,
) -> ScheduleResult | ScheduleList:
    """Retrain regularly on Kubeflow Pipelines or Vertex. Give one of `cron`, `list`, `pause`, `resume` and `remove`.

    >>> shardline.schedule("gs://b/photos", root="gs://b/runs", host="http://localhost:8080", cron="0 3 * * *")
    """
    require_choice("--target", target, Target)
    address = Address(target, host, namespace, project, region)
    action = _one_action(cron=cron is not None, list=list, pause=pause, resume=resume, remove=remove)
    if cron is None and (root != DEFAULT_ROOT or preset or config or settings):
        raise bad_input(action, "it takes no --root, --preset, --config or --set", "Change those with --cron.")
    if name is None and data:
        name = default_name(storage.absolute(listed(data)[0]))
    if name is not None:
        require_plain_name(name, "--name")
    if list:
        return scheduling.list_schedules(address.connect(), name)
    if cron is not None:
        from shardline.pipelines.cluster.cron import checked_cron
        from shardline.pipelines.cluster.submitting import launch_of

        if not data:
            raise bad_input(action, "DATA is missing", "Give DATA, --root and the settings, also for an update.")
        cron = checked_cron(cron)
        request = _plan(data, root, name, config, _with_retention(config, with_preset(settings, preset)), target)
        server = address.connect()
        return scheduling.set_schedule(server, request.name, cron, launch_of(server, request, target))
    if name is None:
        raise bad_input(action, "no schedule is named", "Add --name; --list shows the names.")
    if remove:
        return scheduling.remove_schedule(address.connect(), name)
    return scheduling.pause_schedule(address.connect(), name, paused=pause)


def _one_action(**given: bool) -> str:
    """The one flag that was given, such as --list. None or several are refused."""
    chosen = [f"--{flag}" for flag, is_given in given.items() if is_given]
    if len(chosen) == 1:
        return chosen[0]
    cause = f"{' and '.join(chosen)} do not go together" if chosen else "there is nothing to do"
    choices = ", ".join(f"--{flag}" for flag in given)
    raise bad_input("schedule", cause, f"Give one of {choices}.")


def _with_retention(config: Location | None, overrides: Overrides) -> Overrides:
    """Nobody watches the root of a schedule fill up, so its runs clean it unless told otherwise.

    That goes by the keys that the user wrote: loaded settings do not tell a null from a key that was left out.
    """
    _cluster_settings(config, overrides)  # refuses a file that cannot be read
    in_file = parse_yaml(decode(storage.read_bytes(storage.absolute(config))).text) if config else None
    given = {*_dotted_keys(overrides), *_dotted_keys(in_file or {})}
    return overrides if given & {"retention", "retention.runs"} else {**overrides, "retention.runs": RUNS_KEPT}


def _dotted_keys(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in values.items():
        key = prefix + dotted_key(str(name))
        if isinstance(value, Mapping):
            yield from _dotted_keys(value, f"{key}.")
        else:
            yield key


def upload(folder: Location, target: Location, *, replace: bool = False) -> UploadResult:
    """Copy a folder to a gs:// or s3:// bucket, but only the files that changed.

    >>> shardline.upload("photos", "gs://b/photos")
    """
    with progress_bar("Upload") as progress:
        return upload_folder(os.fspath(folder), os.fspath(target), progress, replace)
