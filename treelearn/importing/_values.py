"""Read the numbers of a file that cannot be trusted, and restate float32 tests in float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._model.validation import require

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# An infinite float32 rounds as if it were this number.
_FLOAT32_END = 2.0**128


class UnsupportedModelError(ValueError):
    """The model is sound, but it cannot be imported so that it predicts the same."""


def as_floats(values: Any) -> Floats:
    """Return a flat list of numbers as an array."""
    return _as_vector(values, "biuf").astype(np.float64)


def as_integers(values: Any) -> Integers:
    """Return a flat list of integers as an array."""
    return _as_vector(values, "biu").astype(np.int64)


def _as_vector(values: Any, kinds: str) -> NDArray[Any]:
    if isinstance(values, list):
        # NumPy would pad every text in the list to the length of the longest.
        require(set(map(type, values)) <= {bool, int, float}, "a list of numbers")
    array = np.asarray(values)
    require(array.ndim == 1 and (array.dtype.kind in kinds or not len(array)), "a list of numbers")
    return array


def to_float32(values: Any) -> NDArray[np.float32]:
    """Round numbers to float32, in which those that are too large are infinite."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(values).astype(np.float32)


def last_at_most(thresholds: Any) -> Floats:
    """Return, for each threshold, the largest float64 that is at most it once rounded to float32.

    The test ``x <= result`` then decides as ``float32(x) <= threshold`` does, for every x.
    """
    low = to_float32(thresholds)
    low = np.where(low > thresholds, _step(low, -np.inf), low)
    ends = np.array([low, _step(low, np.inf)], np.float64).clip(-_FLOAT32_END, _FLOAT32_END)
    middle = ends.mean(axis=0)
    last = np.where(to_float32(middle) <= low, middle, np.nextafter(middle, -np.inf))
    return np.where(low == np.inf, np.inf, last)


def last_below(thresholds: NDArray[np.float32]) -> Floats:
    """Return the same as `last_at_most`, for the test ``float32(x) < threshold``."""
    return last_at_most(_step(thresholds, -np.inf))


def _step(values: NDArray[np.float32], direction: float) -> NDArray[np.float32]:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nextafter(values, np.float32(direction))
