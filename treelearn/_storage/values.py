"""An estimator's state as JSON and arrays. A JSON object is a value that has a tag."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treelearn
from treelearn._base import TreeEstimator
from treelearn._data.errors import InputError, show
from treelearn._data.labels import spell, unspell
from treelearn._data.readers.columns import object_array
from treelearn._storage import pandas_values

MAX_NESTING = 64
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_DTYPE = re.compile(r"[<|]([biufSU]\d{1,9}|[mM]8(\[\w{1,8}\])?)")


def list_classes() -> dict[str, Any]:
    public = {name: getattr(treelearn, name) for name in treelearn.__all__}
    return {name: each for name, each in public.items() if hasattr(each, "_fitted_model")}


class Writer:
    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.n_bytes = 0

    def write(self, value: Any, owner: str, depth: int = 0) -> Any:
        """`owner` names the value in a refusal."""
        if depth > MAX_NESTING:
            raise InputError(f"Cannot save {owner}: it is nested over {MAX_NESTING} levels deep.")
        if isinstance(value, TreeEstimator) and hasattr(value, "to_local"):
            # A file must open without Dask.
            value = value.to_local()
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return [self.write(item, owner, depth + 1) for item in value]
        if isinstance(value, TreeEstimator) and kind is list_classes().get(kind.__name__):
            return {"estimator": self._write_estimator(value, depth + 1)}
        if isinstance(value, np.ndarray) and _DTYPE.fullmatch(value.dtype.newbyteorder("<").str):
            return {"array": self._write_array(value)}
        tag, parts = _take_apart(value)
        if tag is None:
            raise InputError(
                f"Cannot save {owner}, which holds {show(value)}. A saved model holds only data "
                "and treelearn's own estimators. Use pickle for this one."
            )
        return {tag: self.write(parts, owner, depth + 1)}

    def _write_estimator(self, estimator: TreeEstimator, depth: int) -> dict[str, Any]:
        name, state = type(estimator).__name__, estimator.__getstate__()
        attributes = state["attributes"]
        # Requests for metadata concern a surrounding pipeline's fit, not the model.
        attributes.pop("_metadata_request", None)
        return {
            "class": name,
            "version": state["version"],
            "attributes": {
                key: self.write(value, f"{key!r} of {name}", depth)
                for key, value in attributes.items()
            },
            "labels": self.write(state["labels"], f"the labels of {name}", depth),
            "model": self.write(state["model"], f"the model of {name}", depth),
        }

    def _write_array(self, array: NDArray[Any]) -> dict[str, Any]:
        stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        self.arrays.append(stored)
        self.n_bytes += stored.nbytes
        start = self.n_bytes - stored.nbytes
        return {"dtype": stored.dtype.str, "shape": list(array.shape), "start": start}


def _take_apart(value: Any) -> tuple[str | None, Any]:
    kind = type(value)
    if kind in _COLLECTIONS.values():
        return kind.__name__, list(value)
    if kind is range:
        return "range", [value.start, value.stop, value.step]
    if isinstance(value, Mapping):
        return "dict", [item for pair in value.items() for item in pair]
    if isinstance(value, np.generic) and _DTYPE.fullmatch(value.dtype.str):
        return "scalar", np.asarray(value)
    if kind is np.random.RandomState and value.get_state(False)["bit_generator"] == "MT19937":
        return "random_state", value.get_state()
    if isinstance(value, np.ndarray):
        return (
            ("objects", [value.shape, list(value.flat)]) if value.dtype == object else (None, None)
        )
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return "vector", np.asarray(value)
    return (
        ("spelled", spell(value)) if spell(value) is not value else pandas_values.take_apart(value)
    )


def _make_random_state(state: Any) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]) == 624:
        raise ValueError("a random state is out of range")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    **_COLLECTIONS,
    **pandas_values.BUILDERS,
    "float": float,
    "range": lambda ends: range(*ends),
    "dict": lambda items: dict(zip(items[::2], items[1::2], strict=True)),
    "scalar": lambda array: array[()],
    "random_state": _make_random_state,
    "objects": lambda parts: object_array(parts[1]).reshape(parts[0]),
    "vector": np.asarray,
    "spelled": unspell,
}


class Reader:
    """Takes each array's bytes in turn, so that no file can make more of them than it holds."""

    def __init__(self, data: memoryview, restore: Callable[[Any, dict[str, Any]], Any]) -> None:
        self.data, self.restore, self.at = data, restore, 0

    def read(self, stored: Any, depth: int = 0) -> Any:
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested over {MAX_NESTING} levels deep")
        if isinstance(stored, list):
            return [self.read(item, depth + 1) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((tag, parts),) = stored.items()
        if tag == "array":
            return self._read_array(**parts)
        if tag == "estimator":
            return self._read_estimator(parts, depth + 1)
        return _BUILDERS[tag](self.read(parts, depth + 1))

    def _read_array(self, dtype: str, shape: list[int], start: int) -> NDArray[Any]:
        is_sound = all(type(side) is int and side >= 0 for side in shape) and len(shape) <= 8
        if not (is_sound and _DTYPE.fullmatch(dtype) and np.dtype(dtype).itemsize):
            raise ValueError(f"an array has the type {show(dtype)} and the shape {show(shape)}")
        stop = self.at + math.prod(shape) * np.dtype(dtype).itemsize
        if start != self.at or stop > len(self.data):
            raise ValueError("an array is not where it should be")
        array, self.at = np.frombuffer(self.data[start:stop], dtype).reshape(shape), stop
        return array.astype(array.dtype.newbyteorder("="))

    def _read_estimator(self, stored: dict[str, Any], depth: int) -> Any:
        if (cls := list_classes().get(stored["class"])) is None:
            raise ValueError(f"this treelearn has no estimator {show(stored['class'])}")
        attributes = {key: self.read(value, depth) for key, value in stored["attributes"].items()}
        parts = {key: self.read(stored[key], depth) for key in ("labels", "model")}
        return self.restore(cls, {"version": stored["version"], "attributes": attributes, **parts})
