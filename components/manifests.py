"""What each stage records about its artifact. Stages know each other only through these."""

from typing import ClassVar

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.dataset import Dataset, DataSummary, Finding, TaskName, read_examples
from shardline.core.root import Root
from shardline.core.stored import Stored
from shardline.vision.statistics import Statistics

MANIFEST = "manifest.json"
EXAMPLES_FILE = "examples.jsonl"
SERVING_FOLDER = "Format-Serving"
REPORT = "report.html"

Figures = dict[str, float | None]


class Manifest(Stored):
    """Written last: it marks `<root>/<stage>/<key>/` as complete."""

    stage: ClassVar[str]
    key: str = ""
    seconds: float = 0

    def path(self, root: Root, *names: str) -> str:
        return root.artifact(self.stage, self.key, *names)


class Examples(Manifest):
    stage = "example_gen"
    fingerprint: str
    labels: dict[int, str]
    summary: DataSummary

    def load(self, root: Root) -> Dataset:
        summary, examples = self.summary, list(read_examples(self.path(root, EXAMPLES_FILE)))
        return Dataset(
            summary.task, summary.format, self.labels, examples, summary.split_origin, summary.findings, summary.leaked
        )


class Split(BaseModel):
    images: int
    bytes: int
    shards: list[str]  # below the artifact's folder


class Records(Manifest):
    """Beside the shards, examples.jsonl lists the eval split's examples in the order of its records."""

    stage = "transform"
    task: TaskName
    labels: dict[int, str]
    image_size: tuple[int, int]
    statistics: Statistics
    splits: dict[str, Split]
    resized: int  # pictures that were not in the cache
    findings: list[Finding]

    def shards(self, root: Root, split: str) -> list[str]:
        return [storage.join(self.path(root), shard) for shard in self.splits[split].shards]


class TrainingPoint(BaseModel):
    step: int
    phase: str
    loss: float
    images_per_second: float
    input_wait: float  # share of the time
    score: float | None = None  # the headline figure on eval, where it was measured


class Model(Manifest):
    stage = "trainer"
    records: str
    name: str
    weights: str  # for people: what it started from
    best_step: int
    history: list[TrainingPoint]


class Evaluation(Manifest):
    stage = "evaluator"
    model: str
    metric: str
    metrics: dict[str, Figures]  # by split
    per_class: dict[str, dict[str, Figures]]  # by split and class name
    min_score: float
    blessed: bool


class Push(Manifest):
    """It has no folder of its own: `names/<name>/versions/` keeps what was published."""

    stage = "pusher"
    version: int | None  # None if the model was not blessed
    serving_version: int | None
    name: str

    def path(self, root: Root, *names: str) -> str:
        return storage.join(root.serving(self.name, self.version), *names)


MANIFESTS: dict[str, type[Manifest]] = {kind.stage: kind for kind in (Examples, Records, Model, Evaluation, Push)}
STAGES = tuple(MANIFESTS)
