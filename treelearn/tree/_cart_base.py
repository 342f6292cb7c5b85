"""Fit and prune the tree of either CART estimator."""

from collections.abc import Callable, Iterator, Mapping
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
from treelearn._data.sampling.splitting import UserSplits
from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.cart.folds import (
    Fold,
    Part,
    draw_folds,
    read_folds,
    scale_by_part,
)
from treelearn._train.cart.grower import grow_tree
from treelearn._train.cart.output_units import equalize_units, restore_units
from treelearn._train.cart.pruning import PruningPath, choose_alpha, cross_validate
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
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    splitter: str
    min_impurity: float
    ccp_alpha: float | str
    cv: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the tree, and prune it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Small whole numbers are counts, so that a weight of k is k copies of the row. Other
            weights are relative, and their scale changes nothing.
        groups : array-like of shape (n_samples,), default=None
            An id of any type for each row, such as its customer. The folds that choose
            ``ccp_alpha`` keep each group on one side, and a column that only names the group is
            ignored.

        Returns
        -------
        self
        """
        with self._fitting():
            data = self._read_training_data(X, y, sample_weight, groups=groups, multi_output=True)
            data, output_factors = equalize_units(data)
            settings, seed = self._read_cart_settings(data), self._draw_seed()
            warn_about_identifiers(data)
            grow = self._prepare_grower(data, settings, seed)
            tree = grow(np.ones(data.table.n_rows, bool))
            self.__dict__.pop("cv_results_", None)
            path = PruningPath.of(tree) if settings.is_pruned else None
            if path and isinstance(self.ccp_alpha, str):
                folds = self._make_folds(X, y, groups, data, seed)
                self.cv_results_ = cross_validate(path, grow, folds, data, settings)
                self.ccp_alpha_ = choose_alpha(
                    self.cv_results_, within_one_error=self.ccp_alpha == "cv_1se"
                )
            else:
                self.ccp_alpha_ = float(self.ccp_alpha)
            tree = restore_units(path.prune(self.ccp_alpha_) if path else tree, output_factors)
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
        tree = clone(self)
        with tree._fitting():
            data = tree._read_training_data(X, y, sample_weight, multi_output=True)
            data, _ = equalize_units(data)
            settings = replace(tree._read_cart_settings(data), is_pruned=True)
            grow = tree._prepare_grower(data, settings, tree._draw_seed())
        path = PruningPath.of(grow(np.ones(data.table.n_rows, bool)))
        return Bunch(ccp_alphas=np.r_[0.0, path.alphas], impurities=path.impurities)

    def _read_cart_settings(self, data: TrainingData) -> CartSettings:
        settings = self._read_settings(data, self.splitter)
        return replace(settings, min_impurity=self.min_impurity, is_pruned=self.ccp_alpha != 0)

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
    ) -> Callable[[Part], Forest]:
        """Rank the table once, and return a function that grows a tree on any part of it."""
        ranks = rank_table(
            data.table, data.schema.n_categories, ThreadPool(1), self.max_bins, data.sizes
        )
        has_counts = data.counts is not None

        def grow(part: Part) -> Forest:
            sizes = weights = scale_by_part(data.sizes, part)
            if data.weights is not data.sizes:
                weights = scale_by_part(data.weights, part)
            rows, counts = np.flatnonzero(part), sizes if has_counts else None
            return grow_tree(ranks, data.targets, weights, sizes, rows, settings, seed, counts)

        return grow

    def _make_folds(
        self, X: Any, y: Any, groups: Any, data: TrainingData, seed: int
    ) -> Iterator[Fold]:
        """Yield each fold of `cv` that has rows on both sides."""
        if isinstance(self.cv, int | np.integer):
            folds = draw_folds(data, int(self.cv), seed)
        else:
            folds = read_folds(data, UserSplits(self.cv, X, y, groups), seed)
        n_used = 0
        for training_part, held_out_part in folds:
            if training_part.any() and held_out_part.any():
                n_used += 1
                yield training_part, held_out_part
        if not n_used:
            raise ValueError(
                f"ccp_alpha={self.ccp_alpha!r} needs a split in cv with rows of positive weight "
                f"on both sides, but there is none (n_samples={data.table.n_rows})."
            )
