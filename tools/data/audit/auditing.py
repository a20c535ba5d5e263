"""From a data set to its suspects. Of the root, only the caches change."""

import tempfile
from dataclasses import replace

from shardline.core.data.dataset import Dataset, scene_numbers
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.core.text.display import counted, quoted
from shardline.dataset.reading import read_dataset
from shardline.models.catalog import find_model
from shardline.store.root import Root
from shardline.tasks import TASKS
from shardline.tools.data.audit.box_suspects import box_suspects
from shardline.tools.data.audit.class_suspects import class_suspects
from shardline.tools.data.audit.evidence import Evidence
from shardline.tools.data.audit.fold_records import write_folds
from shardline.tools.data.audit.label_suspects import label_suspects
from shardline.tools.data.audit.model_choice import at_chosen_size, choose_weights
from shardline.tools.data.audit.passed_over import passed_over
from shardline.tools.data.audit.suspects import LEAST_SCORE, Audit

LEAST_FOUND = 0.5  # of the labelled boxes. A detector that finds fewer also overlooks most of the missing ones
CLASSES_IN_A_WARNING = 5


def audit_labels(data: str, root: Root, settings: Settings, progress: Progress) -> Audit:
    """`data` is an absolute location."""
    if settings.model.name:
        find_model(settings.model.name)
    dataset = read_dataset(data, settings.data, progress=progress, cache=root.cache("checks"), exclude=[root.location])
    if max(scene_numbers(dataset.examples)) == 0:
        cause = "all images show one scene, so none can be judged by the others"
        raise bad_input(data, cause, "Add other scenes, or name the parts of this one with data.group_by.")
    has_boxes = TASKS[dataset.task].has_boxes
    unlabelled = passed_over(dataset, root.cache("checks"), progress) if has_boxes else []
    with tempfile.TemporaryDirectory(prefix="shardline-audit-") as folder:
        folds = write_folds(dataset, unlabelled, settings, root, folder, progress)
        weights = choose_weights(settings.model, folds[0].records, progress)
        if not has_boxes:
            folds = at_chosen_size(folds, weights, root, settings, progress)
        progress.start("loading TensorFlow", 0)
        from shardline.tools.data.audit.observing import observe

        train_share = len(dataset.split("train")) / len(dataset.examples)
        evidence = observe(folds, train_share, weights, root, settings, progress)
    progress.start("ranking the labels", 0)
    if names := {example.name for example in unlabelled}:
        findings = [finding for finding in dataset.findings if finding.file not in names]
        dataset = replace(dataset, examples=[*dataset.examples, *unlabelled], findings=findings)
    return judge(dataset, evidence, weights.model_name)


def judge(dataset: Dataset, evidence: Evidence, model_name: str) -> Audit:
    warnings = []
    task = TASKS[dataset.task]
    has_rival_classes = task.has_boxes or task.names_one_class
    suspects, unjudged = (class_suspects if has_rival_classes else label_suspects)(dataset, evidence)
    if unjudged:
        names = ", ".join(map(quoted, unjudged[:CLASSES_IN_A_WARNING]))
        warnings.append(
            f"Some labels of {counted(len(unjudged), 'class')} were not judged, since other scenes have too few of "
            f"them: {names}{', …' if len(unjudged) > CLASSES_IN_A_WARNING else ''}. Check those by eye."
        )
    if evidence.detections:
        of_boxes, found = box_suspects(dataset, evidence.detections)
        suspects += of_boxes
        if found < LEAST_FOUND:
            warnings.append(
                f"The detector found only {found:.0%} of the labelled boxes, so it overlooks most missing and loose "
                "ones. Raise train.steps, or label more images."
            )
    suspects = [suspect for suspect in suspects if suspect.score >= LEAST_SCORE]
    suspects.sort(key=lambda suspect: (-suspect.score, suspect.file))
    return Audit(dataset, model_name, suspects, warnings)
