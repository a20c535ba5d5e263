from shardline.components.base.stage import Stage
from shardline.core.errors import ShardlineError
from shardline.core.storage.checksums import damage
from shardline.evaluation.unseen import unseen_splits
from shardline.store.cleaning import clean
from shardline.store.manifests import MANIFEST, SERVING_FOLDER, STAGES, Evaluation, Examples, Push, Verdict
from shardline.store.versions import Version, Versions


def execute(stage: Stage) -> Push:
    root, name, evaluation = stage.request.root, stage.request.name, stage.input(Evaluation)
    verdict = Verdict(blessed=evaluation.blessed, refusals=evaluation.refusals, comparisons=evaluation.comparisons)
    with (versions := Versions(root, name)).locked():
        number, serving = versions.number_of(evaluation.model), versions.serving
        stage.reused = number is not None
        if verdict.blessed and number is None:
            if fault := damage(evaluation.path(root), evaluation.files):
                raise ShardlineError(f"{fault}, so nothing was published. Run the pipeline again.")
            examples = Examples.read(root.artifact(Examples.stage, evaluation.examples, MANIFEST))
            if versions.rival_models != evaluation.rivals or versions.moved_id(examples.labels):
                verdict = _gate_again(stage, examples, versions)
            if verdict.blessed:
                claim = _claim(stage, examples, verdict, versions)
                number = serving = versions.publish(evaluation.path(root, SERVING_FOLDER), claim)
    _apply_retention(stage)
    return Push(
        **dict(verdict),
        published=verdict.blessed and not stage.reused,
        key=evaluation.key,
        seconds=stage.seconds,
        version=number,
        serving_version=serving,
        name=name,
    )


def _gate_again(stage: Stage, examples: Examples, versions: Versions) -> Verdict:
    stage.progress.note(f"version {versions.serving} is being served by now, so the gate runs again")
    from shardline.evaluation.gate import Candidate, judge
    from shardline.vision.serving.inference import load_predictor, predict_examples

    root, evaluation = stage.request.root, stage.input(Evaluation)
    model, dataset = evaluation.path(root, SERVING_FOLDER), examples.load(root)
    held_out = unseen_splits(dataset, model)[0]["eval"]
    stage.progress.start("scoring", len(held_out))
    predictions = predict_examples(load_predictor(model), held_out, stage.progress)
    candidate = Candidate(model, dataset, held_out, predictions, evaluation.metrics["eval"][evaluation.metric])
    return judge(candidate, stage.request.settings.gate, evaluation.min_score, versions, stage.progress)


def _claim(stage: Stage, examples: Examples, verdict: Verdict, versions: Versions) -> Version:
    root, evaluation = stage.request.root, stage.input(Evaluation)
    best = evaluation.model
    for comparison in verdict.comparisons[-1:]:  # the one with the best version so far
        if (comparison.overall.published or 0) > (comparison.overall.candidate or 0):
            best = versions.retained[comparison.version].model
    keys = (examples.key, evaluation.records, evaluation.model, evaluation.key)
    return Version(
        model=evaluation.model,
        artifacts=[root.below(root.artifact(name, key)) for name, key in zip(STAGES, keys, strict=False)],
        rivals=evaluation.rivals,
        best=best,
        run_id=stage.request.run_id,
        labels=examples.labels,
        images=examples.summary.images,
        counts=examples.counts,
    )


def _apply_retention(stage: Stage) -> None:
    request, retention = stage.request, stage.request.settings.retention
    if retention.runs:
        try:
            cleaned = clean(request.root, request.name, retention.runs, retention.versions)
            stage.progress.note(f"retention freed {cleaned.bytes / 1e6:.1f} MB")
        except (ShardlineError, OSError) as error:  # the model is out, and the next run tries again
            stage.progress.note(f"warning: nothing was cleaned: {error}")
