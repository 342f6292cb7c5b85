"""Turn an estimator's state into JSON and a list of arrays, and back.

None, bools, integers, finite floats, strings and lists are written as JSON writes them. Any other
value becomes a JSON object ``{tag: contents}``, whose tag names its type. An array's contents are
its dtype, its shape and the position of its bytes. ``doc/format.rst`` lists the tags.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treelearn
from treelearn._base import TreeEstimator
from treelearn._data.errors import InputError, show
from treelearn._data.labels import label_from_state, label_to_state
from treelearn._data.readers.columns import object_array
from treelearn._model.pipelines.frozen import FrozenPipeline
from treelearn._storage import pandas_values, splitters

MAX_NESTING = 64
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
# Arrays may hold bools, numbers, bytes, text, dates or durations, in little-endian order.
_DTYPE = re.compile(r"[<|]([biufSU]\d{1,9}|[mM]8(\[\w{1,8}\])?)")


def list_classes() -> dict[str, Any]:
    """Return the estimator classes that a file may hold, by name."""
    public = {name: getattr(treelearn, name) for name in treelearn.__all__}
    return {name: each for name, each in public.items() if hasattr(each, "_fitted_model")}


class Writer:
    """An encoder of values as JSON, which collects their arrays for the caller to write."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.n_bytes = 0

    def write(self, value: Any, owner: str, depth: int = 0) -> Any:
        """Return the JSON form of a value. An error message calls the value `owner`."""
        if depth > MAX_NESTING:
            raise InputError(f"Cannot save {owner}: it is nested over {MAX_NESTING} levels deep.")
        if isinstance(value, TreeEstimator) and hasattr(value, "to_local"):
            # A Dask estimator is saved as its local class, so that the file opens without Dask.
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
        tag, contents = _encode(value)
        if tag is None:
            raise InputError(
                f"Cannot save {owner}, which holds {show(value)}. A saved model holds only data "
                "and treelearn's own estimators. Use pickle for this one."
            )
        return {tag: self.write(contents, owner, depth + 1)}

    def _write_estimator(self, estimator: TreeEstimator, depth: int) -> dict[str, Any]:
        name, state = type(estimator).__name__, estimator.__getstate__()
        attributes = state["attributes"]
        # Metadata requests and scikit-learn's callbacks configure a fit, and not the model.
        attributes.pop("_metadata_request", None)
        for key in [key for key in attributes if key.startswith("_") and "callback" in key]:
            del attributes[key]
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


def _encode(value: Any) -> tuple[str | None, Any]:
    """Return a value's tag and contents, or two Nones if the format has no tag for it."""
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
    if kind is FrozenPipeline:
        return "pipeline", value.__getstate__()
    if splitters.is_known(value):
        return "splitter", splitters.encode(value)
    if isinstance(value, np.ndarray):
        return (
            ("objects", [value.shape, list(value.flat)]) if value.dtype == object else (None, None)
        )
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return "vector", np.asarray(value)
    return (
        ("spelled", label_to_state(value))
        if label_to_state(value) is not value
        else pandas_values.encode(value)
    )


def _decode_random_state(state: Any) -> np.random.RandomState:
    """Rebuild a Mersenne Twister, after checking that its position lies within its 624 words."""
    if not 0 <= state[2] <= len(state[1]) == 624:
        raise ValueError("a random state is out of range")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _decode_pipeline(state: Any) -> FrozenPipeline:
    """Rebuild a pipeline, which checks its steps as it traces them."""
    pipeline = object.__new__(FrozenPipeline)
    pipeline.__setstate__(state)
    return pipeline


#: For each tag but "array" and "estimator", the function that rebuilds a value from its contents.
_DECODERS: dict[str, Callable[[Any], Any]] = {
    **_COLLECTIONS,
    **pandas_values.DECODERS,
    "float": float,
    "range": lambda ends: range(*ends),
    "dict": lambda items: dict(zip(items[::2], items[1::2], strict=True)),
    "scalar": lambda array: array[()],
    "random_state": _decode_random_state,
    "objects": lambda contents: object_array(contents[1]).reshape(contents[0]),
    "splitter": splitters.decode,
    "pipeline": _decode_pipeline,
    "vector": np.asarray,
    "spelled": label_from_state,
}


class Reader:
    """The decoder of what `Writer` wrote. `restore` builds an estimator from its class and state.

    Each array must start where the one before it ended. A file therefore cannot name the same bytes
    many times, and so fill more memory than its own size.
    """

    def __init__(self, data: memoryview, restore: Callable[[Any, dict[str, Any]], Any]) -> None:
        self.data, self.restore, self.offset = data, restore, 0

    def read(self, stored: Any, depth: int = 0) -> Any:
        """Return the value that some parsed JSON stands for."""
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested over {MAX_NESTING} levels deep")
        if isinstance(stored, list):
            return [self.read(item, depth + 1) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((tag, contents),) = stored.items()
        if tag == "array":
            return self._read_array(**contents)
        if tag == "estimator":
            return self._read_estimator(contents, depth + 1)
        return _DECODERS[tag](self.read(contents, depth + 1))

    def _read_array(self, dtype: str, shape: list[int], start: int) -> NDArray[Any]:
        is_valid = all(type(length) is int and length >= 0 for length in shape) and len(shape) <= 8
        if not (is_valid and _DTYPE.fullmatch(dtype) and np.dtype(dtype).itemsize):
            raise ValueError(f"an array has the type {show(dtype)} and the shape {show(shape)}")
        stop = self.offset + math.prod(shape) * np.dtype(dtype).itemsize
        if start != self.offset or stop > len(self.data):
            raise ValueError("an array is not where it should be")
        array, self.offset = np.frombuffer(self.data[start:stop], dtype).reshape(shape), stop
        return array.astype(array.dtype.newbyteorder("="))

    def _read_estimator(self, stored: dict[str, Any], depth: int) -> Any:
        if (cls := list_classes().get(stored["class"])) is None:
            raise ValueError(f"this treelearn has no estimator {show(stored['class'])}")
        attributes = {key: self.read(value, depth) for key, value in stored["attributes"].items()}
        contents = {key: self.read(stored[key], depth) for key in ("labels", "model")}
        return self.restore(
            cls, {"version": stored["version"], "attributes": attributes, **contents}
        )
