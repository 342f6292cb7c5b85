"""Compute the SHAP values of any sum of trees, and attribute them to the table's own columns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.decoding import decode_cell
from treelearn._data.errors import InputError
from treelearn._data.parameters import N_JOBS, check_argument
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.derived import Floats, derive_columns, list_derived
from treelearn._model.fitted import Fitted
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.links import MULTI_LABEL, SortingLink
from treelearn._model.model import Model
from treelearn._model.smoothing import finish_smoothing
from treelearn._runtime.threads import thread_pool_for
from treelearn.inspection.shapley import explain_features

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


def shap_values(model: Any, X: Any, *, n_jobs: int | None = -1) -> ShapValues:
    """Divide each prediction among the columns, by exact tree SHAP.

    Where a column is left out, a row follows every branch of its tests, in proportion to the
    training weight. What is derived from one column, such as a weekday or a word, counts as that
    column. A combination of columns is a feature of its own, whose SHAP value is divided equally
    among them. That of a linear score is divided by how much each column moves the score.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest, booster or ``AdaBoostClassifier``.
    X : table of shape (n_samples, n_features)
        The columns that were given to ``fit``.
    n_jobs : int, default=-1
        The number of threads. -1 uses all. The result does not depend on it.

    Returns
    -------
    result
        ``result.values`` is rows by columns, and by classes or outputs where the explained method
        has them. Summed over the columns and added to ``result.base_values``, it gives
        ``decision_function`` where the model has one, or else ``predict_proba``, or a regressor's
        prediction before its link. ``feature_names`` and ``output_names`` label the axes, and
        ``to_explanation()`` converts it for the plots of the package shap.

    Examples
    --------
    >>> from treelearn import CARTRegressor, shap_values
    >>> X = [["flat", 40], ["flat", 80], ["house", 40], ["house", 80]]
    >>> result = shap_values(CARTRegressor().fit(X, [100, 120, 300, 320]), [["house", 45]])
    >>> result.base_values.round().tolist(), result.values.round().tolist()
    ([210.0], [[100.0, -10.0]])
    """
    check_argument("n_jobs", n_jobs, N_JOBS)
    fitted = Fitted.of(model)
    model = fitted.estimator
    trees, table = _as_explained_sum(fitted), model._read_table(X)
    if (
        trees.link.has_fraction_scores
        and len(trees.base) == 2
        and list(map(len, fitted.classes)) == [2]
    ):
        # One class's probability gains what the other's loses. Explaining only one is 1.13 times
        # as fast (a random forest of 10 trees, with this branch switched off).
        second = replace(trees.forest, value=trees.forest.value[:, 1:])
        values = _explain_columns(replace(trees, forest=second, base=trees.base[1:]), table, n_jobs)
        values = values * [-1, 1]
    else:
        values = _explain_columns(trees, table, n_jobs)
    base = np.tile(trees.base + _expected_value(trees.forest, len(trees.base)), (table.n_rows, 1))
    if offset := trees.offset:
        values[:, offset.column] = offset.read(table) - offset.mean
        base += offset.mean
    if isinstance(trees.link, SortingLink):
        # Where a row's quantiles were put in order, their explanations move with them.
        sources = trees.link.find_sources(base + values.sum(axis=1))
        values = np.take_along_axis(values, sources[:, None], axis=2)
        base = np.take_along_axis(base, sources, axis=1)
    if trees.smoothing == "prior":
        _add_smoothing_remainder(
            fitted.model.predict_probabilities(table) - base - values.sum(1), values, trees, table
        )
    names = [str(label) for classes in fitted.classes for label in classes] or None
    if trees.link is MULTI_LABEL:
        names = list(map(str, model.classes_))
    elif isinstance(trees.link, SortingLink):
        names = list(map(str, model.quantile))
    is_score = hasattr(model, "decision_function") and trees.link.flattens_decision(
        len(names or ())
    )
    if values.shape[2] == 1 and (names is None or is_score):
        values, base, names = values[:, :, 0], base[:, 0], None
    columns = list(map(fitted.schema.printed_name, range(table.n_columns)))
    return ShapValues(values, base, columns, names, fitted.schema, table)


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


def _list_groups(model: Model, columns: list[int]) -> list[tuple[int, ...]]:
    """Return, for each of these columns, the table's own columns that it stands for."""
    n_own, derived = model.schema.n_columns, list_derived(model.derived)
    return [(at,) if at < n_own else tuple(derived[at - n_own][0].sources) for at in columns]


