"""Slow and obvious SHAP values, which list every coalition of features."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import zoo

from treelearn._model.branches import Branches
from treelearn._model.features.derived import derive_columns, list_derived
from treelearn._model.forest import ALL_CHILDREN, STAY


def explained(model, X):
    """Return the quantity that the SHAP values of this model add up to."""
    if hasattr(model, "score_samples"):
        return np.mean([tree.predict(X) for tree in model], axis=0)
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    if hasattr(model, "predict_proba"):
        return zoo.probabilities(model, X)
    return np.log(model.predict(X)) if getattr(model, "loss", "") == "gamma" else model.predict(X)


def list_coalitions(n_features):
    """Return a mask of each coalition's features. Feature i is bit i of the coalition's number."""
    return np.arange(2**n_features)[:, None] >> np.arange(n_features) & 1 == 1


@functools.cache
def weigh_sizes(n_others):
    """Return the chance of a given coalition of each size, if all orders are equally likely."""
    return 1 / np.array([(n_others + 1) * math.comb(n_others, n) for n in range(n_others + 1)])


def interaction_values(game):
    """Return the matrix of Lundberg et al. (2020), given the value of every coalition."""
    n = len(game).bit_length() - 1
    is_in, matrix = list_coalitions(n), np.zeros((n, n, *game.shape[1:]))
    sizes = is_in.sum(axis=1)
    for i, j in itertools.combinations(range(n), 2):
        rest = np.flatnonzero(~is_in[:, i] & ~is_in[:, j])
        gains = game[rest + 2**i + 2**j] - game[rest + 2**i] - game[rest + 2**j] + game[rest]
        matrix[i, j] = matrix[j, i] = weigh_sizes(n - 2)[sizes[rest]] @ gains / 2
    for i in range(n):
        rest = np.flatnonzero(~is_in[:, i])
        shap_value = weigh_sizes(n - 1)[sizes[rest]] @ (game[rest + 2**i] - game[rest])
        matrix[i, i] = shap_value - matrix[i].sum(axis=0)
    return matrix


def interventional(model, X, background):
    """Return each row's interaction values, from the predictions for every hybrid of two rows."""
    X, background = pd.DataFrame(X), pd.DataFrame(background)
    both, is_in = pd.concat([X, background], ignore_index=True), list_coalitions(X.shape[1])
    rows, others = np.arange(len(X))[:, None, None], np.arange(len(X), len(both))
    hybrids = {
        name: both[name].array.take(np.where(mask[:, None], rows, others).ravel())
        for name, mask in zip(X, is_in.T, strict=True)
    }
    found = explained(model, pd.DataFrame(hybrids))
    games = found.reshape(len(X), len(is_in), len(background), *found.shape[1:]).mean(axis=2)
    return np.array([interaction_values(game) for game in games])


def passes(region, value):
    if np.isnan(value):
        return region.has_missing
    if region.categories is not None:
        return (value in region.categories) != region.is_inverse
    return (region.above is None or value > region.above) and value <= region.at_most


def expected_values(branches, row, is_known, node=0):
    """Return a tree's mean prediction for each coalition. `is_known` has a mask for each column."""
    tree, children, column = branches.tree, list(branches.children(node)), branches.column[node]
    if not children:
        return tree.value[node]
    found = [expected_values(branches, row, is_known, each) for each in children]
    weights, soft = tree.weight[children], branches.soft_range(node)
    if_unknown = sum(each * weight for each, weight in zip(found, weights, strict=True))
    if_unknown = if_unknown / (weights.sum() or 1)
    (to,) = [to for to, region in branches.of(node) if passes(region, row[column])]
    if to == ALL_CHILDREN:
        if_known = if_unknown
    elif to == STAY:
        if_known = tree.value[node]
    elif soft and soft[0] < row[column] < soft[2]:
        high = np.interp(row[column], soft, [0, 0.5, 1])
        if_known = (1 - high) * found[0] + high * found[1]
    else:
        if_known = found[to]
    return np.where(is_known[column][:, None], if_known, if_unknown)


def path_dependent(trees, X):
    """Return each row's interaction values for a `Model` that is a plain sum of its trees.

    Tested columns of the same sources are one feature, which is divided equally among them. A
    column that has `row_fractions` is a feature by itself, and is divided by those.
    """
    table, n_columns = trees.schema.read(X), trees.schema.n_columns
    features = [(column,) for column in range(n_columns)]
    shares = {each: np.eye(n_columns)[list(each) * table.n_rows] for each in features}
    for derived, index in list_derived(trees.derived):
        fractions = list(derived.row_fractions(table) or ())
        features.append(len(features) if fractions else derived.sources)
        shares[features[-1]] = share = np.zeros((table.n_rows, n_columns))
        share[:, derived.sources] = fractions[index] if fractions else 1 / len(derived.sources)
    table = derive_columns(table, trees.derived)
    rows = np.array([table.column(index) for index in range(table.n_columns)]).T
    values = np.zeros((len(rows), n_columns, n_columns, len(trees.base)))
    for tree in trees.forest.split(1):
        columns, branches = set(tree.column[~tree.is_leaf].tolist()), Branches(tree)
        tested, branches.of = list({features[at] for at in columns}), functools.cache(branches.of)
        is_in = list_coalitions(len(tested))
        is_known = {at: is_in[:, tested.index(features[at])] for at in columns}
        outputs = slice(tree.first_output[0], tree.first_output[0] + tree.value.shape[1])
        for at, row in enumerate(rows if columns else ()):
            found = interaction_values(expected_values(branches, row, is_known))
            share = np.array([shares[each][at] for each in tested])
            values[at, ..., outputs] += np.einsum("fgk,fi,gj->ijk", found, share, share)
    return values
