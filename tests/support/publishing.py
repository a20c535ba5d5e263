"""Versions without the training: their model is one small file that holds its name."""

import sys
import tempfile
from pathlib import Path

from shardline.store.root import Root
from shardline.store.versions import Version, Versions


def publish(root, model, name="pets", **fields):
    root.create()
    claim = {"artifacts": [], "rivals": [], "best": model, "run_id": "", "labels": {}, "images": 0, "counts": {}}
    with tempfile.TemporaryDirectory() as folder, (versions := Versions(root, name)).locked():
        for file in ("saved_model.pb", "variables"):
            Path(folder, file).write_text(model)
        return versions.publish(folder, Version(model=model, **claim | fields))


if __name__ == "__main__":
    print("ready", flush=True)
    input()
    for model in sys.argv[2:]:
        publish(Root(sys.argv[1]), model)
