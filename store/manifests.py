"""What each stage records about its artifact. Stages know each other only through these."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from pydantic import AliasChoices, BaseModel, Field

from shardline.core import storage
from shardline.core.data.dataset import Dataset, DataSummary, Example, Finding, TaskName, read_examples
from shardline.core.data.spool import spooled
from shardline.core.errors import ShardlineError
from shardline.core.storage.checksums import faults_in
from shardline.core.storage.stored import Stored
from shardline.core.text.display import figure
from shardline.models.statistics import Statistics
from shardline.models.tiling import Tiling
from shardline.store.root import Root

MANIFEST = "manifest.json"
EXAMPLES_FILE = "examples.jsonl"
UNLABELLED_FILE = "unlabelled.jsonl"
SERVING_FOLDER = "Format-Serving"
REPORT = "report.html"
TRAIN_HASHES = "train.md5"
MOST_EVAL_IMAGES = 500  # that are scored while training; the records are shuffled, so these are a fair sample

Figures = dict[str, float | None]
Intervals = dict[str, tuple[float, float]]  # the 95% interval of each figure that could be measured

# What the gate makes of a difference. The last two are refused: a loss that chance does not explain, and one that
# the images are too few to prove but that is too large to risk. Only earlier releases wrote the first.
Outcome = Literal["not_gated", "within_tolerance", "chance", "loss", "large_loss"]


class DamagedArtifact(ShardlineError):
    """An earlier stage's file is not as it was written."""


class Manifest(Stored):
    """A stage writes this last: it marks `<root>/<stage>/<key>/` as complete."""

    stage: ClassVar[str]
    key: str = ""
    seconds: float = 0
    files: dict[str, str] = {}  # noqa: RUF012  # each file's checksum, by name

    def path(self, root: Root, *names: str) -> str:
        """The artifact's folder, or a file in it."""
        return root.artifact(self.stage, self.key, *names)

    def require_intact(self, root: Root, *names: str) -> None:
        """Check the artifact's files, or only those with these names, against their checksums."""
        expected = {name: checksum for name, checksum in self.files.items() if name in names or not names}
        if faults := faults_in(self.path(root), expected):
            raise DamagedArtifact(f"{faults[0]}. Run the pipeline again: it writes the file anew.")


class Examples(Manifest):
    """ExampleGen's artifact: examples.jsonl lists every image with its labels and its split."""

    stage = "example_gen"
    fingerprint: str
    labels: dict[int, str]
    summary: DataSummary
    counts: dict[str, int]  # each class's boxes or images, in all splits
    # Each held-out scene of several images, as their positions in examples.jsonl. Scenes are no part of the key.
    scenes: list[list[int]] = []  # noqa: RUF012
    unlabelled: str = ""  # the fingerprint of the images in unlabelled.jsonl, if there are any

    def load_unlabelled(self, root: Root) -> list[Example]:
        self.require_intact(root, UNLABELLED_FILE)
        return list(read_examples(self.path(root, UNLABELLED_FILE))) if self.unlabelled else []

    def load(self, root: Root) -> Dataset:
        self.require_intact(root, EXAMPLES_FILE)
        return Dataset(
            task=self.summary.task,
            format=self.summary.format,
            labels=self.labels,
            examples=spooled(self._read_with_scenes(root)),
            split_origin=self.summary.split_origin,
            findings=self.summary.findings,
            leaked=self.summary.leaked,
        )

    def _read_with_scenes(self, root: Root) -> Iterator[Example]:
        scene_at: dict[int, int] = {}
        for scene, positions in enumerate(self.scenes, start=1):
            scene_at |= dict.fromkeys(positions, scene)
        for position, example in enumerate(read_examples(self.path(root, EXAMPLES_FILE))):
            yield example._replace(scene=scene_at[position]) if position in scene_at else example


class Split(BaseModel):
    """The records of one split."""

    images: int
    bytes: int
    shards: list[str]  # below the artifact's folder


class Records(Manifest):
    """Transform's artifact: the TFRecord shards of each split.

    Beside them, examples.jsonl lists the eval split in its records' order, and train.md5 lists the train split.
    With a tiling, the records and examples.jsonl hold tiles, while train.md5 still lists whole images.
    """

    stage = "transform"
    fingerprint: str = ""  # of the data; format 1 has none
    task: TaskName
    labels: dict[int, str]
    image_size: tuple[int, int]
    tiling: Tiling | None = None
    white_level: float | None = None  # of the images of more than 8 bits
    statistics: Statistics
    splits: dict[str, Split]
    resized: int  # images that were not in the cache
    findings: list[Finding]
    teacher: str = ""  # in a student's records, which the Trainer writes: the key of the model that added to them

    def shards(self, root: Root, split: str) -> list[str]:
        return [storage.join(self.path(root), shard) for shard in self.splits[split].shards]


