"""Check the runs' folders. Their logs and pages have no checksums."""

from functools import partial

from shardline.core import storage
from shardline.core.parallel.overlap import in_threads
from shardline.store.manifests import MANIFESTS, STAGES
from shardline.store.root import Root
from shardline.store.runs import RECORD, RunRecord, output_file, read_if_intact, status_file
from shardline.store.status import StageStatus
from shardline.store.sweeps import Sweep, sweep_file
from shardline.tools.root.verify.problem import Check, Problem, json_problems


def checks(root: Root) -> list[Check]:
    run_ids = storage.children(root.run(""))
    return [Check(root.run(run_id), partial(_problems, root, run_id)) for run_id in run_ids if run_id[0] != "."]


def all_problems(root: Root) -> list[Problem]:
    """What the commands that go by the runs pass over."""
    return [problem for problems in in_threads(Check.problems, checks(root)) for problem in problems]


def _problems(root: Root, run_id: str) -> list[Problem]:
    fix = f"Only this run's history is affected. Delete {root.run(run_id)} to be rid of it."
    files = storage.children(root.run(run_id))
    started = [stage for stage in STAGES if f"{stage}.json" in files]
    problems = json_problems(root.run(run_id, RECORD), RunRecord, required=bool(started), fix=fix)
    problems += json_problems(sweep_file(root, run_id), Sweep, fix=fix)
    for place, stage in enumerate(STAGES):
        later_one_started = any(later in started for later in STAGES[place + 1 :])
        status_location = status_file(root, run_id, stage)
        problems += json_problems(status_location, StageStatus, required=later_one_started, fix=fix)
        status = read_if_intact(StageStatus, status_location)
        is_done = status is not None and status.state == "done"
        problems += json_problems(output_file(root, run_id, stage), MANIFESTS[stage], required=is_done, fix=fix)
    return problems
