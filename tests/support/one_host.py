"""One host of several. Prints a hash of each image that the Trainer would give it in three epochs."""

import hashlib
import json
import sys

from shardline.core.settings.loading import load_settings
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.training.profiling import ProfilingSetup

OFF = {"flip": False, "zoom": 0, "shift": 0, "rotation": 0, "contrast": 0}

if __name__ == "__main__":
    root = Root(sys.argv[1])
    records = Records.read(f"{sys.argv[2]}/manifest.json")
    setup = ProfilingSetup(records, root, load_settings(None, {"augment": OFF, "train.batch_size": 4}))
    batches = setup.batches()
    steps = records.splits["train"].images // (4 * setup.hardware.replicas)

    def images():
        [own] = setup.hardware.strategy.experimental_local_results(next(batches)["images"])
        return [hashlib.sha256(image).hexdigest() for image in own.numpy()]

    epochs = [[image for _ in range(steps) for image in images()] for _ in range(3)]
    setup.hardware.agreed(0)  # neither host leaves while the other may still need it
    print(json.dumps(epochs))
