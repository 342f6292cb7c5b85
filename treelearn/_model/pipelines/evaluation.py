"""Compute the terms of a pipeline in Python, for a whole table or for one row.

The steps and the wrappers are computed term by term. treelearn's estimators are not: a ``call``
term gives an estimator its encoded columns, and calls one of its methods.
"""

import math
import operator
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import TypedColumn, read_free_text
from treelearn._data.errors import InputError, show
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.readers.sources import open_source
from treelearn._data.table import DenseTable
from treelearn._model.fitted import Fitted
from treelearn._model.model import Model
from treelearn._model.pipelines.columns import Floats, InputSchema
from treelearn._model.pipelines.model import PipelineModel
from treelearn._model.pipelines.wrappers import Output
from treelearn._model.terms import InputTerm, Term, sort_topologically
from treelearn._model.validation import require

#: A ``checked`` term that fails gives this reason, in Python, in SQL and in ONNX.
UNKNOWN_CATEGORY = "a category that its encoder did not see, while handle_unknown is 'error'"
_METHODS = ("predict", "predict_proba", "decision_function", "score_samples")
_MAX_EXPONENT = math.log(np.finfo(np.float64).max)
# The value of this term is the `Inputs` that are being computed.
_INPUTS = Term("inputs")


class Inputs(Protocol):
    """The readings of a table or of a row."""

    def column(self, index: int, /) -> Any: ...
    def text(self, index: int, /) -> Any: ...


def _choose(_: None, *args: Any) -> Any:
    for at in range(0, len(args) - 1, 2):
        if args[at]:
            return args[at + 1]
    return args[-1]


def _choose_in_arrays(_: None, *args: Any) -> Any:
    choices = zip(args[-3::-2], args[-2::-2], strict=True)
    return reduce(lambda rest, choice: np.where(choice[0], choice[1], rest), choices, args[-1])


def _check(label: str, value: Any, is_refused: Any) -> Any:
    if is_refused is not False and np.any(is_refused):
        raise InputError(f"Column {label} has {UNKNOWN_CATEGORY}.")
    return value


def _join_digits(as_integer: Callable[[Any], Any], radixes: list[int], *digits: Any) -> Any:
    pairs = zip(radixes, map(as_integer, digits), strict=True)
    return reduce(lambda key, pair: key * pair[0] + pair[1], pairs, 0)


def _find(results: tuple[dict[int, int], int], key: int) -> int:
    return results[0].get(key, results[1])


def _as_integers(values: Any) -> NDArray[np.int64]:
    return np.asarray(values).astype(np.int64)


#: Each function takes a term's data and then the values of its arguments.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "input": lambda index, inputs: inputs.column(index),
    "call": lambda function, *args: function(*args),
    "column": lambda _, value: value,
    "integer": lambda _, value: value,
    "checked": _check,
    "missing": lambda _, value: value != value,
    "at_most": lambda threshold, value: value <= threshold,
    "greater": lambda _, left, right: left > right,
    "at_least": lambda _, left, right: left >= right,
    "equal": lambda _, left, right: left == right,
    "any": lambda _, *args: reduce(operator.or_, args),
    "add": lambda _, *args: reduce(operator.add, args),
    "multiply": lambda _, left, right: left * right,
    "subtract": lambda _, left, right: left - right,
    "divide": lambda _, left, right: left / right,
}
ROW_OPERATIONS = _OPERATIONS | {
    "item": lambda at, values: values.item(at) if isinstance(values, np.ndarray) else values,
    "category": lambda _, code: code - 1 if code else math.nan,
    "code": lambda _, value: value + 1 if value == value else 0,
    "case": _choose,
    "greatest": lambda _, *args: max(args),
    "exp": lambda _, value: math.inf if value > _MAX_EXPONENT else math.exp(value),
    "log": lambda _, value: math.log(value),
    "pick": lambda values, position: values.item(int(position)),
    "rank": bisect_right,
    "key": partial(_join_digits, int),
    "find": _find,
}
_TABLE_OPERATIONS = _OPERATIONS | {
    "item": lambda at, values: values.reshape(len(values), -1)[:, at],
    "category": lambda _, code: np.where(code == 0, np.nan, code - 1),
    "code": lambda _, value: np.nan_to_num(value + 1),
    "case": _choose_in_arrays,
    "greatest": lambda _, *args: reduce(np.maximum, args),
    "exp": lambda _, value: np.exp(value),
    "log": lambda _, value: np.log(value),
    "pick": lambda values, position: values[_as_integers(position)],
    "rank": partial(np.searchsorted, side="right"),
    "key": partial(_join_digits, _as_integers),
    "find": lambda results, keys: np.array([_find(results, x) for x in np.ravel(keys).tolist()]),
}


