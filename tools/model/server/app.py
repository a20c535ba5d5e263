"""The server's routes."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from shardline.core.text.display import quoted
from shardline.inference.predicting import result_of
from shardline.tools.model.predict.predictions import Predictions
from shardline.tools.model.server import tf_serving
from shardline.tools.model.server.bodies import Bodies, Refusal
from shardline.tools.model.server.capture import Capture
from shardline.tools.model.server.forms import read_upload
from shardline.tools.model.server.inference import Inference
from shardline.tools.model.server.limits import Limits
from shardline.tools.model.server.metrics import Metrics
from shardline.tools.model.server.page import ASSET_TYPES, asset_response, page_response
from shardline.tools.model.server.served import ServedModel
from shardline.tools.model.server.versions import ModelVersions

VERSION_HEADER = "Shardline-Version"

Endpoint = Callable[[Request], Awaitable[Response]]


def make_app(
    versions: ModelVersions,
    name: str,
    limits: Limits,
    metrics: Metrics,
    origins: Sequence[str] = (),
    capture: Capture | None = None,
) -> ASGIApp:
    """A browser lets the pages of these other `origins` read the answers."""
    endpoints = _Endpoints(versions, name, limits, metrics, capture)

    def route(method: str, path: str, endpoint: Endpoint) -> Route:
        return Route(path, _measured(endpoint, metrics), methods=[method])

    routes = [
        route("POST", "/predict", endpoints.predict),
        route("GET", "/health", endpoints.health),
        Route("/metrics", endpoints.metrics),
        Route("/", endpoints.page),
        *(Route(path, partial(endpoints.asset, path)) for path in ASSET_TYPES),
    ]
    for model in ("/v1/models/{name}", "/v1/models/{name}/versions/{version}"):
        routes.append(route("POST", f"{model}:predict", endpoints.model_predict))
        routes.append(route("GET", f"{model}/metadata", endpoints.model_metadata))
        routes.append(route("GET", model, endpoints.model_status))
    app = Starlette(routes=routes, exception_handlers={HTTPException: _refuse, Exception: _refuse})
    if not origins:
        return app
    # Around the whole app, so that a page can also read why a request failed.
    return CORSMiddleware(
        app, origins, ["GET", "POST"], allow_headers=["*"], allow_private_network=True, expose_headers=[VERSION_HEADER]
    )


class _Endpoints:
    def __init__(
        self, versions: ModelVersions, name: str, limits: Limits, metrics: Metrics, capture: Capture | None
    ) -> None:
        self._versions = versions
        self._name = name
        self._metrics = metrics
        self._bodies = Bodies(limits)
        self._inference = Inference(limits, metrics, capture)
        self._captures = capture is not None
        self._parser = ThreadPoolExecutor(1, "parse")  # one at a time, since parsed JSON is many times its size
        self._mask_encoder = ThreadPoolExecutor(1, "masks")  # a mask can be as large as its image

    async def predict(self, request: Request) -> Response:
        async with self._bodies.read(request) as body:
            upload = await read_upload(request.headers, body)
            min_score = _min_score(request.query_params.get("min_score", upload.fields.get("min_score")))
            model = self._versions.current
            predicted = await self._inference.predict(model, upload.files)
            results = [
                result_of(model.runtime, prediction, min_score, size, name, file)
                for name, file, (size, prediction) in zip(upload.names, upload.files, predicted, strict=True)
            ]
            done = Predictions(model.spec.task, results)
            if model.runtime.task.has_masks:
                return _json(await asyncio.wrap_future(self._mask_encoder.submit(done.to_dict)), model)
        return _json(done.to_dict(), model)

    async def model_predict(self, request: Request) -> Response:
        model = self._requested_model(request)
        async with self._bodies.read(request) as body:
            parsed = await asyncio.wrap_future(self._parser.submit(tf_serving.parse_request, body))
            predicted = await self._inference.predict(model, parsed.images)
        rows = [model.signature_outputs(prediction) for _, prediction in predicted]
        return _json(tf_serving.predict_response(parsed, rows), model)

    async def model_metadata(self, request: Request) -> Response:
        model = self._requested_model(request)
        return _json(tf_serving.metadata_response(self._name, model.version, model.example_outputs), model)

    async def model_status(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name != self._name:
            raise HTTPException(404, f"Could not find any versions of model {name}")
        statuses = [tf_serving.version_status(number, *status) for number, status in self._versions.statuses.items()]
        if version := request.path_params.get("version"):
            statuses = [status for status in statuses if status["version"] == version]
        if not statuses:
            raise HTTPException(404, f"Could not find version {version} of model {name}")
        return _json({"model_version_status": statuses}, self._versions.current)

    async def health(self, request: Request) -> Response:
        model = self._versions.current
        await self._inference.require_health(model)
        return _json({"status": "ok", "name": self._name, "version": model.version, "task": model.spec.task}, model)

    async def metrics(self, request: Request) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def page(self, request: Request) -> Response:
        return page_response(self._name, self._versions.current, self._captures)

    async def asset(self, path: str, request: Request) -> Response:
        return asset_response(path)

    def _requested_model(self, request: Request) -> ServedModel:
        model = self._versions.current
        name = request.path_params["name"]
        version = request.path_params.get("version")
        if name == self._name and version in (None, str(model.version)):
            return model
        servable = f"Specific({name}, {version})" if version else f"Latest({name})"
        raise HTTPException(404, f"Servable not found for request: {servable}")


def _min_score(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise HTTPException(400, f"min_score: {quoted(text)} is not a score. Give a number from 0 to 1.")


def _json(content: dict[str, Any], model: ServedModel) -> Response:
    return Response(json.dumps(content), headers={VERSION_HEADER: str(model.version)}, media_type="application/json")


def _measured(endpoint: Endpoint, metrics: Metrics) -> Endpoint:
    """The label is the endpoint's name and never the path, which a client could vary without end."""
    route = endpoint.__name__

    async def measure(request: Request) -> Response:
        status = 500
        try:
            with metrics.requests_in_progress.track_inprogress(), metrics.request_seconds.labels(route).time():
                response = await endpoint(request)
            status = response.status_code
            return response
        except HTTPException as refusal:
            status = refusal.status_code
            raise
        finally:
            metrics.requests.labels(route, status).inc()

    return measure


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return Refusal(request, error.status_code, error.detail, error.headers)
    return Refusal(request, 500, "The server failed on this request. Its log has the cause.")
