"""What kfp.local's DockerRunner needs in order to run each stage in a container of its own."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.types import DeviceRequest, Mount
from huggingface_hub.constants import HF_HUB_CACHE

from shardline.components.base.container_image import NO_LOCAL_TPU, image_name
from shardline.components.base.parameters import all_locations, input_locations, needs_network
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.signals import STOP_SECONDS
from shardline.core.storage import disk
from shardline.pipelines.request import image_target
from shardline.store.manifests import STAGES
from shardline.store.request import Request

RUN_LABEL = "shardline.run"
FORWARDED_VARIABLES = ("STORAGE_EMULATOR_HOST", "NO_GCE_CHECK", "GOOGLE_CLOUD_PROJECT", "TPU_NAME")

AWS_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
AWS_PATH_SUFFIXES = ("_FILE", "_BUNDLE")  # of the variables that name a file


@contextmanager
def docker_config(request: Request) -> Iterator[dict[str, Any]]:
    """The driver's `images` and `docker` arguments. Leaving the context stops any container that still runs."""
    try:
        engine = docker.from_env()
    except docker.errors.DockerException as error:
        fix = "Start Docker, or point DOCKER_HOST at its socket or Podman's."
        raise bad_input("--runner docker", "no container engine answers", fix) from error
    with closing(engine):
        images = {stage: _local_image(engine, request, image_target(stage, request.settings)) for stage in STAGES}
        try:
            yield {"images": images, "docker": _container_arguments(engine, request)}
        finally:
            _stop_containers(engine, request.run_id)


def _stop_containers(engine: Any, run_id: str) -> None:
    for container in engine.containers.list(filters={"label": f"{RUN_LABEL}={run_id}"}, sparse=True):
        with suppress(docker.errors.APIError):  # it has just ended by itself
            # The container's first process is KFP's shell, which forwards no signal. So signal all the others.
            container.exec_run(["sh", "-c", "kill -TERM -1"])
            container.stop(timeout=STOP_SECONDS)


def _local_image(engine: Any, request: Request, target: str) -> str:
    """The image under the name that the engine lists. KFP would pull any other name from a registry."""
    name = image_name(request.settings.cluster.image, target)
    try:
        tags = engine.images.get(name).tags
    except docker.errors.NotFound:
        fix = f"Pull it, or run `docker build -f docker/Dockerfile --target {target} -t {name} .` in the checkout."
        raise bad_input(name, "this image is not on this machine", fix) from None
    return next((tag for tag in tags if tag.endswith(name)), name)


def _container_arguments(engine: Any, request: Request) -> dict[str, Any]:
    """The keyword arguments with which Docker's client starts each stage's container."""
    networked = needs_network(request)
    # Weights were fetched before the run. Only the caches are shared, not the tokens that lie beside them.
    cache = disk.user_cache()
    os.makedirs(cache, exist_ok=True)
    readable = [*_input_folders(request), HF_HUB_CACHE]
    writable = [request.root.location, cache]

    environment = {name: os.environ[name] for name in FORWARDED_VARIABLES if name in os.environ}
    environment["XDG_CACHE_HOME"] = os.path.dirname(cache)
    environment["HF_HUB_CACHE"] = HF_HUB_CACHE
    if networked and "STORAGE_EMULATOR_HOST" not in environment:
        credentials = _google_credentials()
        if credentials:
            environment["GOOGLE_APPLICATION_CREDENTIALS"] = credentials
            readable.append(credentials)
    if any(location.startswith("s3://") for location in all_locations(request)):
        aws_variables = _aws_variables()
        environment |= aws_variables
        readable += [path for name, path in aws_variables.items() if name.endswith(AWS_PATH_SUFFIXES)]

    accelerator = request.settings.train.accelerator
    if accelerator != "gpu" and not _tpu_devices():
        environment |= NO_LOCAL_TPU
    return {
        "mounts": _mounts(readable, writable),
        "user": _container_user(engine),
        "environment": environment,
        "labels": {RUN_LABEL: request.run_id},
        "network_mode": "host" if networked else "none",
        **_device_arguments(accelerator),
    }


def _input_folders(request: Request) -> list[str]:
    """For a file this is its folder, because its neighbours belong to it: annotated images, a checkpoint's parts."""
    paths = [request.data]
    paths += [location for _, location in input_locations(request.settings)]
    return [path if os.path.isdir(path) else os.path.dirname(path) for path in paths]


def _mounts(readable: list[str], writable: list[str]) -> list[Mount]:
    """Mount each local path under its own name, so that it means the same inside the container."""
    return [
        Mount(path, os.path.realpath(path), "bind", read_only=path not in writable)
        for path in sorted({*readable, *writable})
        if not storage.is_remote(path) and os.path.exists(path)
    ]


def _container_user(engine: Any) -> str:
    """The user whose files inside the container belong to this user outside it."""
    security_options = engine.info().get("SecurityOptions") or []
    if "name=rootless" in security_options:
        return "0:0"  # a rootless engine already maps the container's root to this user
    return f"{os.getuid()}:{os.getgid()}"


def _device_arguments(accelerator: str) -> dict[str, Any]:
    if accelerator == "gpu":
        return {"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])]}
    tpu_devices = _tpu_devices()
    if accelerator == "tpu" and tpu_devices:
        return {
            "devices": [f"{path}:{path}" for path in tpu_devices],
            "cap_add": ["IPC_LOCK"],
            "ulimits": [{"Name": "memlock", "Soft": -1, "Hard": -1}],
        }
    return {}


def _tpu_devices() -> list[Path]:
    devices = Path("/dev")
    return [*devices.glob("accel[0-9]*"), *devices.glob("vfio/*")]


def _aws_variables() -> dict[str, str]:
    """The user's own, with absolute paths for the files that they name or that AWS's client finds at home."""
    variables = AWS_FILES | {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    for name, path in variables.items():
        if path and name.endswith(AWS_PATH_SUFFIXES):
            variables[name] = storage.absolute(path)
    return variables


def _google_credentials() -> str | None:
    """The file of Google's application default credentials, if there is one."""
    gcloud_folder = os.environ.get("CLOUDSDK_CONFIG", "~/.config/gcloud")
    from_gcloud_login = Path(gcloud_folder, "application_default_credentials.json")
    path = storage.absolute(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or from_gcloud_login)
    return path if os.path.isfile(path) else None
