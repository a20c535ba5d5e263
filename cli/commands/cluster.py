"""The commands for a cluster and its bucket."""

import time
from typing import Annotated

import typer

from shardline.cli.commands.run import Name, Preset, overrides_from, show_result
from shardline.cli.common import Assignments, Config, Json, SeveralData, err, out, print_json, progress_bar
from shardline.core import storage
from shardline.core.bars import Bars
from shardline.core.errors import bad_input
from shardline.core.settings.data import is_anchored
from shardline.core.settings.loading import load_settings, with_more_data
from shardline.core.settings.schema import Settings
from shardline.core.text.display import printable
from shardline.store.root import DEFAULT_ROOT

ClusterRoot = Annotated[str, typer.Option("--root", metavar="ROOT", help="At gs:// or on the shared volume.")]
Host = Annotated[str, typer.Option(metavar="URL", help="The address of Kubeflow Pipelines.")]
Namespace = Annotated[str | None, typer.Option(help="Your namespace, on a multi-user Kubeflow.")]


def cluster_settings(config: str | None, preset: str | None, assignments: list[str] | None) -> Settings:
    """Load settings whose paths are meant for the cluster's pods."""
    settings = load_settings(config, overrides_from(assignments, preset), paths_are_here=False)
    label_map = settings.data.label_map
    if label_map and not is_anchored(label_map) and storage.is_file(label_map):
        # `run` would read this file, and a pod would look for another in DATA.
        raise bad_input(f"data.label_map {label_map}", "the cluster's pods cannot reach this path", "Upload it first.")
    return settings


def compile_command(
    target: Annotated[str, typer.Option("--out", metavar="FILE", help="The YAML file to write.")],
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Write the pipeline as Kubeflow Pipelines YAML."""
    settings = cluster_settings(config, preset, assignments)
    location = storage.absolute(target)
    if storage.is_folder(location):
        raise bad_input(target, "this is a folder", "Give --out a file name, such as pipeline.yaml.")
    from shardline.pipelines.cluster.compiling import compile_pipeline

    try:
        storage.write_bytes(location, compile_pipeline(settings))
    except OSError as error:
        raise bad_input(target, f"it cannot be written ({error.strerror})", "Give --out another file.") from error
    out.print(printable(f"Wrote {target}"))


def submit(
    data: SeveralData,
    host: Host,
    root: ClusterRoot = DEFAULT_ROOT,
    name: Name = None,
    namespace: Namespace = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the run, and exit as `run` would.")] = False,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Start a run on a Kubeflow Pipelines cluster."""
    from shardline.pipelines.cluster import submitting
    from shardline.pipelines.cluster.kfp_server import KfpServer

    settings = with_more_data(cluster_settings(config, preset, assignments), data[1:])
    request = submitting.plan_run(data[0], root, name, settings)
    started = time.monotonic()
    server = KfpServer(host, namespace)
    request = submitting.submit(server, request)
    link = server.link(request.run_id)
    console = err if as_json else out  # with --json, standard output holds nothing but the object
    console.print(f"Started {link}")
    if wait:
        with Bars(err, keep=True) as bars:
            result = submitting.follow(server, request, bars)
        if result:
            show_result(result, data, time.monotonic() - started, as_json, link=link)
            return
        err.print(f"The run succeeded. {root} cannot be read from here: see the Evaluator's metric `blessed`.")
    if as_json:
        print_json({"run_id": request.run_id, "link": link})


def upload(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A folder on this machine.")],
    target: Annotated[str, typer.Argument(metavar="gs://BUCKET/FOLDER", help="Where its files go.")],
    as_json: Json = False,
) -> None:
    """Copy a folder to Cloud Storage, but only the files that changed."""
    from shardline.pipelines.cluster.uploading import upload_folder

    with progress_bar("Upload") as progress:
        result = upload_folder(folder, target, progress)
    if as_json:
        print_json(result._asdict())
        return
    out.print(f"Copied {result.copied} files ({result.bytes / 1e6:.1f} MB); {result.unchanged} were there already")
    extra = result.only_in_bucket
    if extra:
        out.print(printable(f"{len(extra)} more are only in the bucket and stay part of the data, such as {extra[0]}"))


def register(app: typer.Typer) -> None:
    from shardline.cli.commands.schedule import schedule  # which imports this module

    app.command("compile")(compile_command)
    for command in (submit, schedule, upload):
        app.command()(command)