class _Program:
    """The operations that compute some terms, in order. Any number of threads may run it."""

    def __init__(self, outputs: Sequence[Term], operations: Mapping[str, Any]) -> None:
        terms = [term for term in sort_topologically(outputs) if term is not _INPUTS]
        constants = [term for term in terms if term.op == "number"]
        others = [term for term in terms if term.op != "number"]
        slot = {term: at for at, term in enumerate([_INPUTS, *constants, *others])}
        self._constants = [term.data for term in constants]
        self._outputs = [slot[term] for term in outputs]
        self._instructions = []
        for term in others:
            data = term.data
            if term.op == "find":
                data = dict(zip(data[0].tolist(), data[1].tolist(), strict=True)), data[2]
            slots = [slot[arg] for arg in term.args or [_INPUTS]]
            # A getter of one position would not return a sequence.
            key = slots if len(slots) > 1 else [slice(slots[0], slots[0] + 1)]
            self._instructions.append((operations[term.op], data, operator.itemgetter(*key)))

    def run(self, inputs: Inputs) -> list[Any]:
        values = [inputs, *self._constants]
        for function, data, get_arguments in self._instructions:
            values.append(function(data, *get_arguments(values)))
        return [values[at] for at in self._outputs]


@dataclass(frozen=True, slots=True)
class EstimatorCall:
    """The estimator that a ``call`` term runs, and which of its columns are the arguments."""

    fitted: Fitted
    #: These are the positions of the columns. The model reads no other.
    used: list[int]
    #: This maps the position of each column of free text to its reading.
    texts: dict[int, int]


class Evaluator(ABC):
    """The methods of a pipeline, as programs.

    If the pipeline `keeps_outputs`, a method's only result is that of its estimator. Otherwise
    there is a result for each output or class, and ``predict`` gives the position of a class.
    """

    def __init__(self, pipeline: PipelineModel, operations: Mapping[str, Any]) -> None:
        self.keeps_outputs, self._calls = pipeline.predictor.keeps_outputs, dict[str, Term]()
        self.readings, outputs = pipeline.trace(self._estimate)
        results = {method: [call] for method, call in self._calls.items()}
        if not self.keeps_outputs:
            n_classes = pipeline.labels.n_classes if pipeline.labels else (0,)
            require(n_classes == (len(outputs[0].probabilities),), "the classes of a pipeline")
            results = {
                "predict": [output.prediction for output in outputs],
                "predict_proba": list(outputs[0].probabilities),
                "decision_function": list(outputs[0].decisions),
            }
        self.programs = {name: _Program(each, operations) for name, each in results.items() if each}

    @abstractmethod
    def bind(self, call: EstimatorCall) -> Callable[..., Any]:
        """Return a function of a method's name, the `Inputs` and the values of the used columns."""

    def _estimate(self, fitted: Fitted, own: Sequence[InputTerm]) -> list[Output]:
        texts = {at: own[at].data for at in fitted.schema.text_columns}
        call = EstimatorCall(fitted, _list_used_columns(fitted), texts)
        function, args = self.bind(call), (_INPUTS, *(own[at] for at in call.used))
        methods = [name for name in _METHODS if hasattr(fitted.estimator, name)]
        calls = self._calls = {
            name: Term("call", args, partial(function, name)) for name in methods
        }
        if self.keeps_outputs:
            return []

        def list_items(method: str, count: int) -> list[Term]:
            return [Term("item", (calls[method],), at) for at in range(count * (method in calls))]

        if fitted.labels is None:
            return list(map(Output, list_items("predict", _count_targets(fitted))))
        (n_classes,) = fitted.labels.n_classes
        decisions = list_items("decision_function", 1 if n_classes == 2 else n_classes)
        # Every wrapper of a classifier chooses the class itself.
        return [Output(calls["predict"], list_items("predict_proba", n_classes), decisions)]


