"""Fit AdaBoost's weak learner in each round: either a plain CART or any other estimator.

`EstimatorFitter` is the general route, and fits a clone of the estimator to the user's table.
`CartFitter` reads and ranks the table only once, and then calls CART's grower directly.

Boosting 50 stumps on 10,000 rows of 10 columns is 4.8 times as fast with `CartFitter` as with
`EstimatorFitter`.
"""

from dataclasses import replace
from typing import Any

import narwhals
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_array, indexable
from sklearn.utils.validation import has_fit_parameter

from treelearn._base import TreeEstimator
from treelearn._data.labels import Labels
from treelearn._data.ranks.ranks import with_sorted_keys
from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._model.votes import choose_classes
from treelearn._runtime.seeds import derive_seed
from treelearn._train.bagging.bagging import rank_usable
from treelearn._train.boosting.adaboost import Floats
from treelearn._train.cart.grower import grow_tree
from treelearn.tree._cart import CARTClassifier, CARTRegressor


def is_plain_cart(estimator: Any) -> bool:
    """Return whether the estimator is a CART that `CartFitter` can fit with the grower alone."""
    return (
        type(estimator) in (CARTClassifier, CARTRegressor)
        and estimator.ccp_alpha == 0
        and getattr(estimator, "class_weight", None) is None
        and isinstance(estimator.categorical_features, str)
        and estimator.categorical_features == "from_dtype"
    )


class CartFitter:
    """A table that is ranked once, on which each round grows a CART.

    A classification tree uses the round's weights. A regression tree uses a bootstrap sample that
    is drawn in proportion to them.
    """

    def __init__(self, template: Any, data: TrainingData, seed: int, n_jobs: int | None) -> None:
        self.data, self.seed, self.n_jobs = data, seed, n_jobs
        self.ranks, columns = rank_usable(data, template.max_bins, n_jobs)
        self.settings = replace(template._read_cart_settings(data), columns=columns)
        if data.labels and template.max_depth == 1 and template.splitter == "best":
            self.ranks = with_sorted_keys(self.ranks)
        self.sampler = None if data.labels else BootstrapSampler.of(data, self.ranks, columns)
        self.counts = data.counts

    def fit(self, weights: Floats, round_index: int) -> tuple[Forest, NDArray[Any]]:
        """Return the round's tree, and its predictions for the training rows."""
        data, seed, sizes = self.data, derive_seed(self.seed, round_index), self.data.sizes
        counts, n_merged = self.counts, None
        if self.sampler:
            n_drawn = self.sampler.draw(weights, round(data.total_size), seed)
            weights = sizes = self.sampler.merge(n_drawn)
            # Drawing an observation twice does not make two of it.
            counts = np.minimum(sizes, self.sampler.merge(counts))
            n_merged = self.sampler.count_merged(n_drawn)
        rows = np.flatnonzero(weights)
        tree = grow_tree(
            self.ranks, data.targets, weights, sizes, rows, self.settings, seed, counts, n_merged
        )
        leaves = Model(data.schema, tree, np.empty(0)).find_leaves(data.table, self.n_jobs)
        return tree, list_node_predictions(tree, is_classifier=not self.sampler)[leaves[:, 0]]


def list_node_predictions(forest: Forest, *, is_classifier: bool) -> NDArray[Any]:
    """Return the class code or the number that each node predicts."""
    return choose_classes(forest.value, None)[0] if is_classifier else forest.value[:, 0]


def is_foreign(estimator: Any) -> bool:
    """Return whether the estimator comes from outside treelearn."""
    return not isinstance(estimator, TreeEstimator)


def holds_only_numbers(frame: Any) -> bool:
    """Return whether a data frame loses nothing but its names by becoming an array."""
    dtypes = narwhals.from_native(frame).schema.values()
    return all(dtype.is_numeric() or dtype == narwhals.Boolean for dtype in dtypes)


def to_sklearn_array(X: Any) -> Any:
    """Return X as scikit-learn's AdaBoost would pass it on, but with any missing values allowed."""
    array = check_array(
        X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False, allow_nd=True
    )
    # NumPy would turn the numbers in a list into text, if the list has any text.
    is_spelled_out = isinstance(X, list | tuple) and array.dtype.kind == "U"
    return np.array(X, dtype=object) if is_spelled_out else array


class EstimatorFitter:
    """The user's table, to which each round fits a clone of an estimator."""

    def __init__(self, template: Any, X: Any, data: TrainingData, seed: int) -> None:
        if data.labels and not has_fit_parameter(template, "sample_weight"):
            raise ValueError(f"{type(template).__name__} doesn't support sample_weight.")
        self.template, self.data, self.seed = template, data, seed
        # `indexable` would turn a CSC matrix into CSR, which the learner may not prefer.
        (X,) = [X] if issparse(X) and X.format == "csc" else indexable(X)
        self.X = X if data.kept_rows is None else _safe_indexing(X, data.kept_rows)
        self.labels = data.labels and spell_labels(data.labels, template)

    def fit(self, weights: Floats, round_index: int) -> tuple[Any, NDArray[Any]]:
        """Return the round's fitted clone, and its predictions for the training rows."""
        data, seed, learner = self.data, derive_seed(self.seed, round_index), clone(self.template)
        names = [name for name in learner.get_params() if name.split("__")[-1] == "random_state"]
        learner.set_params(**dict.fromkeys(names, seed))
        if self.labels:
            learner.fit(self.X, self.labels.decode(data.targets), sample_weight=weights)
            return learner, predict_encoded(learner, self.X, data.labels)
        rows = np.random.default_rng(seed).choice(len(weights), len(weights), p=weights)
        if is_foreign(learner):
            learner.fit(_safe_indexing(self.X, rows), data.targets[rows, 0])
        else:
            # Repeated rows, or counts, would pass for new observations of a category. Our
            # estimators get relative weights, so that they still recognise noise and identifiers.
            fractions = np.bincount(rows, minlength=len(weights)) / len(weights)
            learner.fit(self.X, data.targets[:, 0], fractions)
        return learner, predict_encoded(learner, self.X, None)


def spell_labels(labels: Labels, learner: Any) -> Labels:
    """Return the labels that a learner is given, which are these or else their spellings.

    scikit-learn's classifiers refuse an array of objects unless all of them are strings.
    """
    (classes,) = labels.classes
    if classes.dtype != object or not is_foreign(learner):
        return labels
    are_distinct = len(set(map(str, classes))) == len(classes)
    return Labels([np.array(list(map(str if are_distinct else repr, classes)), dtype=object)])


def predict_encoded(learner: Any, X: Any, labels: Labels | None) -> NDArray[Any]:
    """Return a fitted estimator's predictions, as class codes or as numbers."""
    predictions = np.ravel(learner.predict(X))
    if labels is None:
        return predictions.astype(np.float64)
    spelled = spell_labels(labels, learner)
    # A learner in a stored model may have been given the labels themselves.
    if spelled is not labels and all(isinstance(each, str) for each in set(predictions)):
        labels = spelled
    return labels.encode([predictions])[:, 0]
