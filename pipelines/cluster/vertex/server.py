"""Vertex AI Pipelines in one project and region, through Google's client, as a `Server`.

It uses the client's plain services. `aiplatform.PipelineJob` would also create buckets and change their permissions.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import google.auth
import requests
import yaml
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import aiplatform_v1 as vertex

from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.settings.cluster import ClusterSettings
from shardline.core.storage.cloud.gcs.client import is_passing
from shardline.pipelines.cluster.server import ENDED, Launch, RecurringRun

CONSOLE = "https://console.cloud.google.com/vertex-ai"
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
ARTIFACTS_FOLDER = "vertex"  # in the root
DIGEST_LABEL = "shardline-digest"
TIMEOUT_SECONDS = 60

_LOG_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


class VertexServer:
    def __init__(self, project: str | None, region: str, host: str | None) -> None:
        self._region = region
        self._host = (host or f"https://{region}-aiplatform.googleapis.com").rstrip("/")
        credentials: Credentials
        with self._explained():
            if self._host.startswith("http://"):  # an emulator, or a proxy that signs: no token travels unencrypted
                credentials = AnonymousCredentials()
            else:
                credentials, default_project = google.auth.default(scopes=[SCOPE])
                project = project or default_project
        if not project:
            raise bad_input("--project", "no Google Cloud project is set", "Give its id.")
        self._project = project
        self._parent = f"projects/{project}/locations/{region}"
        options = {"api_endpoint": self._host}
        self._jobs = vertex.PipelineServiceClient(credentials=credentials, transport="rest", client_options=options)
        self._schedules = vertex.ScheduleServiceClient(
            credentials=credentials, transport="rest", client_options=options
        )

    def kfp_release(self) -> None:
        return None

    def service_account(self, cluster: ClusterSettings) -> str | None:
        if not cluster.names_service_account:
            return None
        if "@" in cluster.service_account:
            return cluster.service_account
        return f"{cluster.service_account}@{self._project}.iam.gserviceaccount.com"

    def start(self, launch: Launch, title: str) -> str:
        run_id = f"shardline-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        job = _pipeline_job(launch, title)
        with self._explained():
            self._jobs.create_pipeline_job(
                parent=self._parent, pipeline_job=job, pipeline_job_id=run_id, timeout=TIMEOUT_SECONDS
            )
        return run_id

    def link(self, run_id: str) -> str:
        return f"{CONSOLE}/locations/{self._region}/pipelines/runs/{run_id}?project={self._project}"

    def state(self, run_id: str) -> tuple[str, str]:
        job = self._job(run_id)
        return _state_of(job), job.error.message

    def artifact_metadata(self, run_id: str) -> Iterator[dict[str, Any]]:
        for task in self._job(run_id).job_detail.task_details:
            for output in task.outputs.values():
                for artifact in output.artifacts:
                    yield dict(artifact.metadata or {})

    def add_recurring_run(self, launch: Launch, title: str, digest: str, cron: str, enabled: bool) -> str:
        job = _pipeline_job(launch, launch.parameters["name"])
        job.labels[DIGEST_LABEL] = digest
        schedule = vertex.Schedule(
            display_name=title,
            cron=cron,
            create_pipeline_job_request=vertex.CreatePipelineJobRequest(parent=self._parent, pipeline_job=job),
            max_concurrent_run_count=1,  # this limits only how many are being started
            max_concurrent_active_run_count=1,
            allow_queueing=False,
        )
        with self._explained():
            name = self._schedules.create_schedule(parent=self._parent, schedule=schedule, timeout=TIMEOUT_SECONDS).name
        if not enabled:
            self._pause_or_remove(name)
        return name

    def recurring_runs(self) -> list[RecurringRun]:
        request = {"parent": self._parent, "filter": "create_pipeline_job_request:*"}
        with self._explained():
            schedules = list(self._schedules.list_schedules(request, timeout=TIMEOUT_SECONDS))
        return [_as_recurring_run(schedule) for schedule in schedules]

    def recurring_link(self, recurring_id: str) -> str:
        return f"{CONSOLE}/locations/{self._region}/pipelines/schedules/{_id_in(recurring_id)}?project={self._project}"

    def set_enabled(self, recurring_id: str, enabled: bool) -> None:
        with self._explained():
            state = self._schedules.get_schedule(name=recurring_id, timeout=TIMEOUT_SECONDS).state
            # Vertex refuses to pause or resume a schedule twice.
            if enabled and state != vertex.Schedule.State.ACTIVE:
                self._schedules.resume_schedule(name=recurring_id, catch_up=False, timeout=TIMEOUT_SECONDS)
            elif not enabled and state == vertex.Schedule.State.ACTIVE:
                self._schedules.pause_schedule(name=recurring_id, timeout=TIMEOUT_SECONDS)

    def remove(self, recurring_id: str) -> None:
        with self._explained(), suppress(exceptions.NotFound):  # another command may have removed it
            self._schedules.delete_schedule(name=recurring_id, timeout=TIMEOUT_SECONDS).result(TIMEOUT_SECONDS)

    def unfinished_runs(self, recurring_ids: Collection[str]) -> list[str]:
        unfinished = []
        for recurring_id in recurring_ids:
            # A schedule has one run at a time, so only its newest can be in progress.
            request = {
                "parent": self._parent,
                "filter": f"schedule_name={recurring_id}",
                "order_by": "create_time desc",
                "page_size": 1,
            }
            with self._explained():
                newest = self._jobs.list_pipeline_jobs(request, timeout=TIMEOUT_SECONDS).pipeline_jobs
            unfinished += [_id_in(job.name) for job in newest if _state_of(job) not in ENDED]
        return unfinished

    def _job(self, run_id: str) -> vertex.PipelineJob:
        with self._explained():
            return self._jobs.get_pipeline_job(name=f"{self._parent}/pipelineJobs/{run_id}", timeout=TIMEOUT_SECONDS)

    def _pause_or_remove(self, name: str) -> None:
        """Vertex cannot create a paused schedule. One that should be paused must not stay active."""
        try:
            self.set_enabled(name, enabled=False)
        except BaseException:  # Ctrl-C too
            self.remove(name)
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the client's exceptions into Shardline's errors."""
        try:
            yield
        except GoogleAuthError as error:
            if is_passing(error):
                raise ShardlineError(f"Vertex: Google issues no token at present ({error}). Try again.") from error
            raise bad_input("Vertex", f"there are no valid Google credentials ({error})", _LOG_IN) from error
        except (requests.RequestException, TimeoutError) as error:
            raise ShardlineError(f"{self._host}: Vertex does not answer. Check --region and the network.") from error
        except (exceptions.Unauthorized, exceptions.Forbidden) as error:
            fix = (
                "Enable the Vertex AI API, and give your account roles/aiplatform.user in the project and "
                "roles/iam.serviceAccountUser on the run's service account."
            )
            raise bad_input(self._parent, f"access was refused ({_reason(error)})", fix) from error
        except (exceptions.ServerError, exceptions.TooManyRequests) as error:
            raise ShardlineError(f"{self._parent}: Vertex failed ({_reason(error)}). Try again.") from error
        except exceptions.GoogleAPICallError as error:
            fix = "Check --project, --region and the cluster settings."
            raise bad_input(self._parent, f"the request was refused ({_reason(error)})", fix) from error


