"""The one pipeline. It runs unchanged under kfp.local and on a cluster."""

from kfp import dsl

from shardline.components.evaluator.component import evaluator
from shardline.components.example_gen.component import example_gen
from shardline.components.pusher.component import pusher
from shardline.components.trainer.component import trainer
from shardline.components.transform.component import transform


@dsl.pipeline(name="shardline", description="From labelled images to a published TensorFlow model.")
def pipeline(data: str, root: str, name: str, run_id: str, settings: str) -> None:
    run = {"data": data, "root": root, "name": name, "run_id": run_id, "settings": settings}
    reading = example_gen(**run)
    examples = reading.outputs["examples"]
    writing = transform(**run, examples=examples)
    records = writing.outputs["records"]
    training = trainer(**run, records=records)
    scoring = evaluator(**run, examples=examples, records=records, model=training.outputs["model"])
    pushing = pusher(**run, evaluation=scoring.outputs["evaluation"])
    for task in (reading, writing, training, scoring, pushing):
        task.set_caching_options(False)  # KFP's cache goes by URI and would never see new data; stages go by content
