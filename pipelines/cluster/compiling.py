"""The pipeline as KFP v2 YAML, for Kubeflow Pipelines or for Vertex AI Pipelines."""

import os
import tempfile
from typing import Any

from kfp import compiler, dsl

from shardline.components.base.container_image import image_name
from shardline.components.base.parameters import (
    compiled_parameter,
    input_locations,
    require_in_pods_reach,
    settings_parameter,
)
from shardline.components.trainer.component import trainer
from shardline.core import storage
from shardline.core.settings.cluster import Release, release_of
from shardline.core.settings.schema import Settings
from shardline.models.catalog import find_model
from shardline.pipelines import dag
from shardline.pipelines.cluster.kubeflow import pods
from shardline.pipelines.cluster.needs import RETRY_DELAY_SECONDS, needs_of
from shardline.pipelines.cluster.server import Target
from shardline.pipelines.cluster.vertex import machines
from shardline.pipelines.request import image_target
from shardline.store.manifests import TrainerManifest

# The server's own id names the run's folder, so that every run of a schedule gets a new one. What Vertex shows as a
# run's id is its "name".
RUN_ID_PLACEHOLDERS = {"kfp": dsl.PIPELINE_JOB_ID_PLACEHOLDER, "vertex": dsl.PIPELINE_JOB_NAME_PLACEHOLDER}


def compile_pipeline(settings: Settings, target: Target = "kfp", release: Release | None = None) -> bytes:
    """The pipeline's YAML. `settings` shape the tasks, and are the default of the run parameter `settings`.

    `release` is the version of the KFP server, where the settings name none.
    """
    if settings.cluster.kfp_version:
        release = release_of(settings.cluster.kfp_version)
    if settings.model.name:
        find_model(settings.model.name)
    if target == "vertex":
        machines.require_no_kubernetes(settings.cluster)
    for what, location in input_locations(settings):
        require_in_pods_reach(what, location, settings)
    pipeline = _define_pipeline(settings, target, release)
    if target == "kfp":
        for stage, task_spec in pipeline.pipeline_spec.root.dag.tasks.items():
            pods.widen_retries(task_spec.retry_policy, needs_of(stage, settings), release)
    with tempfile.TemporaryDirectory() as scratch:
        path = os.path.join(scratch, "pipeline.yaml")
        compiler.Compiler().compile(pipeline, path)
        return storage.read_bytes(path)


def _define_pipeline(compile_settings: Settings, target: Target, release: Release | None) -> Any:
    cluster = compile_settings.cluster
    default_settings = settings_parameter(compile_settings)
    compiled = compiled_parameter(compile_settings)

    trainer_needs = needs_of(TrainerManifest.stage, compile_settings)
    trains_in_custom_job = target == "vertex" and trainer_needs.tpu_chips > 0
    trainer_component = trainer
    if trains_in_custom_job:
        image = image_name(cluster.image, "tpu")
        trainer_component = machines.on_tpu_machine(trainer, image, trainer_needs, cluster)

    # KFP shows this function's parameters and docstring in its form for a new run.
    def pipeline(data: str, root: str, name: str = "", settings: str = default_settings) -> None:
        """Trains, evaluates and publishes a model.

        Args:
            data: The labelled images, in a bucket or on the shared volume.
            root: Where artifacts and models are kept, in a bucket or on the shared volume.
            name: The name to serve the model under. By default the data's folder name.
            settings: Shardline's settings as YAML or JSON, in place of those given at compile time.
        """
        run_id = RUN_ID_PLACEHOLDERS[target]
        tasks = dag.add_stages(
            trainer_component, data=data, root=root, name=name, run_id=run_id, settings=settings, compiled=compiled
        )
        for task in tasks.values():
            task.set_retry(cluster.retries, backoff_duration=f"{RETRY_DELAY_SECONDS}s", backoff_factor=1)
        if trains_in_custom_job:  # its task only starts the job and waits, in an image of Google's
            del tasks[TrainerManifest.stage]
        for stage, task in tasks.items():
            _configure_task(stage, task, compile_settings, target, release)

    return dsl.pipeline(pipeline, name=dag.NAME, description=dag.DESCRIPTION)


def _configure_task(
    stage: str, task: dsl.PipelineTask, settings: Settings, target: Target, release: Release | None
) -> None:
    needs = needs_of(stage, settings)
    task.set_container_image(image_name(settings.cluster.image, image_target(stage, settings)))
    for name, value in needs.environment.items():
        task.set_env_variable(name, value)
    if target == "vertex":
        machines.configure_machine(task, needs, settings.cluster)
    else:
        pods.configure_pod(task, needs, settings.cluster, release)