class TrainingPoint(BaseModel):
    """One point on the training curves."""

    step: int
    phase: str
    loss: float
    images_per_second: float
    input_wait: float  # share of the time
    score: float | None = None  # the task's main metric on eval, where it was measured
    steps_cut: int = 0  # that a time limit left out since the last point


class TrainerManifest(Manifest):
    """The Trainer's artifact: a SavedModel, with its checkpoint and its TensorBoard log."""

    stage = "trainer"
    records: str  # Transform's key
    name: str  # of the network
    weights: str  # for people: what it started from
    serving_version: int | None = None  # the version that it started from, which is no part of its key
    best_step: int
    history: list[TrainingPoint]

    @property
    def score(self) -> float:
        """The task's metric at the step that was kept."""
        return next(point.score or 0 for point in self.history if point.step == self.best_step)

    @property
    def steps(self) -> int:
        return self.history[-1].step

    @property
    def planned_steps(self) -> int:
        """The steps that it would have taken without a time limit."""
        return self.steps + sum(point.steps_cut for point in self.history)

    @property
    def cut_short(self) -> str:
        """For people: what a time limit left of the training. It is empty if nothing was left out."""
        if self.steps == self.planned_steps:
            return ""
        return f"train.max_minutes cut training short, to {self.steps:,} of {self.planned_steps:,} steps"


class Change(BaseModel):
    """One figure of the candidate and of a published version. It is None where there was nothing to measure."""

    candidate: float | None
    published: float | None
    interval: tuple[float, float] | None = None  # of candidate minus published
    outcome: Outcome | None = None

    @property
    def drop(self) -> float:
        return (self.published or 0) - (self.candidate or 0)


class Difference(Change):
    """The change of the task's metric, for all classes or for one."""

    label: str | None  # None for all classes together
    count: int  # of boxes or images
    tolerance: float | None
    passed: bool  # by every metric
    other_metrics: dict[str, Change] = {}  # such as AP beside AP50

    def by_metric(self, metric: str) -> dict[str, Change]:
        """Each figure that is gated. `metric` is the name of its own."""
        return {metric: self, **self.other_metrics}


class Comparison(BaseModel):
    """The candidate and one baseline, scored on the same images."""

    version: int
    role: Literal["serving", "best", "earlier"]  # an earlier one still leads in some figure
    images: int
    left_out: int  # eval images that one of the two, or an ancestor, trained on
    overall: Difference
    classes: list[Difference]


class Verdict(BaseModel):
    """What the gate decided, and why."""

    blessed: bool
    refusals: list[str]  # for people
    comparisons: list[Comparison]


class Advice(BaseModel):
    """What to try next, and the evidence for it."""

    kind: str
    message: str


class Measured(BaseModel):
    """What a model scores on eval, and what it costs as a SavedModel."""

    name: str
    metrics: Figures
    bytes: int
    latency_ms: float  # for one image, on the Evaluator's CPU

    def __str__(self) -> str:
        scores = "   ".join(f"{name} {figure(value)}" for name, value in self.metrics.items())
        return f"{scores}   {self.bytes / 1e6:.1f} MB   {self.latency_ms:,.0f} ms an image on a CPU   {self.name}"


class Evaluation(Manifest, Verdict):
    """The Evaluator's artifact: the report, and a copy of the model with its thresholds."""

    stage = "evaluator"
    examples: str  # ExampleGen's key
    records: str  # Transform's key
    model: str  # the Trainer's key
    baselines: list[str] = Field(validation_alias=AliasChoices("baselines", "rivals"))  # as the Trainer's keys
    metric: str
    metrics: dict[str, Figures]  # by split
    per_class: dict[str, dict[str, Figures]]  # by split and class name
    min_score: float
    intervals: dict[str, Intervals] = {}  # by split
    advice: list[Advice] = []
    cut_short: str = ""  # as the Trainer's manifest says it
    distillation: dict[str, Measured] = {}  # the "teacher" and the "student", under the preset `small`


class Push(Manifest, Verdict):
    """What the Pusher did, and the final verdict.

    It has no folder of its own: `names/<name>/versions/` records what was published.
    """

    stage = "pusher"
    version: int | None  # None if the model was not blessed
    published: bool  # by this run
    serving_version: int | None
    name: str
    report: str | None = None  # below the root, where the gate ran again: the report with this verdict

    def path(self, root: Root, *names: str) -> str:
        """The published version's folder, or a file in it."""
        return storage.join(root.serving(self.name, self.version), *names)


def final_report(root: Root, evaluation: Evaluation, push: Push | None) -> str:
    """Where a run's report is."""
    if push and push.report:
        return storage.join(root.location, push.report)
    return evaluation.path(root, REPORT)


MANIFESTS: dict[str, type[Manifest]] = {
    kind.stage: kind for kind in (Examples, Records, TrainerManifest, Evaluation, Push)
}
STAGES = tuple(MANIFESTS)  # in the order in which they run