def _expected_value(forest: Forest, n_outputs: int) -> Floats:
    """Return the mean of each output over the training weight that reached the leaves."""
    fractions = forest.branch_fractions()
    reach = forest.fold_ancestors(fractions, np.multiply, 1) * fractions * forest.is_leaf
    by_tree = np.add.reduceat(forest.value * reach[:, None], forest.roots()[:-1])
    sums = np.zeros(n_outputs)
    np.add.at(sums, forest.first_output[:, None] + np.arange(by_tree.shape[1]), by_tree)
    return sums


def _explain_columns(model: Model, table: Table, n_jobs: int | None) -> Floats:
    """Return the SHAP values, with the shape (n_rows, n_columns, n_outputs).

    All tested columns that stand for the same own columns form one feature, except those that have
    `DerivedColumns.row_fractions`, each of which is a feature by itself.
    """
    values = np.zeros((table.n_rows, table.n_columns, len(model.base)))
    columns = np.unique(model.forest.column[~model.forest.is_leaf])
    if not len(columns):
        return values
    fractions = _list_row_fractions(model, table)
    groups = _list_groups(model, columns.tolist())
    keys = [
        (group, column if column in fractions else -1)
        for group, column in zip(groups, columns.tolist(), strict=True)
    ]
    feature_of = {key: feature for feature, key in enumerate(dict.fromkeys(keys))}
    features = np.array([feature_of[key] for key in keys])
    with thread_pool_for(n_jobs, table.n_rows * len(model.forest.kind)) as thread_pool:
        table = derive_columns(table, model.derived)
        by_feature = explain_features(
            model.forest, table, columns, features, len(model.base), thread_pool
        )
    for (group, column), feature in feature_of.items():
        own = by_feature[:, [feature]]
        values[:, list(group)] += own / len(group) if column < 0 else own * fractions[column]
    return values


def _list_row_fractions(model: Model, table: Table) -> dict[int, Floats]:
    """Return the fractions of each derived column that its sources do not get equal parts of."""
    fractions, start = {}, model.schema.n_columns
    for each in model.derived:
        for column, found in enumerate(each.row_fractions(table) or (), start):
            fractions[column] = found[:, :, None]
        start += each.n_columns
    return fractions


def _add_smoothing_remainder(
    remainders: Floats, values: Floats, model: Model, table: Table
) -> None:
    """Add to `values` the part of each prediction that the leaves do not explain.

    C5.0 smooths after it has mixed the leaves among which a row is divided, so the prediction of
    such a row is not quite a sum over leaves. The remainder goes in equal parts to the columns that
    can divide the row: those that are missing in it, and those with a soft threshold.
    """
    forest, table = model.forest, derive_columns(table, model.derived)
    columns = np.unique(forest.column[~forest.is_leaf]).tolist()
    causes: NDArray[np.bool_] = np.zeros(values.shape[:2], bool)
    for column, group in zip(columns, _list_groups(model, columns), strict=True):
        is_soft = (forest.kind[forest.column == column] == NodeKind.SOFT).any()
        causes[:, list(group)] |= (is_soft | np.isnan(table.column(column)))[:, None]
    values += (causes / causes.sum(axis=1, keepdims=True).clip(min=1))[:, :, None] * remainders[
        :, None
    ]
