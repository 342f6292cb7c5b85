"""Regularized greedy forests."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from tqdm.auto import tqdm

from treelearn import _settings
from treelearn._data.heavy_rows import discount_heavy_rows, limit_heavy_rows
from treelearn._data.parameters import CLASS_WEIGHT, Constraint, Integer, OneOf, Real
from treelearn._data.training import Targets, TrainingData
from treelearn._model.forest import Forest
from treelearn._model.links import IDENTITY, LOGISTIC, ONE_VS_REST, Link
from treelearn._model.model import Model
from treelearn._runtime.threads import thread_pool_for
from treelearn._train.hist.bins import bin_table
from treelearn._train.hist.leaf_splitter import LeafSplitter
from treelearn._train.hist.settings import SearchSettings
from treelearn._train.losses.base import CompiledLoss, Floats, ScoredRows
from treelearn._train.losses.derivatives import Kernel
from treelearn._train.losses.regression import SquaredError
from treelearn._train.rgf.grower import GreedyGrower, GreedySettings
from treelearn._train.rgf.presorting import presort_if_quicker
from treelearn._train.rgf.trees import GrowingTree, Penalty
from treelearn.ensemble._additive import AdditiveClassifier, AdditiveEnsemble, AdditiveRegressor

_PARAMETERS = """\
    penalty : {"l2", "min_penalty", "sum_to_zero"}, default="l2"
        What is penalised: the leaves' values, or the steps from parent to child that add up to
        them. Of the many ways to write those steps, the second takes the cheapest, and the third
        the one in which siblings cancel.
    l2_regularization : float, default=0.1
        The factor on the penalty, beside the *mean* loss. Try 1, 0.1 and 0.01 first.
    search_l2_regularization : float, default=None
        The factor on the penalty while splits are sought. None takes ``l2_regularization``.
    depth_penalty : float, default=1.0
        The penalty grows by this factor with each step down a tree.
    min_samples_leaf : int or float, default=10
        The minimum size of a leaf, as a sum of sample weights or a fraction of their total.
    n_searched_trees : int, default=1
        How many of the newest trees may still be split.
    correction_interval : int, default=100
        All leaves are corrected whenever their number reaches a multiple of this, and at the end.
    n_sweeps : int, default=None
        The number of passes over the leaves in a correction. None is 10 for squared error, and
        otherwise 5.
    learning_rate : float, default=0.5
        The factor on the Newton steps of a correction.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Unordered categories, and text that is not numbers or dates, are always categorical. Names,
        positions or a mask add other columns to them.
    warm_start : bool, default=False
        Whether ``fit`` adds trees to the fitted model, up to ``max_total_leaves`` in all. The
        earlier trees keep their tests, and their values are corrected with the new ones.
    n_jobs : int, default=-1
        The maximum number of threads; -1 uses all cores. The model does not depend on it.
    verbose : int, default=0
        If not 0, show a progress bar with the running loss."""

_ATTRIBUTES = """\
    n_estimators_, n_leaves_ : int
        The numbers of trees and of leaves that the model has in all.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the gain of all splits."""

_KERNELS = {
    "log_loss": Kernel.LOGISTIC,
    "exponential": Kernel.EXPONENTIAL,
    "squared_error": Kernel.SQUARED_ERROR,
}


class _SingleScoreLoss(CompiledLoss):
    """The loss of one output, whose targets were rescaled so that its score starts at 0."""

    def __init__(self, y: Targets, kernel: Kernel) -> None:
        self.kernel = kernel
        super().__init__(y)

    def initial_scores(self, y: Targets) -> Floats:
        return np.zeros(1)


class _GreedyForest(AdditiveEnsemble):
    """The base of both RGF estimators. The algorithm is in `treelearn._train.rgf`."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **AdditiveEnsemble._constraints,
        "max_total_leaves": Integer(1, 2**31 - 1),
        "penalty": OneOf("l2", "min_penalty", "sum_to_zero"),
        "l2_regularization": Real(0, 1e30),
        "search_l2_regularization": OneOf(None) | Real(0, 1e30),
        "depth_penalty": Real(1, 1000),
        "min_samples_leaf": _settings.MIN_SAMPLES_LEAF,
        "n_searched_trees": Integer(1),
        "correction_interval": Integer(1),
        "n_sweeps": OneOf(None) | Integer(1),
        "learning_rate": Real(0, 2, open_low=True, open_high=True),
    }
    max_total_leaves: int
    loss: str
    penalty: str
    search_l2_regularization: float | None
    depth_penalty: float
    min_samples_leaf: float
    n_searched_trees: int
    correction_interval: int
    n_sweeps: int | None
    _leaf_budget: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : array-like of shape (n_samples,)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Small whole numbers count as copies of the row, and other weights are relative.

        Returns
        -------
        self
        """
        with self._fitting():
            earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
            if earlier:
                self._check_resumable(self.max_total_leaves, self._leaf_budget, "max_total_leaves")
                data = self._read_like(X, y, sample_weight, earlier.schema)
            else:
                data = self._read_training_data(X, y, sample_weight)
            data = limit_heavy_rows(data)
            base, unit, link = self._choose_scale(data)
            base = earlier.base if earlier else base
            forest = _rescale(Forest.concatenate(self._grow(data, base, unit, earlier)), unit)
            self._model = Model(data.schema, forest, base, link)
            self._leaf_budget = self.max_total_leaves
            self.n_estimators_, self.n_leaves_ = forest.n_trees, int(forest.is_leaf.sum())
        return self

    def _choose_scale(self, data: TrainingData) -> tuple[Floats, float, Link]:
        """Return each output's initial score, the unit in which scores grow, and the link."""
        raise NotImplementedError

    def _code_targets(self, data: TrainingData, base: Floats, unit: float, output: int) -> Any:
        """Return the targets of one output, as its kernel takes them."""
        raise NotImplementedError

    def _grow(
        self, data: TrainingData, base: Floats, unit: float, earlier: Model | None
    ) -> Iterator[Forest]:
        """Yield the trees. Each output is learned alone, from 0 and in multiples of `unit`."""
        settings = self._read_settings(data)
        size = _settings.resolve_min_samples(self.min_samples_leaf, data, unlimited=1)
        search = SearchSettings(
            max_features=data.schema.n_columns, max_leaves=1, min_leaf_size=size
        )
        loss = _SingleScoreLoss(data.y, _KERNELS[self.loss])
        n_leaves, label = self.max_total_leaves * len(base), type(self).__name__
        with (
            thread_pool_for(self.n_jobs, data.table.n_cells) as thread_pool,
            tqdm(desc=label, total=n_leaves, unit="leaf", disable=not self.verbose) as progress,
        ):
            table = bin_table(data, None, search.min_category_size, thread_pool)
            presorted = presort_if_quicker(data, table, thread_pool)
            splitter = LeafSplitter(table, data, search, thread_pool, presorted)
            for output in range(len(base)):
                coded = replace(data, targets=self._code_targets(data, base, unit, output))
                rows = ScoredRows.from_base(coded, loss, thread_pool)
                trees = list(_reopen(earlier, output, data, settings.penalty, unit))
                yield from GreedyGrower(splitter, rows, settings, output).grow(trees, progress)

    def _read_settings(self, data: TrainingData) -> GreedySettings:
        # A heavy row would raise the penalty so far that it flattened all the other rows.
        weights = discount_heavy_rows(data).weights
        weight = data.table.n_rows if weights is None else float(weights.sum())
        search_l2, is_squared = self.search_l2_regularization, self.loss == "squared_error"
        return GreedySettings(
            max_leaves=self.max_total_leaves,
            penalty=Penalty(self.penalty, float(self.depth_penalty)),
            strength=weight * self.l2_regularization,
            search_strength=weight * (self.l2_regularization if search_l2 is None else search_l2),
            n_searched_trees=self.n_searched_trees,
            correction_interval=self.correction_interval,
            n_sweeps=self.n_sweeps or (10 if is_squared else 5),
            learning_rate=self.learning_rate,
            max_step=math.inf if is_squared else 1.0,
        )


