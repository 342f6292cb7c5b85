"""Predict one row at a time, as a web service does.

A model that adds up one leaf of each tree is evaluated directly, and any other goes through the
estimator's own methods with a table of one row. The direct route is 11 times as fast (a
HistGBDTClassifier of 50 trees on 8 mixed columns, against the same predictor without its
`_tree_predictor`).

The steps and the wrappers of a pipeline are computed by a `_RowEvaluator`, which passes the encoded
columns of each estimator to an `_EncodedPredictor`.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import narwhals
import numpy as np
from narwhals.dependencies import get_pandas, get_polars
from numpy.typing import NDArray

from treelearn._data.column_labels import as_plain_label
from treelearn._data.errors import InputError, show
from treelearn._data.readers.columns import object_array
from treelearn._data.table import DenseTable
from treelearn._model.fitted import Fitted
from treelearn._model.isolation import IsolationLink
from treelearn._model.links import IDENTITY, SortingLink
from treelearn._model.model import Model
from treelearn._model.pipelines.conversion import find_pipeline
from treelearn._model.pipelines.evaluation import ROW_OPERATIONS, EstimatorCall, Evaluator
from treelearn._model.pipelines.frozen import freeze
from treelearn._model.pipelines.model import PipelineModel
from treelearn._model.quantile_forest import QuantileModel
from treelearn.export.one_row import RowCoder


class RowPredictor:
    """Predict for one row at a time, in microseconds.

    Cells are read as ``predict`` reads them, so a row may come straight from JSON, with numbers and
    ISO 8601 dates as text. Any number of threads may call one predictor, and a later ``fit`` of the
    model does not change it.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor but a deep forest. It may be inside a search, a
        ``Pipeline`` or one of the wrappers that :ref:`pipelines` lists.

    Attributes
    ----------
    classes_ : ndarray
        The class labels, if the model is a classifier.

    Examples
    --------
    >>> import pandas as pd
    >>> from treelearn import CARTClassifier, RowPredictor
    >>> X = pd.DataFrame({"plan": ["free", "pro", None], "visits": [1, 40, 2]})
    >>> predictor = RowPredictor(CARTClassifier().fit(X, ["leaves", "stays", "leaves"]))
    >>> predictor.predict({"plan": "pro", "visits": 25})
    'stays'
    """

    def __init__(self, model: Any) -> None:
        self._evaluator: _RowEvaluator | None = None
        self._estimator: Any
        self._tree_predictor: Any
        if pipeline := find_pipeline(model, "RowPredictor"):
            self._adopt_pipeline(pipeline)
        else:
            self._adopt_estimator(Fitted.of(model))

    def _adopt_pipeline(self, pipeline: PipelineModel) -> None:
        self._estimator, self._evaluator = freeze(pipeline), _RowEvaluator(pipeline)
        self._name, self._has_names = pipeline.name, pipeline.table.names is not None
        self._keys = list(pipeline.column_labels or range(pipeline.n_columns))
        self._needed_keys = list(dict.fromkeys(self._evaluator.readings.labels or ()))
        self._coder: RowCoder | None = RowCoder(self._evaluator.readings, ())
        self._tree_predictor = None
        self._labels = pipeline.classes[0] if pipeline.classes else None
        if pipeline.labels:
            self.classes_ = self._estimator.classes_

    def _adopt_estimator(self, fitted: Fitted) -> None:
        if not fitted.learners:
            fitted.check_flat("RowPredictor", takes_quantiles=True)
        model = self._estimator = fitted.copy_estimator()
        model.n_jobs, self._name = None, fitted.name
        self._has_names = hasattr(model, "feature_names_in_")
        labels = fitted.schema.labels or range(model.n_features_in_)
        self._keys = self._needed_keys = list(getattr(model, "feature_names_in_", labels))
        self._text_columns, trees = fitted.schema.text_columns, fitted.model
        self._coder = (
            None if fitted.learners else RowCoder(trees.schema, getattr(trees, "derived", ()))
        )
        # This stays None for a model that must go through the estimator's own methods.
        self._tree_predictor = None
        if fitted.labels:
            self.classes_ = model.classes_
        if self._coder and _is_sum_of_leaves(trees) and len(fitted.classes) < 2:
            self._model, self._labels = trees, fitted.classes[0] if fitted.classes else None
            summed = trees if trees.combine == "mean" else trees.as_sum()
            self._tree_predictor, self._base = (
                summed.tree_predictor,
                np.array(trees.base, np.float64),
            )
            self._divisor = trees.forest.n_trees if trees.combine == "mean" else 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._estimator,)

    def predict(self, row: Any) -> Any:
        """Predict a label or a number.

        Parameters
        ----------
        row : dict
            A cell for each column's label, in any order. None is missing, and other keys are
            ignored. If the labels were not strings, a list is accepted too. If the model was
            fitted on an array, the labels are the positions.

        Returns
        -------
        label or float
            The prediction. A model of several outputs gives an array.
        """
        if self._tree_predictor is None:
            if self._evaluator:
                return self._evaluate("predict", row)
            found = self._estimator.predict(self._as_table(row))
            return found[0] if found.ndim > 1 or found.dtype.kind in "mM" else found.tolist()[0]
        scores = self._raw_scores(row)
        if isinstance(self._model.link, IsolationLink):
            return -1 if self._model.link.apply_row(scores)[0] < self._estimator.offset_ else 1
        if self._labels is None:
            if len(scores) == 1 and self._model.link is IDENTITY:
                return scores[0]
            values = self._model.link.apply_row(scores)
            is_list = len(values) > 1 or isinstance(self._model.link, SortingLink)
            return values if is_list else float(values[0])
        return self._labels[self._model.link.choose_class_row(scores)]

    def predict_proba(self, row: Any) -> Any:
        """Predict the probability of each class.

        Parameters
        ----------
        row : dict
            The row, in any form that :meth:`predict` takes.

        Returns
        -------
        ndarray of shape (n_classes,)
            The probabilities, in the order of ``classes_``. A model of several outputs gives a
            list of such arrays.
        """
        if not hasattr(self, "classes_"):
            raise InputError(f"A {self._name} has no probabilities.")
        if self._tree_predictor is None:
            if self._evaluator:
                return self._evaluate("predict_proba", row)
            found = self._estimator.predict_proba(self._as_table(row))
            return [each[0] for each in found] if isinstance(found, list) else found[0]
        return self._model.link.apply_row(self._raw_scores(row))

    def score_samples(self, row: Any) -> float:
        """Return an isolation forest's score, which is lower for a more abnormal row.

        Parameters
        ----------
        row : dict
            The row, in any form that :meth:`predict` takes.

        Returns
        -------
        float
            The score. The row is an outlier if this is below the model's ``offset_``.
        """
        if not hasattr(self._estimator, "score_samples"):
            raise InputError(f"A {self._name} has no score_samples.")
        if self._evaluator:
            return self._evaluate("score_samples", row)
        if self._tree_predictor is None:
            return float(self._estimator.score_samples(self._as_table(row))[0])
        return float(self._model.link.apply_row(self._raw_scores(row))[0])

    def _raw_scores(self, row: Any) -> list[float]:
        assert self._tree_predictor is not None
        cells, offset = self._read(row), self._model.offset
        base = self._base + offset.read_row(cells) if offset else self._base
        scores = self._tree_predictor.sum_row(cells, base)
        return scores if self._divisor == 1 else [each / self._divisor for each in scores]

    def _evaluate(self, method: str, row: Any) -> Any:
        """Return the result of one of a pipeline's methods."""
        assert self._evaluator is not None
        inputs = _RowInputs(self._read(row).tolist().__getitem__, partial(self._read_text, row))
        results = self._evaluator.programs[method].run(inputs)
        if self._evaluator.keeps_outputs:
            return results[0]
        if method == "predict" and self._labels:
            return self._labels[results[0]]
        return np.array(results) if method != "predict" or results[1:] else results[0]

    def _read_text(self, row: Any, column: int) -> str:
        assert self._coder is not None
        return self._coder.read_text(self._check_row(row), column)

    def _read(self, row: Any) -> NDArray[np.float64]:
        """Return the row's own and derived values. Its keys are checked only if they look wrong."""
        assert self._coder is not None
        if type(row) is dict:
            try:
                return self._coder.read(row)
            except KeyError:
                pass
        return self._coder.read(self._check_row(row))

    def _check_row(self, row: Any) -> dict[Any, Any]:
        """Return the row as a dict that has exactly the model's columns, or raise an InputError."""
        if isinstance(row, list | tuple | np.ndarray) and not self._has_names:
            if len(row) != len(self._keys):
                raise InputError(
                    f"The row has {len(row)} cells, but the model has {len(self._keys)} columns."
                )
            return dict(zip(self._keys, row, strict=True))
        if not (isinstance(row, Mapping) or hasattr(row, "items")):
            raise InputError(f"A row must be a dict of cells by column. Got {show(row)} instead.")
        # Keys are compared as text, because those of JSON are always strings.
        cells = {str(as_plain_label(key)): cell for key, cell in row.items()}
        if lacking := [key for key in self._needed_keys if str(key) not in cells]:
            raise InputError(f"The row lacks {show(lacking)}. Give None for a missing value.")
        return {key: cells[str(key)] for key in self._needed_keys}

    def _as_table(self, row: Any) -> Any:
        """Return the row as a table that the estimator's own methods accept."""
        if self._coder:
            values = self._read(row)[None, : len(self._keys)]
            texts = {at: object_array([self._read_text(row, at)]) for at in self._text_columns}
            return DenseTable(1, len(self._keys), values, texts=texts)
        row = self._check_row(row)
        if not self._has_names:
            return object_array([row[name] for name in self._keys])[None]
        library = "pandas" if get_pandas() else "polars" if get_polars() else "pyarrow"
        columns: Any = {name: [row[name]] for name in self._keys}
        return narwhals.from_dict(columns, backend=library).to_native()  # type: ignore[arg-type]


