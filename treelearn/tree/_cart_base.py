"""Fit and prune the tree of either CART estimator."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from treelearn import _settings
from treelearn._data.identifiers import warn_about_identifiers
from treelearn._data.parameters import (
    SPLITTER,
    Constraint,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.ranks.ranks import rank_table
from treelearn._data.sampling.splitting import Folds, UserSplits, split_rows
from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.cart.grower import grow_tree
from treelearn._train.cart.pruning import PruningPath, Rows, choose_alpha, cross_validate
from treelearn._train.cart.settings import CartSettings
from treelearn.tree._binary import BinaryTrees
from treelearn.tree._single import SingleTree

# A tree of an ensemble copies these fitted attributes from the ensemble.
_INHERITED = {
    "_labels",
    "classes_",
    "feature_names_in_",
    "max_features_",
    "n_features_in_",
    "n_outputs_",
}


class BaseCART(SingleTree, BinaryTrees):
    """The base of `CARTClassifier` and `CARTRegressor`."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BinaryTrees._constraints,
        "splitter": OneOf("best", "random"),
        "min_impurity": Real(0),
        "ccp_alpha": Real(0) | OneOf("cv", "cv_1se"),
        "cv": Integer(2) | SPLITTER,
    }
    splitter: str
    min_impurity: float
    ccp_alpha: float | str
    cv: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        with self._fitting():
            data = self._read_training_data(X, y, sample_weight, multi_output=True)
            settings, seed = self._read_cart_settings(data), self._draw_seed()
            warn_about_identifiers(data)
            grow = self._prepare_grower(data, settings, seed)
            tree = grow(np.arange(data.table.n_rows))
            self.__dict__.pop("cv_results_", None)
            path = PruningPath.of(tree) if self.ccp_alpha != 0 else None
            if path and isinstance(self.ccp_alpha, str):
                folds = self._make_folds(X, y, data, seed)
                self.cv_results_ = cross_validate(path, grow, folds, data, settings)
                self.ccp_alpha_ = choose_alpha(
                    self.cv_results_, within_one_error=self.ccp_alpha == "cv_1se"
                )
            else:
                self.ccp_alpha_ = float(self.ccp_alpha)
            tree = path.prune(self.ccp_alpha_) if path else tree
            self._model = Model(data.schema, tree, np.zeros(tree.value.shape[1]))
            self.n_outputs_, self.max_features_ = data.targets.shape[1], settings.max_features
        return self

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned tree, and find the values of ``ccp_alpha`` at which it shrinks.

        This estimator is left as it is.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table, as in ``fit``.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target, as in ``fit``.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows, as in ``fit``.

        Returns
        -------
        sklearn.utils.Bunch
            ``ccp_alphas``, in ascending order from 0, and ``impurities``, the weighted mean
            impurity of the leaves at each.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        path = PruningPath.of(unpruned._model.forest)
        return Bunch(ccp_alphas=np.r_[0.0, path.alphas], impurities=path.impurities)

    def _read_cart_settings(self, data: TrainingData) -> CartSettings:
        return replace(self._read_settings(data, self.splitter), min_impurity=self.min_impurity)

    def _wrap_tree(self, tree: Forest, ensemble: Any, seed: int) -> Self:
        """Return a fitted copy of this estimator that holds one tree of an ensemble."""
        fitted = clone(self).set_params(random_state=seed)
        fitted._model = Model(ensemble._model.schema, tree, ensemble._model.base)
        fitted.n_outputs_, fitted.ccp_alpha_ = 1, self.ccp_alpha
        fitted.max_features_ = _settings.count_features(self.max_features, ensemble.n_features_in_)
        vars(fitted).update(
            {name: vars(ensemble)[name] for name in _INHERITED & vars(ensemble).keys()}
        )
        return fitted

    def _prepare_grower(
        self, data: TrainingData, settings: CartSettings, seed: int
    ) -> Callable[[Rows], Forest]:
        """Rank the table once, and return a function that grows a tree on any of its rows."""
        ranks = rank_table(
            data.table, data.schema.n_categories, ThreadPool(1), self.max_bins, data.sizes
        )
        return lambda rows: grow_tree(
            ranks, data.targets, data.weights, data.sizes, rows, settings, seed
        )

    def _make_folds(
        self, X: Any, y: Any, data: TrainingData, seed: int
    ) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training and test rows of each split in `cv` that has some of both."""
        n_rows = data.table.n_rows
        splits: Iterable[tuple[Rows, Rows]]
        if isinstance(self.cv, int | np.integer):
            splits = split_rows(
                n_rows, Folds(min(int(self.cv), n_rows)), np.random.RandomState(seed)
            )
        else:
            splits = (
                (data.positions_of(train), data.positions_of(test))
                for train, test in split_rows(data.n_input_rows, UserSplits(self.cv, X, y))
            )
        n_used = 0
        for train, test in splits:
            if len(train) and len(test):
                n_used += 1
                yield train, test
        if not n_used:
            raise ValueError(
                f"ccp_alpha={self.ccp_alpha!r} needs a split in cv with rows of positive weight "
                f"on both sides, but there is none (n_samples={n_rows})."
            )
