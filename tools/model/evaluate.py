"""Score a finished model on other data."""

from collections import Counter
from dataclasses import replace

from pydantic import Field
from rich.console import Console

from shardline.core.console import Shown, nearby, print_row, print_scores, print_table
from shardline.core.data.dataset import Dataset, DataSummary, Example
from shardline.core.data.label_map import LabelMap
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.core.text.display import counted, figure
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.checking import check_files
from shardline.dataset.checks.class_changes import ClassChanges
from shardline.dataset.checks.duplicates import NearCopies
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.common.prelabel_marks import HOW_TO_CHECK
from shardline.dataset.splits.scene_search import find_scenes
from shardline.dataset.splits.split_warnings import warn_of_scenes
from shardline.evaluation.score_warnings import score_warnings
from shardline.models.card import ModelCard, read_card
from shardline.models.lineage import Looks, seen_among, trained_on
from shardline.store.manifests import Advice, Figures, Intervals
from shardline.tasks import TASKS
from shardline.tools.model.comparing import PairedScores, Predictions, compare, ids_by_name, print_paired

ALL = "all"  # the split of images that the data itself puts in none
MOST_CLASSES_NAMED = 10


class EvaluateResult(DataSummary, Shown):
    """A model's scores on a data set, by split. With `against`, `paired` has them beside that `baseline`'s."""

    metrics: dict[str, Figures]
    intervals: dict[str, Intervals]
    per_class: dict[str, dict[str, Figures]]
    report: str
    advice: list[Advice]
    paired: dict[str, PairedScores]
    metric: str = Field(exclude=True)  # the name of the main score
    class_table: list[list[str]] = Field(exclude=True)

    def show(self, out: Console) -> None:
        scored = ", ".join(f"{counted(count, 'image')} ({name})" for name, count in self.splits.items())
        print_row(out, "Scored", scored)
        for warning in score_warnings(self.findings):
            print_row(out, "Warning", warning, "yellow")
        if self.findings:
            print_row(out, "Findings", f"{len(self.findings)} (see the report)")
        print_scores(out, self.metric, self.metrics, self.intervals, {})
        out.print()
        print_table(out, self.class_table)
        print_paired(out, self.paired, "other", "this")
        out.print()
        print_row(out, "Report", nearby(self.report))
        for piece in self.advice:
            print_row(out, "Advice", piece.message)


def evaluate_model(
    model: str, data: str, settings: DataSettings, report: str, progress: Progress, against: str | None = None
) -> EvaluateResult:
    """Score the SavedModel in the folder `model`, and write the report. `against` is the folder of another."""
    card = read_card(model)
    task = TASKS[card.spec.task]
    if against and (other_task := read_card(against).spec.task) != card.spec.task:
        cause = f"that model is for {other_task}, but MODEL is for {card.spec.task}"
        raise bad_input("--against", cause, "Give two models of one task.")
    trained = trained_on(model) | (trained_on(against) if against else {})
    dataset = read_unseen(data, settings, card, trained, progress, "one of the models" if against else "the model")
    # These take seconds to import, so bad data is refused first.
    from shardline.evaluation.advice import advise
    from shardline.evaluation.assessment import all_examples, assess
    from shardline.evaluation.predicting import predict_without_keeping
    from shardline.evaluation.report.page import write_report
    from shardline.evaluation.report.sections import class_rows
    from shardline.inference.runtimes.tensorflow import SavedModelRuntime

    splits = splits_to_score(dataset)

    def predict(folder: str) -> Predictions:
        runtime = SavedModelRuntime(folder)
        return Predictions(runtime.card.spec.labels, predict_without_keeping(runtime, all_examples(splits), progress))

    predictions = predict(model)
    assessment = assess(task, dataset.labels, splits, predictions.by_image, card.thresholds)
    advice = advise(assessment, card.spec)
    split_sizes = {name: len(examples) for name, examples in splits.items()}
    summary = dataset.summary().model_copy(update={"splits": split_sizes})
    write_report(report, data.rpartition("/")[2], assessment, summary, card, advice)
    classes = class_rows(assessment, assessment.splits[0])
    return EvaluateResult(
        **dict(summary),
        metrics=assessment.metrics,
        intervals=assessment.intervals,
        per_class=assessment.per_class,
        report=report,
        advice=advice,
        paired=_paired(dataset, splits, predict(against), predictions) if against else {},
        metric=task.metric,
        class_table=[
            ["class", task.counted, *classes[0].figures],
            *([row.name, str(row.count), *map(figure, row.figures.values())] for row in classes),
        ],
    )


def _paired(
    dataset: Dataset, splits: dict[str, list[Example]], baseline: Predictions, candidate: Predictions
) -> dict[str, PairedScores]:
    """Both models' predictions are for one split after the other."""
    by_split = {}
    start = 0
    for name, examples in splits.items():
        part = slice(start, start + len(examples))
        on_split = (Predictions(model.labels, model.by_image[part]) for model in (baseline, candidate))
        by_split[name] = compare(TASKS[dataset.task], examples, dataset.labels, *on_split)
        start = part.stop
    return by_split


