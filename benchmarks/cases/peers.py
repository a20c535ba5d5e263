"""The time to nearly the default run's score, against PyTorch's libraries."""

import shutil
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.environments import PRECISION, peer_python
from benchmarks.measure import timed
from benchmarks.registry import Race, Result, case
from benchmarks.runs import as_trial, default_trial, empty_root, first_run
from benchmarks.schedules import Search, Trial, shortest_schedule
from benchmarks.shared_split import score_predictions, shared_set
from shardline.core.parallel.resources import usable_cores
from shardline.models.backbones import BACKBONES

MARGIN = 0.02  # under the default run's score
EXPECTED_TRAINING_SHARE = 0.4  # of the default run's time: where the search for Shardline's schedule starts
TRAINING_SECONDS = (3, 5, 8, 12, 18, 25, 35, 50, 70, 100, 140, 200, 280, 400, 560)  # for `train.max_minutes`
MULTIPLES = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 7, 10)  # of Shardline's time, that a peer may train for


class Peer(NamedTuple):
    name: str
    module: str  # in benchmarks.peers
    backbone: str  # whose published weights it starts from


TIMM = Peer("timm", "timm_classifier", "resnet18")
ULTRALYTICS = Peer("Ultralytics", "ultralytics_detector", "resnet18")
DETR = Peer("transformers' DETR", "detr_detector", "detr-resnet-50")


@cache
def _weights_folder(backbone_name: str) -> Path:
    """Fetched here, since the peers have no network."""
    from huggingface_hub import hf_hub_download

    backbone = BACKBONES[backbone_name]
    hf_hub_download(backbone.weights, "config.json", revision=backbone.revision)
    return Path(hf_hub_download(backbone.weights, "model.safetensors", revision=backbone.revision)).parent


def _run_peer(peer: Peer, data: Path, training_seconds: float) -> Trial:
    scratch = empty_root("peer")
    own_copy = shutil.copytree(data, scratch / "data")  # Ultralytics writes its caches among the labels
    arguments = [own_copy, _weights_folder(peer.backbone), scratch, training_seconds, usable_cores(), PRECISION]
    run = timed([*peer_python("peers", scratch), "-m", "benchmarks.peers", peer.module, *map(str, arguments)])
    return Trial(training_seconds, run.seconds, score_predictions(data, run.output))


def _run_within(name: str, training_seconds: float) -> Trial:
    run = first_run(shared_set(name), "trial", train__max_minutes=round(training_seconds / 60, 4))
    return as_trial(run, training_seconds)


def _quickest_run(name: str, metric: str, goal: float) -> Search:
    """The least `train.max_minutes` that reaches the goal. The default run is the longest schedule."""
    default = default_trial(name)
    limits = [seconds for seconds in TRAINING_SECONDS if seconds < default.seconds]
    first = min(limits, key=lambda seconds: abs(seconds - EXPECTED_TRAINING_SHARE * default.seconds))
    search = shortest_schedule("Shardline", partial(_run_within, name), limits, first, metric, goal)
    return search.or_else(default, metric, goal)


def _against_peers(name: str, metric: str, peers: list[Peer], first_multiple: float) -> Result:
    """`first_multiple` is where the search for the first peer's schedule starts."""
    goal = default_trial(name).scores[metric] - MARGIN
    ours = _quickest_run(name, metric, goal)

    schedules = [multiple * ours.chosen.seconds for multiple in MULTIPLES]
    first = first_multiple * ours.chosen.seconds
    time_to_beat = schedules[-1]
    searches: dict[str, Search] = {}
    for peer in peers:
        search = shortest_schedule(
            peer.name, partial(_run_peer, peer, shared_set(name)), schedules, first, metric, goal
        )
        searches[peer.name] = search
        if search.reached:
            time_to_beat = min(time_to_beat, search.chosen.seconds)
        # Only a faster peer would change the result, so one run at the longest such schedule may settle the next.
        schedules = [seconds for seconds in schedules if seconds <= time_to_beat]
        first = schedules[-1]

    sides = {"Shardline": ours} | searches
    notes: dict[str, object] = {f"goal_{metric}": goal}
    for side, search in sides.items():
        notes[side] = {
            "reached": search.reached,
            "seconds": search.chosen.seconds,
            metric: search.chosen.scores[metric],
        }
    return Result(
        ours.chosen.seconds,
        time_to_beat,
        "s",
        notes,
        baseline_stopped=not any(search.reached for search in searches.values()),
        races=[Race(name, metric, goal, {side: search.trials for side, search in sides.items()})],
    )


@case(target=5)
def detection_vs_pytorch() -> Result:
    return _against_peers("bccd", "AP", [ULTRALYTICS, DETR], first_multiple=5)


@case(target=5)
def classification_vs_timm() -> Result:
    return _against_peers("trashnet", "accuracy", [TIMM], first_multiple=10)
