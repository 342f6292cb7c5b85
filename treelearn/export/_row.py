"""Predict one row at a time, as a web service does.

A model that adds up one leaf of each tree is evaluated directly, and any other goes through the
estimator's own methods with a table of one row. The direct route is 11 times as fast (a
HistGBDTClassifier of 50 trees on 8 mixed columns, against the same predictor without its
`_tree_predictor`).
"""

from collections.abc import Mapping
from typing import Any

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
        Any fitted classifier or regressor but a deep forest.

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
        fitted = Fitted.of(model)
        model = fitted.estimator
        if not (fitted.learners or isinstance(fitted.model, QuantileModel)):
            fitted.check_flat("RowPredictor")
        # A shallow copy of the estimator is not affected by a later fit of the original.
        self._estimator = object.__new__(type(model))
        vars(self._estimator).update(vars(model), n_jobs=None)
        self._has_names = hasattr(model, "feature_names_in_")
        labels = fitted.schema.labels or range(model.n_features_in_)
        self._keys = list(getattr(model, "feature_names_in_", labels))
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
            raise InputError(f"A {type(self._estimator).__name__} has no probabilities.")
        if self._tree_predictor is None:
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
            raise InputError(f"A {type(self._estimator).__name__} has no score_samples.")
        if self._tree_predictor is None:
            return float(self._estimator.score_samples(self._as_table(row))[0])
        return float(self._model.link.apply_row(self._raw_scores(row))[0])

    def _raw_scores(self, row: Any) -> list[float]:
        assert self._tree_predictor is not None
        cells, offset = self._read(row), self._model.offset
        base = self._base + offset.read_row(cells) if offset else self._base
        scores = self._tree_predictor.sum_row(cells, base)
        return scores if self._divisor == 1 else [each / self._divisor for each in scores]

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
        if lacking := [key for key in self._keys if str(key) not in cells]:
            raise InputError(f"The row lacks {show(lacking)}. Give None for a missing value.")
        return {key: cells[str(key)] for key in self._keys}

    def _as_table(self, row: Any) -> Any:
        """Return the row as a table that the estimator's own methods accept."""
        if self._coder:
            values = self._read(row)[None, : len(self._keys)]
            texts = {
                at: object_array([self._coder.read_text(self._check_row(row), at)])
                for at in self._text_columns
            }
            return DenseTable(1, len(self._keys), values, texts=texts)
        row = self._check_row(row)
        if not self._has_names:
            return object_array([row[name] for name in self._keys])[None]
        library = "pandas" if get_pandas() else "polars" if get_polars() else "pyarrow"
        columns: Any = {name: [row[name]] for name in self._keys}
        return narwhals.from_dict(columns, backend=library).to_native()  # type: ignore[arg-type]


def _is_sum_of_leaves(model: Any) -> bool:
    """Return whether a prediction needs only the sum of one leaf's values from each tree."""
    return (
        isinstance(model, Model)
        and not isinstance(model, QuantileModel)
        and model.combine in ("sum", "mean", "majority")
        and not (model.smoothing or model.costs is not None or model.forest.has_fractional_rows)
    )
