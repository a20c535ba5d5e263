"""ExampleGen as a KFP component. KFP runs the function's source alone, so it imports what it needs."""

from kfp import dsl

from shardline.components.base.container_image import IMAGE


@dsl.component(base_image=IMAGE, install_kfp_package=False)
def example_gen(
    data: str,
    root: str,
    name: str,
    run_id: str,
    settings: str,
    compiled: str,
    examples: dsl.Output[dsl.Dataset],
) -> None:
    from shardline.components.task import execute_task

    execute_task("example_gen", (data, root, name, run_id, settings, compiled), {}, examples)
