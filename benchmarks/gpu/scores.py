"""The scores of both presets on public data. Each data set is a case of its own."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from benchmarks.data import public_set
from benchmarks.gpu.setup import SIZES, run_on_card
from benchmarks.measure import Finished
from benchmarks.registry import GPU_CASES, Case, Result
from benchmarks.runs import empty_root


class Aims(NamedTuple):
    fast: dict[str, float]  # by metric
    accurate: dict[str, float]
    split: str = "eval"
    most_seconds: float | None = None  # for a whole run of `accurate`
    task: str = "auto"


AIMS = {
    "cartons": Aims({"AP": 0.69}, {"AP": 0.81}),
    "aquarium": Aims({"AP50": 0.74, "AP": 0.42}, {"AP50": 0.83, "AP": 0.50}, most_seconds=130),
    "potholes": Aims({"AP": 0.40}, {"AP": 0.47}),
    "bccd": Aims({"AP": 0.60}, {"AP": 0.635}, split="test"),
    "raccoon": Aims({"AP": 0.69}, {"AP": 0.75}),
    "groceries": Aims({"accuracy": 0.78}, {"accuracy": 0.85}),
    "cartons_masks": Aims(
        {"mask_AP50": 0.90, "mask_AP": 0.60}, {"mask_AP50": 0.95, "mask_AP": 0.72}, task="segmentation"
    ),
    "potholes_masks": Aims(
        {"mask_AP50": 0.69, "mask_AP": 0.36}, {"mask_AP50": 0.75, "mask_AP": 0.45}, task="segmentation"
    ),
}


def verdict(aims: Aims, runs: dict[tuple[str, int], Finished]) -> Result:
    """The score that is lowest for its aim, among the runs by preset and seed. The notes have them all."""
    results = []
    notes = {}
    misses = []
    for (preset, seed), run in runs.items():
        wanted = aims.fast if preset == "fast" else aims.accurate
        scores = {metric: run.output["metrics"][aims.split][metric] for metric in wanted}
        results += [Result(scores[metric], aim, "score") for metric, aim in wanted.items()]
        notes[f"{preset}, seed {seed}"] = scores | {"seconds": run.seconds}
        if preset == "accurate" and aims.most_seconds and run.seconds > aims.most_seconds:
            misses.append(f"seed {seed} took {run.seconds:.0f} s, where {aims.most_seconds} are allowed")
    return replace(min(results, key=lambda result: result.ratio), notes=notes, miss="; ".join(misses))


def _measure(name: str) -> Result:
    data = public_set(name.removesuffix("_masks"))
    settings = SIZES.settings | {"data__task": AIMS[name].task}
    runs = {}
    for preset in ("accurate", "fast"):
        for seed in SIZES.seeds:
            run = run_on_card(data, empty_root("scores"), preset=preset, train__seed=seed, **settings)
            print(
                f"  {preset}, seed {seed}: {run.seconds:.1f} s, {run.output['metrics'][AIMS[name].split]}", flush=True
            )
            runs[preset, seed] = run
    return verdict(AIMS[name], runs)


GPU_CASES.update({f"scores_{name}": Case(partial(_measure, name), target=1) for name in AIMS})
