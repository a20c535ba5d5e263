"""The commands for a cluster and its bucket."""

import time
from typing import Annotated

import typer

from shardline.cli.commands.run import NOT_BLESSED, Name, Preset, overrides_from, show_result
from shardline.cli.common import Assignments, Config, Json, SeveralData, err, out, print_json, progress_bar
from shardline.core import storage
from shardline.core.bars import Bars
from shardline.core.errors import bad_input
from shardline.core.settings.cluster import DEFAULT_IMAGE
from shardline.core.settings.data import is_anchored
from shardline.core.settings.loading import load_settings, with_more_data
from shardline.core.settings.schema import Settings
from shardline.core.text.display import printable
from shardline.pipelines.cluster.address import DEFAULT_REGION, Address
from shardline.pipelines.cluster.server import Target
from shardline.store.root import DEFAULT_ROOT

ClusterRoot = Annotated[str, typer.Option("--root", metavar="ROOT", help="At gs:// or s3://, or on the shared volume.")]
TargetOption = Annotated[Target, typer.Option(help="Kubeflow Pipelines, or Google's Vertex AI Pipelines.")]
Host = Annotated[str | None, typer.Option(metavar="URL", help="The address of Kubeflow Pipelines. Vertex needs none.")]
Namespace = Annotated[str | None, typer.Option(help="Your namespace, on a multi-user Kubeflow.")]
Project = Annotated[str | None, typer.Option(help="For Vertex. By default the project of your credentials.")]
Region = Annotated[str | None, typer.Option(help=f"For Vertex. By default {DEFAULT_REGION}.")]


def cluster_settings(config: str | None, preset: str | None, assignments: list[str] | None) -> Settings:
    """Load settings whose paths are meant for the cluster's pods."""
    settings = load_settings(config, overrides_from(assignments, preset), paths_are_here=False)
    label_map = settings.data.label_map
    if label_map and not is_anchored(label_map) and storage.is_file(label_map):
        # `run` would read this file, and a pod would look for another in DATA.
        raise bad_input(f"data.label_map {label_map}", "the cluster's pods cannot reach this path", "Upload it first.")
    return settings


def compile_command(
    file: Annotated[str, typer.Option("--out", metavar="FILE", help="The YAML file to write.")],
    target: TargetOption = "kfp",
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Write the pipeline as YAML, for Kubeflow Pipelines or Vertex."""
    settings = cluster_settings(config, preset, assignments)
    location = storage.absolute(file)
    if storage.is_folder(location):
        raise bad_input(file, "this is a folder", "Give --out a file name, such as pipeline.yaml.")
    from shardline.pipelines.cluster.compiling import compile_pipeline

    try:
        storage.write_bytes(location, compile_pipeline(settings, target))
    except OSError as error:
        raise bad_input(file, f"it cannot be written ({error.strerror})", "Give --out another file.") from error
    out.print(printable(f"Wrote {file}"))
    if settings.cluster.image == DEFAULT_IMAGE and not settings.cluster.image_on_nodes:
        err.print("Warning: no cluster can pull its images. Name your registry: --set cluster.image=REGISTRY/shardline")


def submit(
    data: SeveralData,
    target: TargetOption = "kfp",
    host: Host = None,
    root: ClusterRoot = DEFAULT_ROOT,
    name: Name = None,
    namespace: Namespace = None,
    project: Project = None,
    region: Region = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the run, and exit as `run` would.")] = False,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Start a run on Kubeflow Pipelines or Vertex."""
    address = Address(target, host, namespace, project, region)
    from shardline.pipelines.cluster import submitting

    settings = with_more_data(cluster_settings(config, preset, assignments), data[1:])
    request = submitting.plan_run(data[0], root, name, settings, target)
    started = time.monotonic()
    server = address.connect()
    request = submitting.submit(server, request, target)
    link = server.link(request.run_id)
    console = err if as_json else out  # with --json, standard output holds nothing but the object
    console.print(f"Started {link}")
    if not wait:
        if as_json:
            print_json({"run_id": request.run_id, "link": link})
        return

    with Bars(err, keep=True) as bars:
        result = submitting.follow(server, request, bars)
    if result:
        show_result(result, data, time.monotonic() - started, as_json, link=link)
        return
    blessed = submitting.verdict_on_server(server, request)
    verdict = "passed the gate" if blessed else "was refused by the gate"
    console.print(printable(f"The model {verdict}. {root} cannot be read from here, so see the report at {link}"))
    if as_json:
        print_json({"run_id": request.run_id, "link": link, "blessed": blessed})
    if not blessed:
        raise typer.Exit(NOT_BLESSED)


def upload(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A folder on this machine.")],
    target: Annotated[str, typer.Argument(metavar="BUCKET/FOLDER", help="Where its files go, at gs:// or s3://.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Also replace files that another program put in the bucket.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Copy a folder to a gs:// or s3:// bucket, but only the files that changed."""
    from shardline.pipelines.cluster.uploading import upload_folder

    with progress_bar("Upload") as progress:
        result = upload_folder(folder, target, progress, replace)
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
