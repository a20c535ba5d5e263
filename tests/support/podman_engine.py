"""Shardline's images, built from this checkout on the base image that tests/integration/setup.sh makes."""

import fcntl
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
DOCKERFILE = CHECKOUT / "docker/Dockerfile"
BASE = "localhost/shardline-test-base:latest"


class PodmanEngine:
    """Call it with the arguments of a `podman` command."""

    repository = "localhost/shardline-test:checkout"

    def __init__(self):
        self._built = set()

    def __call__(self, *arguments, status=0):
        done = subprocess.run(["podman", *map(str, arguments)], capture_output=True, text=True, cwd=CHECKOUT)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def image(self, target):
        """The name of a target's image, which is built on first use."""
        name = f"{self.repository}-{target}"
        if target not in self._built:
            bases = [f"--build-arg={argument}={BASE}" for argument in ("BASE_IMAGE", "BEAM_IMAGE")]
            options = ["--pull-never", "--network=host", f"--file={DOCKERFILE}", *bases]
            with DOCKERFILE.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # a second test process waits, and then finds the layers built
                self("build", *options, f"--target={target}", f"--tag={name}", ".")
            self._built.add(target)
        return name

    def run(self, target, *command, options=(), status=0):
        """Run a command in a target's image, without a network."""
        offline = ["--pull=never", "--network=none", "--env=NO_GCE_CHECK=true", "--env=TPU_SKIP_MDS_QUERY=1"]
        return self("run", "--rm", "--timeout=300", *offline, *options, self.image(target), *command, status=status)
