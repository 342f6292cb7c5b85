"""Peak memory above the input, each library in a process of its own. Needs Linux."""

import re
import subprocess
import sys
from pathlib import Path

import tasks
from boosters import BOOSTERS


def peak_megabytes(library: str, n_threads: int) -> float:
    return float(subprocess.check_output([sys.executable, __file__, library, str(n_threads)]))


def _read_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) * 1024 / 1e6


if __name__ == "__main__":
    task, model = tasks.dense(1_000_000), BOOSTERS[sys.argv[1]](True, int(sys.argv[2]))
    # Resets the peak, which making the data has raised.
    Path("/proc/self/clear_refs").write_text("5")
    before = _read_megabytes("VmRSS")
    model.fit(task.X, task.y)
    print(_read_megabytes("VmHWM") - before)
