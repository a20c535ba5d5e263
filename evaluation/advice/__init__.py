"""What to try next. Each piece of advice states its evidence, and names the command or the setting."""

from shardline.evaluation.advice import mistakes, training
from shardline.evaluation.advice.training import Training
from shardline.evaluation.assessment import Assessment
from shardline.models.spec import NetworkSpec
from shardline.store.manifests import Advice


def advise(assessment: Assessment, spec: NetworkSpec, trained: Training | None = None) -> list[Advice]:
    """The most pressing comes first. It reads only the first split, so that no one tunes to the test split."""
    split = assessment.splits[0]
    task = assessment.task
    score = split.scores.overall[task.metric]
    first = [training.cut_short(trained)] if trained and trained.model.cut_short else []
    if score is None:
        return [*first, mistakes.nothing_to_score(task)]

    has_learned = score >= task.least_score(split.examples)
    advice: list[Advice | None] = []
    if not has_learned:
        advice.append(training.learned_little(task.metric, score, trained))
    if task.has_boxes:
        advice.append(mistakes.too_many_objects(split, spec))
        advice.append(mistakes.small_objects(split, spec))
    if trained:
        advice += training.from_the_curves(task.metric, score, split.images, trained)
    if has_learned:  # otherwise its mistakes say nothing about the labels, and the interval's width does not matter
        advice.append(mistakes.confused_classes(split, task))
        advice.append(mistakes.suspect_labels(split))
        advice.append(mistakes.few_eval_images(split, task))
    return first + [piece for piece in advice if piece]
