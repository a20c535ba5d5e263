"""What each stage records about its artifact. Stages know each other only through these."""

from typing import ClassVar, Literal

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.data.dataset import Dataset, DataSummary, Finding, TaskName, read_examples
from shardline.core.storage.stored import Stored
from shardline.store.root import Root
from shardline.vision.models.statistics import Statistics

MANIFEST = "manifest.json"
EXAMPLES_FILE = "examples.jsonl"
SERVING_FOLDER = "Format-Serving"
REPORT = "report.html"
TRAIN_HASHES = "train.md5"

Figures = dict[str, float | None]


class Manifest(Stored):
    """Written last: it marks `<root>/<stage>/<key>/` as complete."""

    stage: ClassVar[str]
    key: str = ""
    seconds: float = 0
    files: dict[str, str] = {}  # noqa: RUF012  # their checksums

    def path(self, root: Root, *names: str) -> str:
        return root.artifact(self.stage, self.key, *names)


class Examples(Manifest):
    stage = "example_gen"
    fingerprint: str
    labels: dict[int, str]
    summary: DataSummary
    counts: dict[str, int]  # each class's boxes or images, in all splits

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
    """Beside the shards, examples.jsonl lists the eval split in its records' order, and train.md5 the train split."""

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
    serving_version: int | None = None  # the version that it started from, which is no part of its key
    best_step: int
    history: list[TrainingPoint]


class Difference(BaseModel):
    """One figure of the candidate and of a published version. It is None where there was nothing to measure."""

    label: str | None  # None for all classes together
    count: int  # of boxes or images
    candidate: float | None
    published: float | None
    interval: tuple[float, float] | None  # holds candidate minus published in 95% of the resamples
    tolerance: float | None  # None where the count is too small to be gated
    passed: bool


class Comparison(BaseModel):
    version: int
    role: Literal["serving", "best"]
    images: int
    left_out: int  # eval images that one of the two, or an ancestor, trained on
    overall: Difference
    classes: list[Difference]


class Verdict(BaseModel):
    blessed: bool
    refusals: list[str]  # for people
    comparisons: list[Comparison]


class Evaluation(Manifest, Verdict):
    stage = "evaluator"
    examples: str
    records: str
    model: str
    rivals: list[str]  # the Trainer's keys of the versions that it was gated against
    metric: str
    metrics: dict[str, Figures]  # by split
    per_class: dict[str, dict[str, Figures]]  # by split and class name
    min_score: float


class Push(Manifest, Verdict):
    """It has no folder of its own: `names/<name>/versions/` keeps what was published. Its verdict is the final one."""

    stage = "pusher"
    version: int | None  # None if the model was not blessed
    published: bool  # by this run
    serving_version: int | None
    name: str

    def path(self, root: Root, *names: str) -> str:
        return storage.join(root.serving(self.name, self.version), *names)


MANIFESTS: dict[str, type[Manifest]] = {kind.stage: kind for kind in (Examples, Records, Model, Evaluation, Push)}
STAGES = tuple(MANIFESTS)