def read_for_model(data: str, settings: DataSettings, card: ModelCard, progress: Progress) -> Dataset:
    """Read and check the data, and give its classes the model's ids. The data keeps its own splits, if it has any.

    Classes are renamed and dropped as they were for training, wherever the settings do not say otherwise.
    """
    dataset, _ = _read(data, settings, card, progress)
    return dataset


def read_unseen(
    data: str, settings: DataSettings, card: ModelCard, trained: Looks, progress: Progress, who: str = "the model"
) -> Dataset:
    """`read_for_model`, with each image's scene, and without the images to score that are among the `trained`."""
    dataset, thumbnails = _read(data, settings, card, progress)
    findings = Findings()
    to_score = {example.name for examples in splits_to_score(dataset).values() for example in examples}
    seen_md5s = seen_among(dataset.examples, trained)
    seen = {example.name for example in dataset.examples if example.name in to_score and example.md5 in seen_md5s}
    if seen == to_score:
        cause = f"{who} has trained on all of the {counted(len(seen), 'image')} that would be scored"
        raise bad_input(data, cause, "Give it labelled images that it has not seen.")
    if seen:
        message = f"{len(seen):,} of {len(to_score):,} images are left out of the scores: {who} trained on them"
        findings.warn("trained_on", "", message)

    def split_for_this_model(example: Example) -> str:
        if example.md5 in seen_md5s:
            return "train"
        return example.split if example.name in to_score else ""

    roles = [example._replace(split=split_for_this_model(example)) for example in dataset.examples]
    scenes = find_scenes(roles, thumbnails, NearCopies(thumbnails), settings.group_by, findings, progress)
    scenes.mark(roles, settings.eval_share)
    warn_of_scenes(roles, scenes, dataset.labels, findings)
    examples = [
        example._replace(scene=role.scene)
        for example, role in zip(dataset.examples, roles, strict=True)
        if example.name not in seen
    ]
    return replace(dataset, examples=examples, findings=dataset.findings + findings.all)


def _read(data: str, settings: DataSettings, card: ModelCard, progress: Progress) -> tuple[Dataset, list[bytes]]:
    """The data set, and the thumbnail of each example."""
    spec = card.spec
    findings = Findings()
    in_training = card.settings.get("data", {}).get("classes", {})
    changes = ClassChanges(in_training | settings.classes, optional=in_training)
    files = DataFiles(data, settings, usual_task=spec.task)
    checked = check_files(files, findings, progress, known=spec.labels, changes=changes)
    if checked.task != spec.task:
        raise bad_input(data, f"this is {checked.task} data, but the model is for {spec.task}", "Give data to match.")
    usable = []
    for image, example in enumerate(checked.examples):
        if example.unchecked:
            findings.leave_out("unchecked_prelabels", example.name, "nobody has checked its pre-labels")
        else:
            usable.append(image)
    examples = [checked.examples[image] for image in usable]
    if not examples:
        raise bad_input(data, "it holds only pre-labels that nobody has checked", HOW_TO_CHECK)

    labels, new_ids = _match_classes(examples, checked.labels, spec.labels, findings)
    if new_ids and spec.labels.keys().isdisjoint(new_ids.values()):
        known = ", ".join(list(spec.labels.values())[:MOST_CLASSES_NAMED])
        raise bad_input(data, "none of its classes is one of the model's", f"It knows {known}.")

    examples = [
        example._replace(instances=example.instances.relabelled(new_ids), split=example.split or ALL)
        for example in examples
    ]
    dataset = Dataset(checked.task, checked.format, labels, examples, "its own", findings.all)
    return dataset, [checked.thumbnails[image] for image in usable]


def _match_classes(
    examples: list[Example], data_labels: LabelMap, model_labels: LabelMap, findings: Findings
) -> tuple[LabelMap, dict[int, int]]:
    """The model's labels followed by the classes that it does not know, and the new id for each id in the data."""
    counts = Counter(class_id for example in examples for class_id in example.class_ids)
    labels = dict(model_labels)
    new_ids = ids_by_name({data_id: data_labels[data_id] for data_id in sorted(counts)}, model_labels)
    for data_id in sorted(counts.keys() - new_ids.keys()):
        name = data_labels[data_id]
        new_ids[data_id] = max(labels) + 1
        labels[new_ids[data_id]] = name
        findings.warn("unknown_class", "", f"the model does not know {name!r}, so it misses all {counts[data_id]}")
    return labels, new_ids


def splits_to_score(dataset: Dataset) -> dict[str, list[Example]]:
    """The held-out splits, if the data names any. Otherwise all of the data."""
    held_out = {}
    for name in ("eval", "test"):
        if examples := dataset.split(name):
            held_out[name] = examples
    return held_out or {ALL: list(dataset.examples)}
