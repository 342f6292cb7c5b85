"""Compute interventional SHAP values by their definition, from a prediction for every coalition.

This is exact for any model, but the time doubles with each feature.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import beta
from sklearn.utils import gen_batches

from treelearn._data.table import DenseTable, Table
from treelearn._model.features.derived import Floats
from treelearn._model.model import Model
from treelearn._runtime.threads import single_threaded_blas
from treelearn.inspection._features import Features
from treelearn.inspection._hybrids import MAX_HYBRID_CELLS, compute_all_columns, list_coalitions

#: Coalitions are enumerated only for a model that reads up to this many columns.
MAX_ENUMERATED_COLUMNS = 10


def explain_by_enumeration(
    features: Features, table: Table, background: Table, interactions: bool, n_jobs: int | None
) -> Floats:
    """Return the results for a table of own columns, as the package's docstring lays out.

    Each feature must be one own column. The model's smoothing is applied, and its offset is not.
    """
    model, is_known = features.model.with_derived_inputs(), list_coalitions(len(features))
    columns, n_outputs = features.columns.tolist(), len(model.base)
    # For each tested column and each coalition, this is the coalition of the column's features.
    positions = [is_known[:, each] @ (1 << np.arange(len(each))) for each in features.of_column]
    n_pairs = 1 + MAX_HYBRID_CELLS // (len(is_known) * (len(columns) + n_outputs))
    weights = _weigh_coalitions(is_known, interactions)
    results = np.empty((table.n_rows, *weights.shape[:-1], n_outputs))
    for rows in gen_batches(table.n_rows, 1 + n_pairs // background.n_rows):
        explained = table.take(np.r_[rows])
        sums = np.zeros((explained.n_rows, len(is_known), n_outputs))
        for block in gen_batches(background.n_rows, n_pairs):
            values = compute_all_columns(features, explained, background.take(np.r_[block]))
            cells = (each.take(at, 1).ravel() for each, at in zip(values, positions, strict=True))
            found = _predict(model, dict(zip(columns, cells, strict=True)), n_jobs)
            sums += found.reshape(*sums.shape[:2], -1, n_outputs).sum(axis=2)
        # Taking off the empty coalition's value keeps a large base from costing precision.
        gains = (sums - sums[:, :1]) / background.n_rows
        with single_threaded_blas():
            results[rows] = [weights @ each for each in gains]
    return results


def _predict(model: Model, columns: dict[int, Floats], n_jobs: int | None) -> Floats:
    """Return the explained quantity for rows of which only the tested columns are given."""
    shape = len(next(iter(columns.values()))), model.schema.n_columns
    table = DenseTable(*shape, np.broadcast_to(np.nan, shape), columns)
    if model.smoothing:
        return model.predict_probabilities(table)
    return model.predict_raw(table, n_jobs)


def _weigh_coalitions(is_known: NDArray[np.bool_], interactions: bool) -> Floats:
    """Return the weight of each coalition's value in each result, on the last axis."""
    n_features = is_known.shape[1]

    def weigh(*features: int) -> Floats:
        inside = is_known[:, features].sum(axis=1)
        others = is_known.sum(axis=1) - inside
        signs = (-1.0) ** (len(features) - inside)
        return signs * beta(others + 1, n_features - len(features) - others + 1)

    if not interactions:
        return np.array([weigh(feature) for feature in range(n_features)])
    weights = np.zeros((n_features, n_features, len(is_known)))
    for pair in [*combinations(range(n_features), 1), *combinations(range(n_features), 2)]:
        weights[pair[0], pair[-1]] = weigh(*pair)
    return weights
