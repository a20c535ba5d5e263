"""The part of a KFP server that `submit` and `schedule` talk to. It speaks in kfp_server_api's models, refuses what
KFP's API server refuses, and has no clock: a test calls `trigger` in its place."""

import json
import re
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api as api
from loopback import serving

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
CRON_FIELDS = {
    "second": (0, 59, []),
    "minute": (0, 59, []),
    "hour": (0, 23, []),
    "day": (1, 31, []),
    "month": (1, 12, MONTHS),
    "weekday": (0, 6, WEEKDAYS),
}


def cron_times(cron):
    """Each field's values as KFP reads them: seconds come first, and of five fields it is the weekday that lacks."""
    words, times = cron.lower().split(), {}
    words += ["*"] * (len(words) == 5)
    for word, (field, (low, high, names)) in zip(words, CRON_FIELDS.items(), strict=True):
        times[field] = set()
        for term in word.split(","):
            span, slash, step = term.partition("/")
            ends = [low, high] if span in ("*", "?") else span.split("-")
            first, *rest = (low + names.index(end) if end in names else int(end) for end in ends)
            (last,) = rest or [high if slash else first]
            if not low <= first <= last <= high:
                raise ValueError(f"{term} is out of range")
            times[field] |= set(range(first, last + 1, int(step) if slash else 1))
    return times


class KfpStandIn:
    """A run goes through the states that `carry_out(run)` gives, one for each look.

    `fault(method, path)` comes before each request, and may give a status to answer with instead.
    """

    def __init__(self):
        self.experiments, self.runs, self.recurring_runs, self.token = [], [], [], None
        self.carry_out = lambda run: ["SUCCEEDED"]
        self.fault = lambda method, path: None
        self.requests, self.page_limit = [], 200
        self._codec, self._states = api.ApiClient(), iter(())

    def trigger(self, recurring):
        """The run that starts when its time has come, if one does."""
        if recurring.status != "ENABLED" or len(self._running(recurring)) >= int(recurring.max_concurrency):
            return None
        origin = {"experiment_id": recurring.experiment_id, "recurring_run_id": recurring.recurring_run_id}
        self.runs.append(run := api.V2beta1Run(run_id=str(uuid.uuid4()), state="RUNNING", **origin))
        return run

    def answer(self, handler, body):
        if self.token and handler.headers.get("authorization") != f"Bearer {self.token}":
            return handler.reply(401, {"message": "no identity"})
        address = urlsplit(handler.path)
        path, query = address.path.removeprefix("/apis/v2beta1/"), dict(parse_qsl(address.query))
        self.requests.append((handler.command, path))
        body = SimpleNamespace(data=body.decode())
        answer = self.fault(handler.command, path) or self._answer(handler.command, path, query, body)
        if isinstance(answer, int):
            return handler.reply(answer, {"message": f"status {answer}"})
        return handler.reply(200, json.loads(json.dumps(self._codec.sanitize_for_serialization(answer))))

    def _answer(self, method, path, query, body):
        match method, re.split("[/:]", path):
            case "GET", ["healthz"]:
                return api.V2beta1GetHealthzResponse(multi_user=False)
            case "GET", ["experiments"]:
                there = [entry for entry in self.experiments if (entry.namespace or None) == query.get("namespace")]
                return self._page("experiments", there, query)
            case "POST", ["experiments"]:
                self.experiments.append(experiment := self._codec.deserialize(body, "V2beta1Experiment"))
                experiment.experiment_id = str(uuid.uuid4())
                return experiment
            case "POST", ["runs"]:
                self.runs.append(run := self._codec.deserialize(body, "V2beta1Run"))
                run.run_id = str(uuid.uuid4())
                self._states = iter(self.carry_out(run))
                return run
            case "GET", ["runs"]:
                return self._page("runs", self.runs, query)
            case "GET", ["runs", run_id] if run_id == self.runs[-1].run_id:
                state = next(self._states)
                return state if isinstance(state, int) else api.V2beta1Run(run_id=run_id, state=state)
            case "GET", ["recurringruns"]:
                return self._page("recurringRuns", self.recurring_runs, query)
            case "POST", ["recurringruns"]:
                return self._add(self._codec.deserialize(body, "V2beta1RecurringRun"))
            case _, ["recurringruns", recurring_id, *verb]:
                for recurring in self.recurring_runs:
                    if recurring.recurring_run_id == recurring_id:
                        return self._change(recurring, [method, *verb], query)
        return 404

    def _page(self, field, entries, query):
        if wanted := query.get("experiment_id"):
            entries = [entry for entry in entries if entry.experiment_id == wanted]
        for rule in json.loads(query.get("filter", "{}")).get("predicates", []):
            equal = {1: True, "EQUALS": True, 2: False, "NOT_EQUALS": False}[rule["operation"]]
            entries = [entry for entry in entries if (getattr(entry, rule["key"]) == rule["stringValue"]) == equal]
        start = int(query.get("page_token", 0))
        end = start + min(int(query.get("page_size", 20)), self.page_limit)
        page = {field: entries[start:end], "next_page_token": str(end) if end < len(entries) else ""}
        return {key: value for key, value in page.items() if value}  # as protobuf's JSON does

    def _add(self, recurring):
        """Titles may repeat."""
        try:
            cron_times(recurring.trigger.cron_schedule.cron)
        except ValueError:
            return 400
        inputs = recurring.pipeline_spec["pipeline_spec"]["root"]["inputDefinitions"]["parameters"]
        required = {name for name, spec in inputs.items() if not spec.get("isOptional")}
        kubernetes_name = re.sub("[^a-z0-9-]", "", recurring.display_name.lower())
        if (
            not 1 <= int(recurring.max_concurrency or 0) <= 10
            or not required <= set(recurring.runtime_config.parameters) <= set(inputs)
            or recurring.experiment_id not in [experiment.experiment_id for experiment in self.experiments]
            or kubernetes_name.startswith("-")
        ):
            return 400
        recurring.recurring_run_id, recurring.created_at = str(uuid.uuid4()), datetime.now(UTC).replace(microsecond=0)
        recurring.status = "ENABLED" if recurring.mode == "ENABLE" else "DISABLED"
        self.recurring_runs.append(recurring)
        return recurring

    def _change(self, recurring, request, query):
        """There is no request that edits one."""
        match request:
            case ["POST", "enable" | "disable" as verb]:
                recurring.mode, recurring.status = verb.upper(), f"{verb.upper()}D"
            case ["DELETE"]:
                self.recurring_runs = [other for other in self.recurring_runs if other is not recurring]
                if query.get("propagation_policy") != "ORPHAN":  # Kubernetes deletes what the recurring run owns
                    for run in self._running(recurring):
                        run.state = "FAILED"
            case _:
                return 501
        return {}

    def _running(self, recurring):
        own = [run for run in self.runs if run.recurring_run_id == recurring.recurring_run_id]
        return [run for run in own if run.state == "RUNNING"]


@contextmanager
def kfp_stand_in():
    with serving(server := KfpStandIn()) as server.host:
        yield server
