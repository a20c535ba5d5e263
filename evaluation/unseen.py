"""The held-out images that a model may be scored on."""

from shardline.core.data.dataset import Dataset, Example, Finding
from shardline.core.errors import bad_input
from shardline.core.text.display import counted
from shardline.models.lineage import seen_among, trained_on


def unseen_splits(dataset: Dataset, model: str) -> tuple[dict[str, list[Example]], list[Finding]]:
    """The eval and test splits without the images that an ancestor of the model trained on, and warnings about those.

    A held-out image that is also in this data's own train split stays: the data checks report it as leakage.
    """
    train_md5s = {example.md5 for example in dataset.examples if example.split == "train"}
    by_ancestors = {md5: look for md5, look in trained_on(model).items() if md5 not in train_md5s}
    splits = {}
    findings = []
    for name in ("eval", "test"):
        held_out = dataset.split(name)
        seen = seen_among(held_out, by_ancestors)
        unseen = [example for example in held_out if example.md5 not in seen]
        if unseen:
            splits[name] = unseen
        if len(unseen) < len(held_out):
            images = counted(len(held_out) - len(unseen), f"{name} image")
            message = f"{images} left out of the scores: an earlier model trained on them"
            findings.append(Finding(kind="seen_by_an_ancestor", file="", action="warning", message=message))
    if "eval" not in splits:
        cause = "that model has trained on every image of the eval split"
        raise bad_input("model.weights", cause, "Put new images into that split, or start from imagenet.")
    return splits, findings