def _list_used_columns(fitted: Fitted) -> list[int]:
    model, n_columns = fitted.model, fitted.schema.n_columns
    if not isinstance(model, Model):
        return list(range(n_columns))
    used = set(np.unique(model.forest.column[~model.forest.is_leaf]).tolist())
    used.update(*(each.sources for each in model.derived))
    used.update([model.offset.column] if model.offset else [])
    return sorted(at for at in used if at < n_columns)


def _count_targets(fitted: Fitted) -> int:
    """Return the number of columns that a regressor predicts, by predicting one missing row."""
    n_columns = fitted.schema.n_columns
    texts = dict.fromkeys(fitted.schema.text_columns, np.array([""], object))
    row = DenseTable(1, n_columns, np.full((1, n_columns), np.nan), texts=texts)
    return fitted.estimator.predict(row).size


class TableInputs:
    """The readings of the user's table, each of which is encoded when it is asked for.

    If the table has names, as it had at fit, its columns are found by name.
    """

    def __init__(self, readings: InputSchema, X: Any) -> None:
        self.readings, source = readings, open_source(X)
        self.n_rows, n_columns = source.shape
        self._positions: Sequence[int] = readings.sources
        if readings.table.names and source.labels:
            position_of = {label: at for at, label in enumerate(source.labels)}
            labels = readings.labels or ()
            if lacking := [label for label in dict.fromkeys(labels) if label not in position_of]:
                raise InputError(f"X lacks the columns {show(lacking)}, which it had at fit.")
            self._positions = [position_of[label] for label in labels]
        elif n_columns != readings.table.n_columns:
            raise InputError(
                f"X has {n_columns} features, but the model is expecting "
                f"{readings.table.n_columns} features as input."
            )
        self._read = cache(lambda position: infer_cell_types(source.column(position)))

    def cells(self, index: int) -> TypedColumn:
        """Return the cells from which a reading is made."""
        with self.readings.naming_column(index):
            return self._read(self._positions[index])

    def column(self, index: int) -> Floats:
        """Return the values or the codes of a reading, with NaN for missing."""
        cells = self.cells(index)
        with self.readings.naming_column(index):
            encoded = self.readings.encodings[index].encode(cells)
        return DenseTable(self.n_rows, 1, None, {0: encoded}).column(0)

    def text(self, index: int) -> NDArray[np.object_]:
        """Return the texts of a reading of free text."""
        cells = self.cells(index)
        with self.readings.naming_column(index):
            return read_free_text(cells)


class TableEvaluator(Evaluator):
    """The methods of a pipeline for a whole table."""

    def __init__(self, pipeline: PipelineModel) -> None:
        super().__init__(pipeline, _TABLE_OPERATIONS)

    def bind(self, call: EstimatorCall) -> Callable[..., Any]:
        def run(method: str, inputs: TableInputs, *values: Any) -> Any:
            n_rows, n_columns = inputs.n_rows, call.fitted.schema.n_columns
            columns = dict.fromkeys(range(n_columns), np.full(n_rows, np.nan))
            for at, each in zip(call.used, values, strict=True):
                columns[at] = np.full(n_rows, each, np.float64)
            texts = {at: inputs.text(reading) for at, reading in call.texts.items()}
            table = DenseTable(n_rows, n_columns, None, columns, texts)
            return getattr(call.fitted.estimator, method)(table)

        return run

    def run(self, method: str, X: Any) -> Any:
        """Return a method's result, which has a column for each term unless it is plain."""
        inputs = TableInputs(self.readings, X)
        results = self.programs[method].run(inputs)
        if self.keeps_outputs:
            return results[0]
        columns = [np.full(inputs.n_rows, each, np.float64) for each in results]
        is_flat = len(columns) == 1 and method != "predict_proba"
        return columns[0] if is_flat else np.column_stack(columns)
