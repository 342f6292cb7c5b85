"""Compute the SHAP values of any sum of trees, and attribute them to the table's own columns."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from treelearn._data.decoding import decode_cell
from treelearn._data.errors import InputError
from treelearn._data.parameters import N_JOBS, Boolean, check_argument
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.derived import Floats
from treelearn._model.fitted import Fitted
from treelearn._model.links import MULTI_LABEL, SortingLink
from treelearn._model.model import Model
from treelearn._model.smoothing import finish_smoothing
from treelearn.inspection._explainer import Explainer

#: The result of ``interactions=True`` has at most this many numbers, which take 4 GB.
MAX_INTERACTION_VALUES = 500_000_000
_NOT_SUMS = {"median": "takes the median of its trees", "vote": "lets its trees vote by confidence"}


@dataclass(frozen=True)
class ShapValues:
    """The SHAP values and their labels that :func:`treelearn.shap_values` returns."""

    values: Floats
    base_values: Floats
    feature_names: list[str]
    output_names: list[str] | None
    _schema: Schema = field(repr=False)
    _table: Table = field(repr=False)

    def to_explanation(self) -> Any:
        """Convert to a ``shap.Explanation``, for shap's plots. It needs that package."""
        import shap

        columns = [self._table.column(index) for index in range(self._table.n_columns)]
        data = np.column_stack(columns)
        shown = data.astype(object)
        for index, encoding in self._schema.encodings.items():
            distinct, positions = np.unique(columns[index], return_inverse=True)
            cells = [decode_cell(encoding, value) for value in distinct.tolist()]
            texts = ["missing" if cell is None else str(cell) for cell in cells]
            shown[:, index] = np.array(texts, object)[positions]
        for index, cells in getattr(self._table, "texts", {}).items():
            shown[:, index] = cells
        explanation = shap.Explanation(
            self.values, self.base_values, data, shown, feature_names=self.feature_names
        )
        if self.output_names:
            explanation.output_names = self.output_names
        return explanation