class _RowInputs(NamedTuple):
    """The functions that give the value and the free text of each of a row's readings."""

    column: Callable[[int], float]
    text: Callable[[int], str]


class _EncodedPredictor(RowPredictor):
    """The predictor whose row is a pair: the encoded values, and the free texts by column."""

    def decision_function(self, row: Any) -> NDArray[np.float64]:
        if self._tree_predictor is None:
            return self._estimator.decision_function(self._as_table(row))
        scores = np.array(self._raw_scores(row))
        return self._model.link.to_decision_scale(scores, scores[None])[0]

    def _read(self, row: Any) -> NDArray[np.float64]:
        assert self._coder is not None
        return self._coder.complete(*row)

    def _read_text(self, row: Any, column: int) -> str:
        return row[1][column]


class _RowEvaluator(Evaluator):
    """The methods of a pipeline for one row."""

    def __init__(self, pipeline: PipelineModel) -> None:
        super().__init__(pipeline, ROW_OPERATIONS)

    def bind(self, call: EstimatorCall) -> Callable[..., Any]:
        predictor, used = _EncodedPredictor(call.fitted.estimator), np.array(call.used, np.intp)
        all_missing = np.full(call.fitted.schema.n_columns, np.nan)

        def run(method: str, inputs: _RowInputs, *values: float) -> Any:
            own = all_missing.copy()
            own[used] = values
            texts = {at: inputs.text(reading) for at, reading in call.texts.items()}
            return getattr(predictor, method)((own, texts))

        return run


def _is_sum_of_leaves(model: Any) -> bool:
    """Return whether a prediction needs only the sum of one leaf's values from each tree."""
    return (
        isinstance(model, Model)
        and not isinstance(model, QuantileModel)
        and model.combine in ("sum", "mean", "majority")
        and not (model.smoothing or model.costs is not None or model.forest.has_fractional_rows)
    )
