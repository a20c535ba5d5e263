"""Read Beam's flags without importing Beam."""

from collections.abc import Sequence
from typing import NamedTuple


class Engine(NamedTuple):
    flags: Sequence[str]
    scratch: str
    data: Sequence[str]


def flag_value(flags: Sequence[str], name: str) -> str:
    """The value of `--name=value` or `--name value`, or nothing. As in Beam, the last one wins."""
    value = ""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        if flag == f"--{name}":
            value = following
        elif flag.startswith(f"--{name}="):
            value = flag.partition("=")[2]
    return value


def runner_in(flags: Sequence[str]) -> str:
    """The runner that Beam's flags name, in lower case. Empty for the in-process engine."""
    class_name = flag_value(flags, "runner").rpartition(".")[2]  # it may be given with its module
    runner = class_name.lower().removesuffix("runner")
    return "" if runner in ("direct", "fnapi") else runner
