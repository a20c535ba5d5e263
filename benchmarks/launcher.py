"""Run a command, and write its time, peak memory and status to a file.

    launcher.py REPORT COMMAND...

Linux starts a process's peak memory at its parent's, so a measured command needs a parent as small as this.
"""

import json
import resource
import subprocess
import sys
import time


def main(report: str, command: list[str]) -> None:
    started = time.perf_counter()
    status = subprocess.call(command)
    seconds = time.perf_counter() - started
    peak_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    with open(report, "w") as file:
        json.dump({"status": status, "seconds": seconds, "peak_mb": peak_kb / 1024}, file)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
