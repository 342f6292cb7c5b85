"""Turn the user's class labels into codes from 0, and codes back into labels."""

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
from treelearn._data.readers.columns import CodedColumn, object_array, read_cells
from treelearn._data.readers.containers import read_vector
from treelearn._data.readers.object_reader import recode, used_codes
from treelearn._data.readers.scalars import Quantity, is_missing, parse_cell
from treelearn._data.targets import check_finite, check_none_missing

Classes = NDArray[Any]

# Labels of these types are stored under a tag. Each tag maps to the type, a function that writes
# such a label as plain values, and a function that reads it back.
_STORED_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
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
        """Return the classes of each output, and the codes as a matrix with a column per output."""
        classes, codes = zip(*map(_read_output, outputs), strict=True)
        return cls(list(classes)), as_columns(codes)

    @classmethod
    def learn_indicators(cls, outputs: Sequence[Any]) -> Self:
        """Return the classes 0 and 1 for each column of a multi-label y, even a constant one."""
        learned = [_read_output(output)[0] for output in outputs]
        for column, classes in enumerate(learned):
            if others := [label for label in classes.tolist() if label not in (0, 1)]:
                raise ValueError(
                    "A y of several columns must hold only 0 and 1, for whether a row has each "
                    f"label, but column {column} has {show(others[0])}. For several outputs of "
                    "other classes, use sklearn.multioutput.MultiOutputClassifier."
                )
        return cls([np.arange(2).astype(np.result_type(*learned))] * len(learned))

    @property
    def n_classes(self) -> tuple[int, ...]:
        return tuple(map(len, self.classes))

    def encode(self, outputs: Sequence[Any]) -> NDArray[np.int32]:
        """Return the codes of labels, which are matched by value. Refuse an unknown label."""
        if len(outputs) != len(self.classes):
            raise ValueError(
                f"y has {len(outputs)} outputs, but the model was fitted on {len(self.classes)}."
            )
        columns = []
        for known, output in zip(self.classes, outputs, strict=True):
            classes, codes = _read_output(output)
            code_of = {_sort_key(label): code for code, label in enumerate(known)}
            new_codes = np.array([code_of.get(_sort_key(label), -1) for label in classes], np.int32)
            if new_codes.min() < 0:
                raise ValueError(
                    f"y has the label {show(classes[new_codes.argmin()])}, which is not among "
                    f"the classes of the training data: {show(known.tolist())}."
                )
            columns.append(recode(codes, new_codes))
        return as_columns(columns)

    def decode(self, codes: NDArray[np.integer]) -> NDArray[Any]:
        """Return the labels for codes of shape (n_rows, n_outputs), as 1-D for one output."""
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
        """Return the stored form. Labels with no plain form, such as enums, stay as they are."""
        return {
            "classes": [
                list(map(label_to_state, classes)) if classes.dtype == object else classes
                for classes in self.classes
            ]
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            [
                object_array(list(map(label_from_state, classes)))
                if isinstance(classes, list)
                else classes
                for classes in state["classes"]
            ]
        )


def as_columns(vectors: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return a matrix whose columns are the vectors. A single vector is not copied."""
    return vectors[0].reshape(-1, 1) if len(vectors) == 1 else np.stack(vectors, axis=1)


def as_keys(classes: Classes) -> list[Any]:
    """Return the labels as a user would write them as the keys of a dict."""
    return list(classes) if classes.dtype.kind in "mM" else classes.tolist()


def label_to_state(label: Any) -> Any:
    """Return the stored form of a label: a tagged dict for `_STORED_TYPES`, or else the label."""
    for name, (label_type, write, _) in _STORED_TYPES.items():
        if type(label) is label_type:
            return {"type": name, "value": write(label)}
    return label


def label_from_state(stored: Any) -> Any:
    """Return the label that a stored form stands for."""
    return _STORED_TYPES[stored["type"]][2](stored["value"]) if isinstance(stored, dict) else stored


def _sort_key(label: Any) -> tuple[Any, ...]:
    """Return a key that identifies a label by its value, and sorts numbers before text."""
    try:
        parsed = parse_cell(label)
    except InputError as error:
        raise InputError(f"Unknown label type in y. {error}") from None
    if isinstance(parsed, Quantity):
        return 0, parsed.value, parsed.residual
    return 1, parsed


def _read_output(vector: Any) -> tuple[Classes, NDArray[np.int32]]:
    """Return the sorted classes of one output, and the code of each row."""
    if not isinstance(vector, np.ndarray):
        column = read_vector(vector)
        if isinstance(column, CodedColumn):
            return _read_coded(column)
        check_none_missing(np.isnan(column.values), "y")
        if column.kind in ("instant", "time"):
            # NumPy has no dtype for datetimes with a time zone, or for times of day.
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
    """Return the classes and the codes of an array of numbers, booleans or times."""
    if array.dtype.kind in "fmM":
        check_finite(array, "y")
    if array.dtype.kind in "biuf" and array.min() >= 0 and int(array.max()) < MAX_CLASSES:
        # Labels are usually small whole numbers, which need no sort. This reads a million labels of
        # ten classes 12 times as fast as the general route below.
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


def _read_coded(column: CodedColumn) -> tuple[Classes, NDArray[np.int32]]:
    """Return the classes and the codes of a coded column, merging labels of equal value."""
    positions = used_codes(column.codes, len(column.dictionary)).tolist()
    keys = {
        position: _sort_key(column.dictionary[position])
        for position in positions
        if not is_missing(column.dictionary[position])
    }
    position_of = {key: position for position, key in reversed(keys.items())}
    code_of = {key: code for code, key in enumerate(sorted(position_of))}
    new_codes = np.full(len(column.dictionary), -1, dtype=np.int32)
    new_codes[list(keys)] = [code_of[key] for key in keys.values()]
    codes = recode(column.codes, new_codes)
    check_none_missing(codes < 0, "y")
    classes = _as_class_array([column.dictionary[position_of[key]] for key in code_of])
    if not column.is_declared:
        _check_discrete(classes)
    check_limit(len(classes), MAX_CLASSES, "y", "classes")
    return classes, codes


def _as_class_array(labels: list[Any]) -> Classes:
    """Return the labels as an array: numeric if possible, as scikit-learn's metrics require."""
    if all(isinstance(label, np.datetime64 | np.timedelta64) for label in labels):
        return np.array(labels)
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if all(type(label) in (bool, int, float) for label in plain):
        classes = np.array(labels)
        if classes.tolist() == plain:
            return classes
    return object_array(plain)


def _check_discrete(classes: Classes) -> None:
    """Refuse infinite or fractional labels, which suggest a regression target."""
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
