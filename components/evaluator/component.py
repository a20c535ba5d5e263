"""The Evaluator as a KFP component. KFP runs the function's source alone, so it imports what it needs."""

from kfp import dsl

from shardline.components.base.container_image import IMAGE


@dsl.component(base_image=IMAGE, install_kfp_package=False)
def evaluator(
    data: str,
    root: str,
    name: str,
    run_id: str,
    settings: str,
    compiled: str,
    examples: dsl.Input[dsl.Dataset],
    records: dsl.Input[dsl.Dataset],
    model: dsl.Input[dsl.Model],
    evaluation: dsl.Output[dsl.Artifact],
    metrics: dsl.Output[dsl.Metrics],
    report: dsl.Output[dsl.HTML],
) -> None:
    from shardline.components.evaluator.executor import show_in_kfp
    from shardline.components.task import execute_task

    inputs = {"example_gen": examples, "transform": records, "trainer": model}
    manifest, request = execute_task("evaluator", (data, root, name, run_id, settings, compiled), inputs, evaluation)
    show_in_kfp(manifest, request.root, metrics, report)
