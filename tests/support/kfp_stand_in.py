"""The part of a KFP server that `submit` talks to. It speaks in kfp_server_api's models, but schedules nothing."""

import json
import uuid
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import kfp_server_api as api
from loopback import serving


class KfpStandIn:
    """A run goes through the states that `carry_out(run)` gives, one for each look."""

    def __init__(self):
        self.experiments, self.runs, self.token = [], [], None
        self.carry_out = lambda run: ["SUCCEEDED"]
        self._codec, self._states = api.ApiClient(), iter(())

    def answer(self, handler, body):
        if self.token and handler.headers.get("authorization") != f"Bearer {self.token}":
            return handler.reply(401, {"message": "no identity"})
        path = urlsplit(handler.path).path.removeprefix("/apis/v2beta1/")
        answer = self._answer(handler.command, path, SimpleNamespace(data=body.decode()))
        if isinstance(answer, int):
            return handler.reply(answer, {"message": f"status {answer}"})
        return handler.reply(200, json.loads(json.dumps(self._codec.sanitize_for_serialization(answer))))

    def _answer(self, method, path, body):
        match method, path.split("/"):
            case "GET", ["healthz"]:
                return api.V2beta1GetHealthzResponse(multi_user=False)
            case "GET", ["experiments"]:
                return api.V2beta1ListExperimentsResponse(experiments=self.experiments)
            case "POST", ["experiments"]:
                self.experiments.append(experiment := self._codec.deserialize(body, "V2beta1Experiment"))
                experiment.experiment_id = str(uuid.uuid4())
                return experiment
            case "POST", ["runs"]:
                self.runs.append(run := self._codec.deserialize(body, "V2beta1Run"))
                run.run_id = str(uuid.uuid4())
                self._states = iter(self.carry_out(run))
                return run
            case "GET", ["runs", run_id] if run_id == self.runs[-1].run_id:
                state = next(self._states)
                return state if isinstance(state, int) else api.V2beta1Run(run_id=run_id, state=state)
        return 404


@contextmanager
def kfp_stand_in():
    with serving(server := KfpStandIn()) as server.host:
        yield server
