"""Shardline's images, built from this checkout on the base image that tests/integration/setup.sh makes."""

import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
BASE = "localhost/shardline-test-base:latest"


class PodmanEngine:
    repository = "localhost/shardline-test:checkout"

    def __init__(self):
        self._built = set()

    def __call__(self, *arguments, status=0):
        done = subprocess.run(["podman", *map(str, arguments)], capture_output=True, text=True, cwd=CHECKOUT)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def image(self, target):
        name = f"{self.repository}-{target}"
        if target not in self._built:
            bases = [f"--build-arg={argument}={BASE}" for argument in ("BASE_IMAGE", "BEAM_IMAGE")]
            options = ["--pull-never", "--network=host", "--file=docker/Dockerfile", *bases]
            self("build", *options, f"--target={target}", f"--tag={name}", ".")
            self._built.add(target)
        return name

    def run(self, target, *command, options=(), status=0):
        offline = ["--pull=never", "--network=none", "--env=NO_GCE_CHECK=true", "--env=TPU_SKIP_MDS_QUERY=1"]
        return self("run", "--rm", "--timeout=300", *offline, *options, self.image(target), *command, status=status)
