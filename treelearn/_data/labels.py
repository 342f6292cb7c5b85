"""Class labels: from the caller's values to codes, and back."""

import datetime as dt
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.limits import MAX_CLASSES, check_limit
from treelearn._data.readers.columns import Coded, object_array, read_cells
from treelearn._data.readers.containers import read_vector
from treelearn._data.readers.object_reader import recode, used_codes
from treelearn._data.readers.scalars import Quantity, is_missing, meaning_of
from treelearn._data.targets import check_finite, check_none_missing

Classes = NDArray[Any]

# How the stored state spells labels that are not plain values: type, writer and reader.
_SPELLINGS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "date": (dt.date, str, dt.date.fromisoformat),
    "datetime": (dt.datetime, str, dt.datetime.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "time": (dt.time, str, dt.time.fromisoformat),
    "timedelta": (
        dt.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
    "uuid": (UUID, str, UUID),
}


@dataclass(frozen=True, eq=False)
class Labels:
    """The sorted classes of each output."""

    classes: list[Classes]

    @classmethod
    def learn(cls, outputs: Sequence[Any]) -> tuple[Self, NDArray[np.int32]]:
        """The labels of some vectors, and their codes with one column for each."""
        classes, codes = zip(*map(_read_output, outputs), strict=True)
        return cls(list(classes)), as_columns(codes)

    @property
    def n_classes(self) -> tuple[int, ...]:
        return tuple(map(len, self.classes))

    def encode(self, outputs: Sequence[Any]) -> NDArray[np.int32]:
        if len(outputs) != len(self.classes):
            raise ValueError(
                f"y has {len(outputs)} outputs, but the model was fitted on {len(self.classes)}."
            )
        columns = []
        for known, output in zip(self.classes, outputs, strict=True):
            classes, codes = _read_output(output)
            code_of = {_key(label): code for code, label in enumerate(known)}
            new_codes = np.array([code_of.get(_key(label), -1) for label in classes], np.int32)
            if new_codes.min() < 0:
                raise ValueError(
                    f"y has the label {show(classes[new_codes.argmin()])}, which is not among "
                    f"the classes of the training data: {show(known.tolist())}."
                )
            columns.append(recode(codes, new_codes))
        return as_columns(columns)

    def decode(self, codes: NDArray[np.integer]) -> NDArray[Any]:
        """Labels for codes of shape (n_rows, n_outputs). One output gives a 1-D array."""
        if len(self.classes) == 1:
            return self.classes[0].take(codes[:, 0])
        kinds = {classes.dtype.kind for classes in self.classes}
        is_uniform = len(kinds) == 1 or kinds <= set("iuf")
        dtype = np.result_type(*self.classes) if is_uniform else np.dtype(object)
        labels = np.empty(codes.shape, dtype=dtype)
        for output, classes in enumerate(self.classes):
            labels[:, output] = classes.take(codes[:, output])
        return labels

    def to_state(self) -> dict[str, Any]:
        """Labels of the caller's own classes, such as enums, have no plain form and stay as is."""
        return {
            "classes": [
                list(map(spell, classes)) if classes.dtype == object else classes
                for classes in self.classes
            ]
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            [
                object_array(list(map(unspell, classes))) if isinstance(classes, list) else classes
                for classes in state["classes"]
            ]
        )


def as_columns(vectors: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return vectors[0].reshape(-1, 1) if len(vectors) == 1 else np.stack(vectors, axis=1)


def as_keys(classes: Classes) -> list[Any]:
    """The labels as a caller would write them in a dict."""
    return list(classes) if classes.dtype.kind in "mM" else classes.tolist()


def spell(label: Any) -> Any:
    for name, (label_type, write, _) in _SPELLINGS.items():
        if type(label) is label_type:
            return {"type": name, "value": write(label)}
    return label


def unspell(stored: Any) -> Any:
    return _SPELLINGS[stored["type"]][2](stored["value"]) if isinstance(stored, dict) else stored


def _key(label: Any) -> tuple[Any, ...]:
    """Identifies a label by value, and sorts numbers before text."""
    try:
        meaning = meaning_of(label)
    except InputError as error:
        raise InputError(f"Unknown label type in y. {error}") from None
    if isinstance(meaning, Quantity):
        return 0, meaning.value, meaning.residual
    return 1, meaning


def _read_output(vector: Any) -> tuple[Classes, NDArray[np.int32]]:
    if not isinstance(vector, np.ndarray):
        column = read_vector(vector)
        if isinstance(column, Coded):
            return _read_coded(column)
        check_none_missing(np.isnan(column.values), "y")
        if column.kind in ("instant", "time"):
            # NumPy has no dtype for these.
            cells = vector.to_pylist() if hasattr(vector, "to_pylist") else list(vector)
            vector = object_array(cells)
    elif isinstance(vector, np.ma.MaskedArray):
        check_none_missing(np.ma.getmaskarray(vector), "y")
    array = np.asarray(vector)
    if array.dtype.kind in "biufmM":
        return _read_sortable(array)
    classes, codes = _read_coded(read_cells(array.astype(object, copy=False)))
    return classes.astype(array.dtype) if array.dtype.kind in "SU" else classes, codes


def _read_sortable(array: NDArray[Any]) -> tuple[Classes, NDArray[np.int32]]:
    if array.dtype.kind in "fmM":
        check_finite(array, "y")
    if array.dtype.kind in "biuf" and array.min() >= 0 and int(array.max()) < MAX_CLASSES:
        # The usual labels are small whole numbers, which need no sort.
        integers = array.astype(np.int32)
        if array.dtype.kind != "f" or (integers == array).all():
            used = used_codes(integers, int(integers.max()) + 1)
            new_codes = np.empty(used[-1] + 1, dtype=np.int32)
            new_codes[used] = np.arange(len(used))
            return used.astype(array.dtype), recode(integers, new_codes)
    classes = np.unique(array)
    _check_discrete(classes)
    check_limit(len(classes), MAX_CLASSES, "y", "classes")
    return classes, np.searchsorted(classes, array).astype(np.int32)


def _read_coded(column: Coded) -> tuple[Classes, NDArray[np.int32]]:
    slots = used_codes(column.codes, len(column.dictionary)).tolist()
    keys = {
        slot: _key(column.dictionary[slot])
        for slot in slots
        if not is_missing(column.dictionary[slot])
    }
    slot_of = {key: slot for slot, key in reversed(keys.items())}
    code_of = {key: code for code, key in enumerate(sorted(slot_of))}
    new_codes = np.full(len(column.dictionary), -1, dtype=np.int32)
    new_codes[list(keys)] = [code_of[key] for key in keys.values()]
    codes = recode(column.codes, new_codes)
    check_none_missing(codes < 0, "y")
    classes = _narrow([column.dictionary[slot_of[key]] for key in code_of])
    if not column.is_declared:
        _check_discrete(classes)
    check_limit(len(classes), MAX_CLASSES, "y", "classes")
    return classes, codes


def _narrow(labels: list[Any]) -> Classes:
    """Numbers get a numeric dtype, which scikit-learn's metrics need. Others stay objects."""
    if all(isinstance(label, np.datetime64 | np.timedelta64) for label in labels):
        return np.array(labels)
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if all(type(label) in (bool, int, float) for label in plain):
        classes = np.array(labels)
        if classes.tolist() == plain:
            return classes
    return object_array(plain)


def _check_discrete(classes: Classes) -> None:
    if classes.dtype.kind == "f":
        if np.isinf(classes).any():
            raise ValueError("Input y contains infinity.")
        fractional = classes[classes != np.floor(classes)].tolist()
    elif classes.dtype == object:
        fractional = [c for c in classes if isinstance(c, numbers.Real) and c % 1 != 0]
    else:
        return
    if fractional:
        raise ValueError(
            f"Unknown label type: continuous. y has values such as {show(fractional[0])}, but a "
            "classifier needs classes. Use a regressor, or give y a text or categorical type."
        )
