"""The one pipeline. It runs unchanged under kfp.local and on a cluster."""

from kfp import dsl

from shardline.components.evaluator.component import evaluator
from shardline.components.example_gen.component import example_gen
from shardline.components.pusher.component import pusher
from shardline.components.trainer.component import trainer
from shardline.components.transform.component import transform

NAME = "shardline"
DESCRIPTION = "From labelled images to a published TensorFlow model."


def add_stages(**run: str) -> dict[str, dsl.PipelineTask]:
    """Add the five tasks to the pipeline that is being defined. `run` holds the parameters that they share."""
    reading = example_gen(**run)
    examples = reading.outputs["examples"]
    writing = transform(**run, examples=examples)
    records = writing.outputs["records"]
    training = trainer(**run, records=records)
    scoring = evaluator(**run, examples=examples, records=records, model=training.outputs["model"])
    pushing = pusher(**run, evaluation=scoring.outputs["evaluation"])
    tasks = {"example_gen": reading, "transform": writing, "trainer": training, "evaluator": scoring, "pusher": pushing}
    for task in tasks.values():
        task.set_caching_options(False)  # KFP's cache goes by URI and would never see new data; stages go by content
    return tasks
