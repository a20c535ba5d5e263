"""Publish versions without training: each of a model's files holds just the model's name.

As a program, `publishing.py ROOT MODEL...` prints a line, waits for one, and then publishes the models.
"""

import sys
import tempfile
from pathlib import Path

from shardline.store.root import Root
from shardline.store.versions import Version, Versions


def publish(root, model, name="pets", **fields):
    """Return the new version's number. `fields` go into its reservation."""
    root.create()
    defaults = {"artifacts": [], "baselines": [], "best": model, "run_id": "", "labels": {}, "images": 0, "counts": {}}
    reservation = Version(model=model, **(defaults | fields))
    versions = Versions(root, name)
    with tempfile.TemporaryDirectory() as folder, versions.locked():
        for file in ("saved_model.pb", "variables"):
            Path(folder, file).write_text(model)
        return versions.publish(folder, reservation)


if __name__ == "__main__":
    print("ready", flush=True)
    input()
    for model in sys.argv[2:]:
        publish(Root(sys.argv[1]), model)
