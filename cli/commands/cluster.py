"""The commands for a cluster and its bucket."""

from typing import Annotated

import typer

import shardline
from shardline.arguments import DEFAULT_REGION, DEFAULT_ROOT, Target
from shardline.cli.common import (
    NOT_BLESSED,
    Assignments,
    Config,
    Json,
    Name,
    Preset,
    SeveralData,
    finish,
    out,
    parsed,
)
from shardline.core.console import err

ClusterRoot = Annotated[str, typer.Option("--root", metavar="ROOT", help="At gs:// or s3://, or on the shared volume.")]
TargetOption = Annotated[Target, typer.Option(help="Kubeflow Pipelines, or Google's Vertex AI Pipelines.")]
Host = Annotated[str | None, typer.Option(metavar="URL", help="The address of Kubeflow Pipelines. Vertex needs none.")]
Namespace = Annotated[str | None, typer.Option(help="Your namespace, on a multi-user Kubeflow.")]
Project = Annotated[str | None, typer.Option(help="For Vertex. By default the project of your credentials.")]
Region = Annotated[str | None, typer.Option(help=f"For Vertex. By default {DEFAULT_REGION}.")]
ScheduledData = Annotated[
    list[str] | None, typer.Argument(metavar="[DATA...]", help="The labelled images, in a bucket or on the volume.")
]
Cron = Annotated[
    str | None, typer.Option(metavar="WHEN", help="Create or update the schedule. '0 3 * * *' is 03:00 every day.")
]


def compile(
    file: Annotated[str, typer.Option("--out", metavar="FILE", help="The YAML file to write.")],
    target: TargetOption = "kfp",
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Write the pipeline as YAML, for Kubeflow Pipelines or Vertex."""
    finish(shardline.compile(out=file, target=target, preset=preset, config=config, settings=parsed(assignments)))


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
    result = shardline.submit(
        data,
        target=target,
        host=host,
        root=root,
        name=name,
        namespace=namespace,
        project=project,
        region=region,
        preset=preset,
        config=config,
        settings=parsed(assignments),
    )
    if wait or as_json:
        result.show(err if as_json else out)  # with --json, standard output holds nothing but the object
    if wait:
        result.wait()
        if as_json and not result.run:
            result.show(err)
    finish(result, as_json, NOT_BLESSED if wait and not result.blessed else 0)


def schedule(
    data: ScheduledData = None,
    target: TargetOption = "kfp",
    host: Host = None,
    cron: Cron = None,
    show: Annotated[bool, typer.Option("--list", help="List the schedules.")] = False,
    pause: Annotated[bool, typer.Option("--pause", help="Start no more runs for the name.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Start runs for the name again.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Delete the name's schedule.")] = False,
    root: ClusterRoot = DEFAULT_ROOT,
    name: Name = None,
    namespace: Namespace = None,
    project: Project = None,
    region: Region = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Retrain regularly on Kubeflow Pipelines or Vertex."""
    result = shardline.schedule(
        data,
        target=target,
        host=host,
        cron=cron,
        list=show,
        pause=pause,
        resume=resume,
        remove=remove,
        root=root,
        name=name,
        namespace=namespace,
        project=project,
        region=region,
        preset=preset,
        config=config,
        settings=parsed(assignments),
    )
    finish(result, as_json)


def upload(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A folder on this machine.")],
    target: Annotated[str, typer.Argument(metavar="BUCKET/FOLDER", help="Where its files go, at gs:// or s3://.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Also replace files that another program put in the bucket.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Copy a folder to a gs:// or s3:// bucket, but only the files that changed."""
    finish(shardline.upload(folder, target, replace=replace), as_json)


COMMANDS = (compile, submit, schedule, upload)
