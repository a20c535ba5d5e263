"""The held-out images that a model may be scored on."""

from shardline.core.data.dataset import Dataset, Example, Finding
from shardline.core.errors import bad_input
from shardline.core.text.strings import counted
from shardline.vision.models.lineage import trained_on


def unseen_splits(dataset: Dataset, model: str) -> tuple[dict[str, list[Example]], list[Finding]]:
    """Without those that an ancestor trained on. Copies within the data itself are reported as leakage instead."""
    inherited = trained_on(model) - {example.md5 for example in dataset.split("train")}
    splits, findings = {}, []
    for name in ("eval", "test"):
        held_out = dataset.split(name)
        if unseen := [example for example in held_out if example.md5 not in inherited]:
            splits[name] = unseen
        if left_out := len(held_out) - len(unseen):
            message = f"{counted(left_out, f'{name} image')} left out of the scores: an earlier model trained on them"
            findings.append(Finding(kind="seen_by_an_ancestor", file="", action="warning", message=message))
    if "eval" not in splits:
        cause = "that model has trained on every image of the eval split"
        raise bad_input("model.weights", cause, "Put new images into that split, or start from imagenet.")
    return splits, findings
