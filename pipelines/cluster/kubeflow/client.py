"""KFP's own client, with what it lacks, and with its failures raised as Shardline's errors."""

import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any
from urllib.parse import urljoin

import kfp
import kfp_server_api
import urllib3

from shardline.core.errors import ShardlineError, bad_input
from shardline.core.storage.retries import is_passing_status, is_tls_misconfigured
from shardline.pipelines.cluster.kubeflow import metadata

TOKEN_VARIABLE = "KFP_TOKEN"  # not a flag, which would show in the list of processes
TIMEOUT_SECONDS = (10, 30)  # to connect, and to answer


class Client(kfp.Client):
    def get_kfp_healthz(self, sleep_duration: int = 0) -> Any:
        """The original answers a refusal with five tracebacks over 25 seconds, and then hides its cause."""
        return self._healthz_api.healthz_service_get_healthz(_request_timeout=TIMEOUT_SECONDS)

    def whole_health(self) -> Any:
        """The answer to `get_kfp_healthz`, with the fields that the client's model leaves out."""
        answer = self._healthz_api.healthz_service_get_healthz(_preload_content=False, _request_timeout=TIMEOUT_SECONDS)
        return json.loads(answer.data)

    def post_to_metadata(self, path: str, body: bytes) -> bytes:
        """The metadata store is at the top of the address, even where KFP is below /pipeline."""
        api = self._run_api.api_client
        headers = api.default_headers | metadata.HEADERS
        api.update_params_for_auth(headers, [], ["Bearer"])
        if api.cookie:
            headers["Cookie"] = api.cookie
        address = urljoin(api.configuration.host, path)
        timeout = urllib3.Timeout(connect=TIMEOUT_SECONDS[0], read=TIMEOUT_SECONDS[1])
        answer = api.rest_client.pool_manager.request(
            "POST", address, body=body, headers=headers, timeout=timeout, redirect=False
        )
        if answer.status != 200:
            raise ShardlineError(f"its metadata store answered with status {answer.status}")
        return answer.data

    def delete_recurring_run(self, recurring_run_id: str) -> Any:
        """The original also kills the run in progress."""
        return self._recurring_run_api.recurring_run_service_delete_recurring_run(
            recurring_run_id, propagation_policy="ORPHAN"
        )


@contextmanager
def explained(host: str) -> Iterator[None]:
    """Turn the client's exceptions into Shardline's errors, and hide the links that it prints."""
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    except urllib3.exceptions.HTTPError as error:
        if is_tls_misconfigured(error):
            raise bad_input(host, f"there is no secure connection ({error})", "Check --host.") from error
        fix = "Check --host; `kubectl -n kubeflow port-forward svc/ml-pipeline-ui 8080:80` opens a way to it."
        raise ShardlineError(f"{host}: no KFP server answers. {fix}") from error
    except kfp_server_api.ApiException as error:
        if error.status in (401, 403):
            fix = f"Put a bearer token in {TOKEN_VARIABLE}, and give --namespace on a multi-user server."
            raise bad_input(host, f"access was refused ({_reason(error)})", fix) from error
        if 400 <= (error.status or 0) < 500 and not is_passing_status(error.status):
            fix = "Check that --host is a Kubeflow Pipelines 2.5 or later, and --namespace."
            raise bad_input(host, f"the request was refused ({_reason(error)})", fix) from error
        raise ShardlineError(f"{host}: the server failed ({_reason(error)}). Try again.") from error


def _reason(error: Any) -> str:
    try:
        return str(json.loads(error.body)["message"])
    except (ValueError, KeyError, TypeError):
        return f"{error.status} {error.reason}"
