from shardline.components.manifests import SERVING_FOLDER, Evaluation, Push
from shardline.components.names import Version, claimed_versions, published_versions, version_file
from shardline.components.stage import Stage
from shardline.core import storage


def execute(stage: Stage) -> Push:
    root, name, evaluation = stage.request.root, stage.request.name, stage.input(Evaluation)
    with storage.lock(root.name(name, "versions")):
        published = published_versions(root, name)
        number = max((n for n, version in published.items() if version.model == evaluation.model), default=None)
        stage.reused = number is not None
        if evaluation.blessed and number is None:
            number = _publish(stage, evaluation)
    serving = max([*published, number or 0]) or None
    return Push(key=evaluation.key, seconds=stage.seconds, version=number, serving_version=serving, name=name)


def _publish(stage: Stage, evaluation: Evaluation) -> int:
    from shardline.vision.card import read_card

    request, root, name = stage.request, stage.request.root, stage.request.name
    model = evaluation.path(root, SERVING_FOLDER)
    # Versions that someone copied in by hand count too: a server loads the highest number.
    present = [int(folder) for folder in storage.children(root.serving(name)) if folder.isdecimal()]
    number = max([0, *claimed_versions(root, name), *present]) + 1
    labels = read_card(model).spec.labels
    claim = Version(model=evaluation.model, evaluation=evaluation.key, run_id=request.run_id, labels=labels)
    while not claim.create(version_file(root, name, number)):  # a lock in a bucket can expire under its holder
        number += 1
    storage.publish_folder(model, root.serving(name, number))
    return number
