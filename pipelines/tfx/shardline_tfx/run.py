"""One pass through the five stages, each by a call of `shardline stage`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import IO, Any

from shardline_tfx.container import Container, command_in
from shardline_tfx.errors import InputError, ShardlineError

BAD_INPUT = 2  # Shardline's exit status for bad data or settings
QUOTED_LINES = 20  # of standard error, in the message for a stage that crashed
# These name packages of TFX's Python, which Shardline's Python must not load.
DROPPED_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "MPLBACKEND")


@dataclass(frozen=True)
class Run:
    """ExampleGen makes it and every artifact carries it on, so no two stages can disagree about their settings."""

    id: str
    data: str
    root: str
    name: str
    settings: dict[str, Any]
    shardline: str | dict[str, Any]  # an executable, or a Container's fields

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Run":
        return cls(**json.loads(text))

    def stage(self, stage: str) -> str:
        """Run a stage, and return its artifact's folder."""
        command = [*self._program(), "stage", stage, self.data, f"--root={self.root}", f"--run-id={self.id}", "--json"]
        if self.name:
            command.append(f"--name={self.name}")
        command += [f"--set={assignment}" for assignment in _assignments(self.settings)]
        status, answer, last_lines = _call(command)
        if status == 0 and "path" in answer:
            return str(answer["path"])
        if "error" in answer:
            error_type = InputError if status == BAD_INPUT else ShardlineError
            raise error_type(answer["error"])
        raise ShardlineError(f"{command[0]} gave no result for {stage}, and ended with status {status}.\n{last_lines}")

    def _program(self) -> list[str]:
        if not isinstance(self.shardline, str):
            return command_in(Container(**self.shardline), self.data, self.root)
        if not shutil.which(self.shardline):
            fix = "Give ExampleGen the path of bin/shardline in Shardline's own environment, or a Container."
            raise InputError(f"{self.shardline}: there is no such program. {fix}")
        return [self.shardline]


def _assignments(settings: Mapping[str, Any], section: str = "") -> Iterator[str]:
    """Nested settings as the KEY=VALUE texts that --set takes."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{section}{key}.")
        elif isinstance(value, str):
            yield f"{section}{key}={value}"
        else:
            yield f"{section}{key}={json.dumps(value, ensure_ascii=False)}"


def _call(command: list[str]) -> tuple[int, dict[str, Any], str]:
    """The exit status, the JSON object if there is one, and the end of standard error, which is also passed on."""
    environment = {name: value for name, value in os.environ.items() if name not in DROPPED_VARIABLES}
    last_lines: deque[str] = deque(maxlen=QUOTED_LINES)
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, env=environment, errors="replace"
        ) as process:
            try:
                for line in process.stderr or ():
                    sys.stderr.write(line)
                    last_lines.append(line)
                process.wait()
            finally:
                process.terminate()  # an interrupted pipeline leaves no stage behind
        output.seek(0)
        answer = _read_json_object(output)
    return process.returncode, answer, "".join(last_lines)


def _read_json_object(file: IO[bytes]) -> dict[str, Any]:
    """Empty if the file holds anything else."""
    try:
        value = json.load(file)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