def _reopen(
    model: Model | None, output: int, data: TrainingData, penalty: Penalty, unit: float
) -> Iterator[GrowingTree]:
    """Yield a fitted model's trees for one output, so that their values can be corrected."""
    if model is None:
        return
    for tree in model.forest.split(1):
        if tree.first_output[0] == output:
            leaves = replace(model, forest=tree).find_leaves(data.table, None)[:, 0]
            yield GrowingTree.of(_rescale(tree, 1 / unit), leaves, penalty)


def _rescale(tree: Forest, factor: float) -> Forest:
    with np.errstate(over="ignore"):
        return replace(tree, value=tree.value * factor, gain=tree.gain * factor * factor)


class RGFClassifier(AdditiveClassifier, _GreedyForest):
    __doc__ = f"""A regularized greedy forest for classification, which fits a raw table.

    Each step makes the split that most lowers the penalised loss, in the newest tree or as a new
    one, so the trees find their own number and depth.

    Parameters
    ----------
    max_total_leaves : int, default=1000
        Growth ends at this many leaves, or one more if the last step starts a tree. Each of three
        or more classes has a forest of its own against the rest.
    loss : {{"log_loss", "exponential", "squared_error"}}, default="log_loss"
        The loss to minimise, with the classes as -1 and 1. Only the first calibrates
        ``predict_proba``.
{_PARAMETERS}
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class. It does not change the sizes of leaves.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
{_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treelearn import RGFClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RGFClassifier(100).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_GreedyForest._constraints,
        "loss": OneOf(*_KERNELS),
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        max_total_leaves: int = 1000,
        *,
        loss: str = "log_loss",
        penalty: str = "l2",
        l2_regularization: float = 0.1,
        search_l2_regularization: float | None = None,
        depth_penalty: float = 1.0,
        min_samples_leaf: float = 10,
        n_searched_trees: int = 1,
        correction_interval: int = 100,
        n_sweeps: int | None = None,
        learning_rate: float = 0.5,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = -1,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def _choose_scale(self, data: TrainingData) -> tuple[Floats, float, Link]:
        link = LOGISTIC if len(self.classes_) == 2 else ONE_VS_REST
        return np.zeros(link.count_scores(len(self.classes_))), 1.0, link

    def _code_targets(self, data: TrainingData, base: Floats, unit: float, output: int) -> Any:
        is_chosen = data.targets == (1 if len(self.classes_) == 2 else output)
        return 2.0 * is_chosen - 1 if self.loss == "squared_error" else is_chosen.astype(np.int32)


class RGFRegressor(AdditiveRegressor, _GreedyForest):
    __doc__ = f"""A regularized greedy forest for regression, which fits a raw table.

    Each step makes the split that most lowers the penalised loss, in the newest tree or as a new
    one, so the trees find their own number and depth.

    Parameters
    ----------
    max_total_leaves : int, default=500
        Growth ends at this many leaves, or one more if the last step starts a tree.
    loss : {{"squared_error"}}, default="squared_error"
        The loss to minimise: half the squared error.
{_PARAMETERS}

    Attributes
    ----------
{_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from treelearn import RGFRegressor
    >>> X, y = make_friedman1(400, random_state=0)
    >>> RGFRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.8
    True
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_GreedyForest._constraints,
        "loss": OneOf("squared_error"),
    }

    def __init__(
        self,
        max_total_leaves: int = 500,
        *,
        loss: str = "squared_error",
        penalty: str = "l2",
        l2_regularization: float = 0.1,
        search_l2_regularization: float | None = None,
        depth_penalty: float = 1.0,
        min_samples_leaf: float = 10,
        n_searched_trees: int = 1,
        correction_interval: int = 100,
        n_sweeps: int | None = None,
        learning_rate: float = 0.5,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = -1,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _choose_scale(self, data: TrainingData) -> tuple[Floats, float, Link]:
        loss = SquaredError(data.y)
        return loss.base, loss.gradient_units[0], IDENTITY

    def _code_targets(self, data: TrainingData, base: Floats, unit: float, output: int) -> Any:
        # Halving first keeps the difference of two huge values from overflowing.
        return (data.targets / 2 - base / 2) / unit * 2
