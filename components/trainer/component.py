from kfp import dsl

from shardline.components.base.container_image import IMAGE


@dsl.component(base_image=IMAGE, install_kfp_package=False)
def trainer(
    data: str,
    root: str,
    name: str,
    run_id: str,
    settings: str,
    compiled: str,
    records: dsl.Input[dsl.Dataset],
    model: dsl.Output[dsl.Model],
) -> None:
    from shardline.components.task import execute_task

    execute_task("trainer", (data, root, name, run_id, settings, compiled), {"transform": records}, model)
