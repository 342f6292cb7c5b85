"""Time deep forests against the DF21 library, and the multi-grained scanner on images.

DF21 needs older libraries than ours, so it runs in an environment of its own, whose Python is named
by DF21_PYTHON. FASHION_MNIST names a folder with that set's four .gz files.
"""

import gzip
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tasks
from report import Row
from sklearn.pipeline import make_pipeline
from tasks import Task

from treelearn import DeepForestClassifier, MultiGrainedScanner, RandomForestClassifier

_N_TRAINING_ROWS = {"letter": 16_000, "adult": 32_561}
_N_TRAINING_IMAGES = 10_000
_DF21 = """
import pickle, sys, time
import numpy as np
from deepforest import CascadeForestClassifier
X, y, X_test, y_test = map(np.array, pickle.load(sys.stdin.buffer))
model, start = CascadeForestClassifier(n_jobs=1, random_state=0, verbose=0), time.perf_counter()
model.fit(X, y)
print(time.perf_counter() - start, np.mean(model.predict(X_test) != y_test))
"""


def deep_forest() -> Iterator[Row]:
    """Time one fit in each library, since a fit of DF21 takes minutes."""
    if not (python := os.environ.get("DF21_PYTHON")):
        print("Skipped deep forests: DF21_PYTHON is not set.", file=sys.stderr)
        return
    for name, n_rows in _N_TRAINING_ROWS.items():
        for task in tasks.named(name, n_first=n_rows):
            ours = _fit_once(DeepForestClassifier(n_jobs=1, random_state=0), task)
            yield _compare(f"Deep forest fit, {name}", ours, "DF21", _run_df21(python, task), 5)


def scanner() -> Iterator[Row]:
    if not (folder := os.environ.get("FASHION_MNIST")):
        print("Skipped the scanner: FASHION_MNIST is not set.", file=sys.stderr)
        return
    X, y = (each[:_N_TRAINING_IMAGES] for each in _read_images(Path(folder), "train"))
    task = Task("Fashion-MNIST", True, X, y, *_read_images(Path(folder), "t10k"))
    shared = {"n_jobs": 1, "random_state": 0}
    model = make_pipeline(
        MultiGrainedScanner([4, 7], input_shape=(28, 28), pool_size=4, **shared),
        DeepForestClassifier(**shared),
    )
    forest = _fit_once(RandomForestClassifier(**shared), task)
    yield _compare("Scanner and cascade, Fashion", _fit_once(model, task), "our forest", forest)


def _compare(
    job: str,
    ours: tuple[float, ...],
    peer: str,
    theirs: tuple[float, ...],
    target: float | None = None,
) -> Row:
    seconds, errors = ({"treelearn": a, peer: b} for a, b in zip(ours, theirs, strict=True))
    return Row(job, 1, seconds, target, errors)


def _fit_once(model, task: Task) -> tuple[float, float]:
    """Return the seconds that a fit takes, and the held-out error."""
    start = time.perf_counter()
    model.fit(task.X, task.y)
    return time.perf_counter() - start, task.error(model)


def _run_df21(python: str, task: Task) -> tuple[float, ...]:
    """Return the seconds that a fit of DF21 takes, and the held-out error.

    DF21 takes neither categories nor missing values, so it gets codes, and -1 for a missing value.
    """
    task = task.as_codes()
    arrays = [np.nan_to_num(a, nan=-1).tolist() for a in (task.X, task.y, task.X_test, task.y_test)]
    printed = subprocess.check_output([python, "-c", _DF21], input=pickle.dumps(arrays))
    return tuple(map(float, printed.split()))


def _read_images(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header_size: int) -> np.ndarray:
        stored = (folder / f"{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(stored), np.uint8, offset=header_size)

    return read("images-idx3", 16).reshape(-1, 28 * 28), read("labels-idx1", 8)
