"""Measure the peak memory that a fit needs beyond its input.

Each fit runs in a process of its own. The measurement needs Linux and glibc.
"""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import tasks
from boosters import BOOSTERS

from treelearn import C45Classifier, C50Classifier

TREES = {"C4.5": C45Classifier(), "C5.0": C50Classifier()}


def peak_megabytes(name: str, n_threads: int = 1) -> float:
    """Return the peak memory of one of `BOOSTERS` on dense-1M, or of one of `TREES` on adult."""
    return float(subprocess.check_output([sys.executable, __file__, name, str(n_threads)]))


def _read_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) * 1024 / 1e6


if __name__ == "__main__":
    if sys.argv[1] in TREES:
        task, model = tasks.named("adult")[0], TREES[sys.argv[1]]
        # A first fit loads pages of code, which would distort the figure for so small a table.
        model.fit(task.X[:500], task.y[:500])
    else:
        task, model = tasks.dense(1_000_000), BOOSTERS[sys.argv[1]](True, int(sys.argv[2]))
    # Without this, the fit could reuse freed memory and the peak would not show it.
    ctypes.CDLL(None).malloc_trim(0)
    # This resets the recorded peak, which making the data has raised.
    Path("/proc/self/clear_refs").write_text("5")
    before = _read_megabytes("VmRSS")
    model.fit(task.X, task.y)
    print(_read_megabytes("VmHWM") - before)
