"""Check the caches. A damaged file there is never used, and repairing it means deleting it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from shardline.core import storage
from shardline.core.progress import Progress
from shardline.dataset.checks.inspection import damaged_packs
from shardline.dataset.records.encoding import damaged_images
from shardline.store import predictions
from shardline.store.feature_files import SUFFIX, FeatureFiles
from shardline.store.root import Root
from shardline.store.sweeps import Trial
from shardline.tools.root.verify.problem import Check, Problem, json_problems


def checks(root: Root) -> list[Check]:
    finders: dict[str, Callable[[str], list[str]]] = {
        "checks": damaged_packs,
        "resized": damaged_images,
        "features": _damaged_features,
        "trials": _damaged_trials,
        predictions.CACHE: lambda folder: predictions.damaged_files(root),
    }
    return [Check(root.cache(kind), partial(_problems, find, root.cache(kind))) for kind, find in finders.items()]


def _problems(find: Callable[[str], list[str]], folder: str) -> list[Problem]:
    return [Problem(file, "damaged", repair=partial(storage.remove, file)) for file in find(folder)]


def _damaged_features(cache: str) -> list[str]:
    """For a root in a bucket, these are this machine's."""
    folder = Path(storage.local_cache(cache))
    if not folder.is_dir():
        return []
    features = FeatureFiles(folder, Progress())
    return [str(file) for file in sorted(folder.glob(f"*{SUFFIX}")) if features.read(file.stem) is None]


def _damaged_trials(cache: str) -> list[str]:
    files = [storage.join(cache, name) for name in storage.children(cache) if name.endswith(".json")]
    return [file for file in files if json_problems(file, Trial)]
