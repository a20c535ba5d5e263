"""How much of the machine this process may use. Containers get less than the host has."""

import math
import os
from functools import cache
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
LARGE_BLOCK = 30 * 2**20  # bytes. glibc learns nothing from one of 32 MiB or more


def _limits_in(*files: Path) -> list[int]:
    """The integers in a cgroup's files. Empty if a file is absent or sets no limit, which it writes as "max" or -1."""
    try:
        numbers = [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []


def usable_cores(cgroup: Path = CGROUP) -> int:
    cores = _schedulable_cores()
    limit_v2 = _limits_in(cgroup / "cpu.max")
    limit = limit_v2 or _limits_in(cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us")
    if not limit:
        return cores
    quota, period = limit
    return min(cores, math.ceil(quota / period))


def _schedulable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_memory(cgroup: Path = CGROUP) -> int:
    """In bytes."""
    import psutil

    limit_v2 = _limits_in(cgroup / "memory.max")
    limit_v1 = _limits_in(cgroup / "memory/memory.limit_in_bytes")
    return int(min([psutil.virtual_memory().total, *limit_v2, *limit_v1]))


@cache
def keep_freed_memory() -> None:
    """So that each image reuses the last one's pages, which takes a fraction of the time of getting new ones.

    glibc gives free memory back once there is twice as much as the largest block that was ever freed.
    """
    bytes(LARGE_BLOCK)  # never written to, so it takes no memory


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 in hardware. Emulated, it is slower than float32."""
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    if limit.startswith(("SSE", "AVX")) and not any(word in limit for word in ("BF16", "FP16", "AMX", "AVX10")):
        return False  # oneDNN has been told not to use those instructions
    try:
        flags = set(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        return False
    return bool(flags & {"avx512_bf16", "amx_bf16"})
