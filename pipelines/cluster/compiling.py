"""The pipeline as KFP v2 YAML, with what each stage needs from a cluster."""

import math
import os
import tempfile
from typing import Any

from kfp import compiler, dsl, kubernetes

from shardline.components.base.container_image import NO_LOCAL_TPU, image_name
from shardline.components.base.parameters import (
    compiled_parameter,
    input_locations,
    require_in_pods_reach,
    settings_parameter,
)
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.settings.cluster import ClusterSettings
from shardline.core.settings.schema import Settings
from shardline.pipelines import dag
from shardline.store.manifests import Model, Push
from shardline.vision.models.catalog import find_model

TPU, GPU = "google.com/tpu", "nvidia.com/gpu"
USER = 1000  # of the images
RETRY_AFTER = 30  # seconds


def compile_pipeline(settings: Settings) -> bytes:
    if settings.model.name:
        find_model(settings.model.name)
    for what, location in input_locations(settings):
        require_in_pods_reach(what, location, settings)
    chosen, compiled = settings_parameter(settings), compiled_parameter(settings)

    def pipeline(data: str, root: str, name: str = "", settings: str = chosen) -> None:
        """Trains, evaluates and publishes a model.

        Args:
            data: The labelled images, at gs:// or on the shared volume.
            root: Where artifacts and models are kept, at gs:// or on the shared volume.
            name: The name to serve the model under. By default the data's folder name.
            settings: Shardline's settings as YAML or JSON, in place of those given at compile time.
        """
        # KFP's own id names the run's folder, so that every run of a schedule gets a new one.
        run_id = dsl.PIPELINE_JOB_ID_PLACEHOLDER
        place(dag.add_stages(data=data, root=root, name=name, run_id=run_id, settings=settings, compiled=compiled))

    def place(tasks: dict[str, dsl.PipelineTask]) -> None:
        for stage, task in tasks.items():
            _place(stage, task, settings)

    built = dsl.pipeline(pipeline, name=dag.NAME, description=dag.DESCRIPTION)
    for name, task in built.pipeline_spec.root.dag.tasks.items():
        _retry_after_preemption(task.retry_policy, _deadline(name, settings.cluster))
    with tempfile.TemporaryDirectory() as scratch:
        compiler.Compiler().compile(built, path := os.path.join(scratch, "pipeline.yaml"))
        return storage.read_bytes(path)


def _deadline(stage: str, cluster: ClusterSettings) -> int:
    return math.ceil(3600 * {Model.stage: cluster.trainer_hours, Push.stage: 0.5}.get(stage, cluster.hours))


def _retry_after_preemption(retry: Any, deadline: int) -> None:
    """`set_retry` can express neither. By default a lost node is not retried, nor a failure after the first hour."""
    retry.policy = retry.POLICY_ALWAYS
    retry.backoff_max_duration.FromSeconds((retry.max_retry_count + 1) * (deadline + RETRY_AFTER))


def _place(stage: str, task: dsl.PipelineTask, settings: Settings) -> None:
    cluster, target = settings.cluster, "cpu"
    cpus, memory_gb = (0.5, 1.0) if stage == Push.stage else (cluster.cpus, cluster.memory_gb)
    if stage == Model.stage:
        target = "cpu" if settings.train.accelerator == "auto" else settings.train.accelerator
        tpu_chips = _attach_accelerator(task, settings)
        cpus, memory_gb = cluster.trainer_cpus, cluster.trainer_memory_gb or 32 * tpu_chips or 16
    task.set_container_image(image_name(cluster.image, target))
    # No limit on cores: a stage may use those that are idle.
    task.set_cpu_request(f"{cpus:g}").set_memory_request(f"{memory_gb:g}G").set_memory_limit(f"{memory_gb:g}G")
    task.set_retry(cluster.retries, backoff_duration=f"{RETRY_AFTER}s", backoff_factor=1)
    kubernetes.set_timeout(task, _deadline(stage, cluster))
    kubernetes.set_security_context(task, run_as_user=USER, run_as_group=USER, run_as_non_root=True)
    if cluster.volume:
        kubernetes.mount_pvc(task, cluster.volume, cluster.volume_path)


def _attach_accelerator(task: dsl.PipelineTask, settings: Settings) -> int:
    """Returns the number of TPU chips in the pod. A named slice has its own hosts."""
    cluster, train = settings.cluster, settings.train
    if train.accelerator == "gpu":
        _request_devices(task, GPU, cluster.gpus)
    if train.accelerator != "tpu":
        return 0
    if train.tpu not in (None, "local"):
        for name, value in NO_LOCAL_TPU.items():
            task.set_env_variable(name, value)
        return 0
    chips = math.prod(map(int, cluster.tpu_topology.split("x")))
    if chips > 4 and cluster.tpu_topology != "2x4":  # v5e and v6e also come with eight chips on a host
        cause = f"{cluster.tpu_topology} spans several hosts, and a KFP task is one pod"
        raise bad_input("cluster.tpu_topology", cause, "Use 1x1, 2x2, 2x4 or 2x2x1, or name a slice in train.tpu.")
    _request_devices(task, TPU, chips)
    kubernetes.add_node_selector(task, "cloud.google.com/gke-tpu-accelerator", cluster.tpu_type)
    kubernetes.add_node_selector(task, "cloud.google.com/gke-tpu-topology", cluster.tpu_topology)
    return chips


def _request_devices(task: dsl.PipelineTask, resource: str, count: int) -> None:
    task.set_accelerator_type(resource).set_accelerator_limit(count)
    kubernetes.add_toleration(task, key=resource, operator="Exists", effect="NoSchedule")
