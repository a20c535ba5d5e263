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
from shardline.components.base.parameters import input_locations, needs_network
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.signals import STOP_SECONDS
from shardline.core.storage import disk
from shardline.store.manifests import STAGES, Model
from shardline.store.request import Request

RUN_LABEL = "shardline.run"
PASSED_ON = ("STORAGE_EMULATOR_HOST", "NO_GCE_CHECK", "GOOGLE_CLOUD_PROJECT", "TPU_NAME")


@contextmanager
def docker_orders(request: Request) -> Iterator[dict[str, Any]]:
    """Each stage's image and the arguments of its container. Leaving the context stops any that still runs."""
    try:
        engine = docker.from_env()
    except docker.errors.DockerException as error:
        fix = "Start Docker, or point DOCKER_HOST at its socket or Podman's."
        raise bad_input("--runner docker", "no container engine answers", fix) from error
    with closing(engine):
        accelerator = request.settings.train.accelerator
        targets = dict.fromkeys(STAGES, "cpu") | ({Model.stage: accelerator} if accelerator != "auto" else {})
        images = {stage: _present_image(engine, request, target) for stage, target in targets.items()}
        try:
            yield {"images": images, "docker": _container_arguments(engine, request)}
        finally:
            for container in engine.containers.list(filters={"label": f"{RUN_LABEL}={request.run_id}"}, sparse=True):
                with suppress(docker.errors.APIError):  # it has just ended by itself
                    container.exec_run(["sh", "-c", "kill -TERM -1"])  # KFP's shell comes first, and passes nothing on
                    container.stop(timeout=STOP_SECONDS)


def _present_image(engine: Any, request: Request, target: str) -> str:
    """The image under the name that the engine lists. KFP would pull any other name from a registry."""
    name = image_name(request.settings.cluster.image, target)
    try:
        tags = engine.images.get(name).tags
    except docker.errors.NotFound:
        fix = f"Pull it, or run `docker build -f docker/Dockerfile --target {target} -t {name} .` in the checkout."
        raise bad_input(name, "this image is not on this machine", fix) from None
    return next((tag for tag in tags if tag.endswith(name)), name)


def _container_arguments(engine: Any, request: Request) -> dict[str, Any]:
    settings, root = request.settings, request.root.location
    inputs = [request.data, *(location for _, location in input_locations(settings))]
    networked = needs_network(request)
    # Weights were fetched before the run. Only the caches are shared, not the tokens that lie beside them.
    os.makedirs(cache := disk.user_cache(), exist_ok=True)
    environment = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    environment |= {"XDG_CACHE_HOME": os.path.dirname(cache), "HF_HUB_CACHE": HF_HUB_CACHE}
    # A file's neighbours belong to it: an annotation's images, a checkpoint's parts.
    readable = [path if os.path.isdir(path) else os.path.dirname(path) for path in inputs] + [HF_HUB_CACHE]
    if networked and "STORAGE_EMULATOR_HOST" not in environment and (credentials := _google_credentials()):
        environment["GOOGLE_APPLICATION_CREDENTIALS"] = credentials
        readable.append(credentials)
    writable = dict.fromkeys(readable, False) | dict.fromkeys([root, cache], True)
    # A rootless engine already maps the container's root to this user.
    rootless = "name=rootless" in (engine.info().get("SecurityOptions") or [])
    arguments = {
        "mounts": [
            Mount(path, os.path.realpath(path), "bind", read_only=not writable[path])
            for path in sorted(writable)
            if not storage.is_remote(path) and os.path.exists(path)
        ],
        "user": "0:0" if rootless else f"{os.getuid()}:{os.getgid()}",
        "environment": environment,
        "labels": {RUN_LABEL: request.run_id},
        "network_mode": "host" if networked else "none",
    }
    if settings.train.accelerator == "gpu":
        arguments["device_requests"] = [DeviceRequest(count=-1, capabilities=[["gpu"]])]
    elif not (chips := _tpu_devices()):
        environment |= NO_LOCAL_TPU
    elif settings.train.accelerator == "tpu":
        arguments |= {
            "devices": chips,
            "cap_add": ["IPC_LOCK"],
            "ulimits": [{"Name": "memlock", "Soft": -1, "Hard": -1}],
        }
    return arguments


def _tpu_devices() -> list[str]:
    return [f"{path}:{path}" for pattern in ("accel[0-9]*", "vfio/*") for path in Path("/dev").glob(pattern)]


def _google_credentials() -> str | None:
    signed_in = Path(os.environ.get("CLOUDSDK_CONFIG", "~/.config/gcloud"), "application_default_credentials.json")
    path = storage.absolute(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or signed_in)
    return path if os.path.isfile(path) else None
