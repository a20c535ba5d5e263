"""Starting `shardline` in its image."""

import csv
import io
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from shardline_tfx.errors import InputError
from shardline_tfx.locations import is_local


@dataclass(frozen=True)
class Container:
    """A Shardline image on this machine. `options` are further arguments of `docker run` or `podman run`."""

    image: str
    _: KW_ONLY
    engine: str = "docker"
    options: Sequence[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.options, str):
            raise InputError(f"options={self.options!r}: this is one text. Give a list with an item for each argument.")


def command_in(container: Container, data: str, root: str) -> list[str]:
    """The start of a command line on which `data` and `root` mean what they do outside the container."""
    command = [container.engine, "run", "--rm", "--pull=never", f"--user={_user(container.engine)}"]
    if is_local(data):
        if not os.path.exists(data):
            raise InputError(f"{data}: there is no such folder or file. Give a folder or .zip of labelled images.")
        folder = data if os.path.isdir(data) else os.path.dirname(data)  # an annotation file needs its images
        if folder != root:
            command.append(_mount(folder, "readonly"))
    if is_local(root):
        os.makedirs(root, exist_ok=True)
        command.append(_mount(root))
        command.append(f"--env=XDG_CACHE_HOME={root}/cache/container")  # downloaded weights outlive the container
    return [*command, *container.options, container.image, "shardline"]


def _user(engine: str) -> str:
    """The user whose files inside the container belong to this user outside it."""
    if not shutil.which(engine):
        raise InputError(f"{engine}: there is no such program. Install it, or name another as the Container's engine.")
    info = subprocess.run([engine, "info", "--format={{json .}}"], capture_output=True, text=True)
    rootless = re.search(r'name=rootless|"rootless":\s*true', info.stdout)  # as Docker and Podman say it
    return "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"


def _mount(folder: str, *flags: str) -> str:
    fields = io.StringIO()  # engines read them as CSV, so a path may hold a comma
    row = ["type=bind", f"source={os.path.realpath(folder)}", f"target={folder}", *flags]
    csv.writer(fields, lineterminator="").writerow(row)
    return f"--mount={fields.getvalue()}"
