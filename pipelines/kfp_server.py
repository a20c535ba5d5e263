"""A Kubeflow Pipelines server, through KFP's own client, with its failures in Shardline's words."""

import io
import json
import logging
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any
from urllib.parse import urlsplit

import kfp
import kfp_server_api
import urllib3

from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input

EXPERIMENT = "shardline"
TOKEN = "KFP_TOKEN"  # in the environment, since a flag would show in the list of processes


class _Client(kfp.Client):
    def get_kfp_healthz(self, sleep_duration: int = 0) -> Any:
        """The original answers a refusal with five tracebacks over 25 seconds, and then hides its cause."""
        return self._healthz_api.healthz_service_get_healthz(_request_timeout=(10, 30))


class KfpServer:
    def __init__(self, host: str, namespace: str | None) -> None:
        # With no host, KFP's client would go to whichever cluster kubectl points at.
        if not host.startswith(("http://", "https://")) or not urlsplit(host).netloc:
            raise bad_input("--host", f"{host!r} is not a web address", "Give one such as http://localhost:8080.")
        self.host, self._namespace = host.rstrip("/"), namespace
        logging.getLogger("urllib3").setLevel(logging.ERROR)
        with self._explained():
            self._client = _Client(self.host, existing_token=os.environ.get(TOKEN))

    def start(self, pipeline: bytes, title: str, parameters: dict[str, str], service_account: str) -> str:
        """The id of the new run."""
        with tempfile.TemporaryDirectory() as scratch, self._explained():
            storage.write_bytes(path := os.path.join(scratch, "pipeline.yaml"), pipeline)
            experiment = self._client.create_experiment(EXPERIMENT, namespace=self._namespace)
            run = self._client.run_pipeline(
                experiment.experiment_id, title, path, parameters, service_account=service_account
            )
        return str(run.run_id)

    def link(self, run_id: str) -> str:
        return f"{self.host}/#/runs/details/{run_id}"

    def state(self, run_id: str) -> tuple[str, str]:
        """KFP's word for it, and its error message if it has one."""
        with self._explained():
            run = self._client.get_run(run_id)
        return run.state or "PENDING", (run.error and run.error.message) or ""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):  # it prints links
                yield
        except urllib3.exceptions.HTTPError as error:
            fix = "Check --host; `kubectl -n kubeflow port-forward svc/ml-pipeline-ui 8080:80` opens a way to it."
            raise bad_input(self.host, "no KFP server answers", fix) from error
        except kfp_server_api.ApiException as error:
            if error.status in (401, 403):
                fix = f"Put a bearer token in {TOKEN}, and give --namespace on a multi-user server."
                raise bad_input(self.host, f"access was refused ({_reason(error)})", fix) from error
            if 400 <= (error.status or 0) < 500:
                fix = "Check that --host is a Kubeflow Pipelines 2.18 or later, and --namespace."
                raise bad_input(self.host, f"the request was refused ({_reason(error)})", fix) from error
            raise ShardlineError(f"{self.host}: the server failed ({_reason(error)}). Try again.") from error


def _reason(error: Any) -> str:
    try:
        return str(json.loads(error.body)["message"])
    except (ValueError, KeyError, TypeError):
        return f"{error.status} {error.reason}"