def _pipeline_job(launch: Launch, title: str) -> vertex.PipelineJob:
    runtime = vertex.PipelineJob.RuntimeConfig(
        parameter_values=launch.parameters,
        gcs_output_directory=storage.join(launch.parameters["root"], ARTIFACTS_FOLDER),
    )
    return vertex.PipelineJob(
        display_name=title,
        pipeline_spec=yaml.safe_load(launch.pipeline),
        runtime_config=runtime,
        service_account=launch.service_account,
    )


def _as_recurring_run(schedule: Any) -> RecurringRun:
    job = schedule.create_pipeline_job_request.pipeline_job
    return RecurringRun(
        id=schedule.name,
        title=schedule.display_name,
        digest=job.labels.get(DIGEST_LABEL, ""),
        cron=schedule.cron,
        enabled=schedule.state == vertex.Schedule.State.ACTIVE,
        parameters=dict(job.runtime_config.parameter_values),
        created=schedule.create_time.timestamp(),
    )


def _state_of(job: vertex.PipelineJob) -> str:
    """The job's state, spelled as KFP's."""
    return job.state.name.removeprefix("PIPELINE_STATE_").replace("CANCELLED", "CANCELED")


def _id_in(resource_name: str) -> str:
    return resource_name.rpartition("/")[2]


def _reason(error: Any) -> str:
    """Google's own sentence, without the request that the client puts before it."""
    try:
        return str(error.response.json()["error"]["message"])
    except (AttributeError, ValueError, KeyError, TypeError):
        return f"status {error.code}"
