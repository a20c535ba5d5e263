"""Train as on one GPU, on a CPU that stands in for it: a run, or a sweep's trials. Prints JSON.

It needs a process of its own, since XLA reads its flags once.
Arguments: the data, the root, the settings in JSON, and for each trial what it changes.
"""

import json
import sys
import tempfile
from pathlib import Path

from networks import run_stages

from shardline.core.progress import Progress
from shardline.core.settings.schema import TrainSettings
from shardline.store.root import Root
from shardline.training.devices.program_cache import use_program_cache


def main(data, root, settings, *trials):
    use_program_cache(Root(root), TrainSettings())
    from shardline.core.settings.loading import load_settings
    from shardline.models.runtime import tf
    from shardline.models.weights.source import find_weights
    from shardline.training import trainer
    from shardline.training.devices import execution
    from shardline.training.devices.hardware import Hardware
    from shardline.training.job import Job
    from shardline.training.loop.pruning import Pruner
    from shardline.training.step import TrainStep

    hardware = Hardware("gpu", tf.distribute.OneDeviceStrategy("CPU:0"), "float32")
    trainer.find_hardware = lambda *_: hardware
    execution.LEAST_STEPS_TO_COMPILE = 0
    traces = []
    gradients = TrainStep._gradients
    TrainStep._gradients = lambda step, batch: traces.append(step) or gradients(step, batch)

    settings = json.loads(settings)
    request, done = run_stages(Path(data), Path(root), settings, until="transform" if trials else "trainer")
    histories = [] if trials else [done["trainer"].history]
    for changes in trials:
        own = load_settings(None, settings | json.loads(changes))
        job = Job(request.root, done["transform"], own, find_weights(own.model, Progress()), None, Progress())
        with tempfile.TemporaryDirectory() as folder:
            histories.append(trainer.trial(job, folder, Pruner()).history)
    return {"traces": len(traces), "losses": [[point.loss for point in history] for history in histories]}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
