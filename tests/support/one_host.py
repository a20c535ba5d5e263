"""One host of several. Prints a hash of each picture that the Trainer would give it in three epochs."""

import hashlib
import json
import sys

from shardline.components.manifests import Records
from shardline.components.trainer.profiling import Rig
from shardline.core.root import Root
from shardline.core.settings_file import load_settings

OFF = {"flip": False, "zoom": 0, "shift": 0, "rotation": 0, "contrast": 0}

if __name__ == "__main__":
    root, records = Root(sys.argv[1]), Records.read(f"{sys.argv[2]}/manifest.json")
    rig = Rig(records, root, load_settings(None, {"augment": OFF, "train.batch_size": 4}))
    batches, steps = rig.batches(), records.splits["train"].images // (4 * rig.hardware.replicas)

    def pictures():
        [own] = rig.hardware.strategy.experimental_local_results(next(batches)["images"])
        return [hashlib.sha256(image).hexdigest() for image in own.numpy()]

    epochs = [[picture for _ in range(steps) for picture in pictures()] for _ in range(3)]
    rig.hardware.agreed(0)  # neither host leaves while the other may still need it
    print(json.dumps(epochs))