def shap_values(
    model: Any,
    X: Any,
    *,
    background: Any = None,
    interactions: bool = False,
    n_jobs: int | None = -1,
) -> ShapValues:
    """Divide each prediction among the columns, or among pairs of them, by exact tree SHAP.

    What is derived from one column, such as a weekday or a word, counts as that column. The values
    always add up to the model's output, but in these cases a part of it is divided among several
    columns by a rule that :doc:`/explaining` gives, so they are not exact for each column:

    - Without a background, this holds for what HistGBDT derives from several columns, and for the
      smoothing of a C5.0 tree that sends the row down several branches.
    - With a background, it holds only if the model reads more than 10 columns, and then for that
      smoothing and for a derived column of more than 6 sources, such as a linear score.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest, booster or ``AdaBoostClassifier``, or a fitted search over one.
    X : table of shape (n_samples, n_features)
        The columns that were given to ``fit``.
    background : table of shape (n_background, n_features), default=None
        The rows to compare with. A column that is left out takes its value from each of them in
        turn, and all of them are used. With None, a row instead follows every branch of that
        column's tests, in proportion to the training weight.
    interactions : bool, default=False
        Whether to give each row a symmetric matrix of columns by columns. A pair's interaction is
        halved between its two entries, and each row of the matrix adds up to a column's SHAP value.
        The result may have at most 500 million numbers.
    n_jobs : int, default=-1
        The number of threads. -1 uses all. The result does not depend on it.

    Returns
    -------
    result
        ``result.values`` is rows by columns, by columns again for interactions, and by classes or
        outputs where the explained method has them. Summed over the columns and added to
        ``result.base_values``, it gives ``decision_function`` where the model has one, or else
        ``predict_proba``, or a regressor's prediction before its link. ``feature_names`` and
        ``output_names`` label the axes, and ``to_explanation()`` converts it for the plots of the
        package shap. An isolation forest's sum is the :doc:`mean path length </isolation>`.

    Examples
    --------
    >>> from treelearn import CARTRegressor, shap_values
    >>> X = [["flat", 40], ["flat", 80], ["house", 40], ["house", 80]]
    >>> model = CARTRegressor().fit(X, [100, 120, 300, 400])
    >>> result = shap_values(model, [["house", 80]])
    >>> result.base_values.round().tolist(), result.values.round().tolist()
    ([230.0], [[130.0, 40.0]])

    Against a small flat, 80 of the difference needs both columns to change:

    >>> result = shap_values(model, [["house", 80]], background=[["flat", 40]], interactions=True)
    >>> result.base_values.round().tolist(), result.values.round().tolist()
    ([100.0], [[[200.0, 40.0], [40.0, 20.0]]])
    """
    check_argument("interactions", interactions, Boolean())
    check_argument("n_jobs", n_jobs, N_JOBS)
    fitted = Fitted.of(model)
    model = fitted.estimator
    trees, table = _as_explained_sum(fitted), model._read_table(X)
    shape = table.n_rows, *[table.n_columns] * (1 + interactions), len(trees.base)
    if interactions:
        _check_size(shape)
    if background is not None:
        background = _read_background(model, background)
    explainer = Explainer(fitted, trees, table, background, bool(interactions), n_jobs)
    values, base = np.empty(shape), np.empty((table.n_rows, len(trees.base)))
    for rows in gen_batches(table.n_rows, explainer.count_block_rows()):
        values[rows], base[rows] = explainer.explain(table.take(np.r_[rows]))
    names = [str(label) for classes in fitted.classes for label in classes] or None
    if trees.link is MULTI_LABEL:
        names = list(map(str, model.classes_))
    elif isinstance(trees.link, SortingLink):
        names = list(map(str, model.quantile))
    is_score = hasattr(model, "decision_function") and trees.link.flattens_decision(
        len(names or ())
    )
    if values.shape[-1] == 1 and (names is None or is_score):
        values, base, names = values[..., 0], base[:, 0], None
    columns = list(map(fitted.schema.printed_name, range(table.n_columns)))
    return ShapValues(values, base, columns, names, fitted.schema, table)


def _check_size(shape: tuple[int, ...]) -> None:
    n_rows, per_row = shape[0], math.prod(shape[1:])
    if n_rows * per_row > MAX_INTERACTION_VALUES:
        n_allowed = MAX_INTERACTION_VALUES // per_row
        raise InputError(
            f"interactions=True would give {n_rows * per_row:,} values, for {n_rows:,} row(s), "
            f"{shape[1]:,} by {shape[1]:,} columns and {shape[-1]:,} output(s), but the limit is "
            f"{MAX_INTERACTION_VALUES:,}. "
            + (f"Explain {n_allowed:,} rows at a time." if n_allowed else "Fit on fewer columns.")
        )


def _read_background(estimator: Any, background: Any) -> Table:
    try:
        return estimator._read_table(background)
    except ValueError as error:
        raise InputError(f"background must be a table like X, but is not. {error}") from None


def _as_explained_sum(fitted: Fitted) -> Model:
    """Return the model whose raw scores are the quantity to explain, or raise an InputError."""
    fitted.check_flat("shap_values")
    model = fitted.model
    cause = _NOT_SUMS.get(model.combine) if isinstance(model, Model) else "is a set of rules"
    if cause:
        raise InputError(
            f"shap_values needs a sum of trees, but this {fitted.name} {cause}. "
            "sklearn.inspection.permutation_importance takes any model."
        )
    model = model.as_sum()
    value = model.forest.value
    if model.smoothing:
        value = finish_smoothing(model.forest, model.smoothing, model.smoothed.forest.value)
    base, value = model.link.to_decision_scale(model.base, value)
    return replace(model, forest=replace(model.forest, value=value), base=base)
