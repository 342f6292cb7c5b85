"""The base class of the deep forests and the scanner: forest settings and output column names.

Both transform a row into *vectors*. A vector is one forest's prediction, which is either the
probability of each class or a single number.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from tqdm.auto import tqdm

from treelearn import _settings
from treelearn._base import TreeEstimator
from treelearn._data.errors import InputError
from treelearn._data.heavy_rows import shrink_heavy_rows
from treelearn._data.names import check_input_features, class_suffixes
from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    RANDOM_STATE,
    Boolean,
    Constraint,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.training import TrainingData
from treelearn._train.bagging.bagging import BaggingContext, rank_usable
from treelearn._train.bagging.bags import Bags
from treelearn._train.bagging.compact_bagging import ForestTrainer
from treelearn._train.cart.settings import CartSettings

#: The subclasses insert this into their docstrings.
FOREST_PARAMETERS = """\
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of a tree's total weight that a leaf must have.
    max_depth : int, default=None
        The maximum depth of a tree. None sets no limit.
    max_leaf_nodes : int, default=None
        The maximum number of leaves in a tree.
    min_samples_split : int or float, default=2
        The minimum size of a node that may be split. A float is a fraction of the total weight.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        The number or the fraction of columns that each node of a random forest draws.
    max_bins : int or None, default=255
        Cut numeric columns only between this many bins. None allows a cut between any two values.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Unordered categories, and text that is not numbers or dates, are always split by subsets of
        their categories. Give names, positions or a mask to treat other columns as categorical too.
    n_jobs : int, default=-1
        The number of threads, or of workers of the joblib backend that is set. -1 uses all. The
        model does not depend on it.
    random_state : int or RandomState, default=None
        The seed for the draws of rows, columns, cuts and folds.
    verbose : int, default=0
        Show a progress bar."""


class BaseDeepEstimator(TransformerMixin, TreeEstimator):
    """A transformer that is made of random forests and completely random forests."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "n_estimators": Integer(1, 2**31 - 1),
        "n_random_forests": Integer(0),
        "n_completely_random_forests": Integer(0),
        "max_depth": _settings.MAX_DEPTH,
        "max_leaf_nodes": _settings.MAX_LEAF_NODES,
        "min_samples_split": _settings.MIN_SAMPLES_SPLIT,
        "min_samples_leaf": _settings.MIN_SAMPLES_LEAF,
        "min_weight_fraction_leaf": Real(0, 0.5),
        "max_features": _settings.MAX_FEATURES,
        "max_bins": OneOf(None) | Integer(2),
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": Boolean() | Integer(0),
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    n_estimators: int
    n_random_forests: int
    n_completely_random_forests: int
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: Any
    max_bins: int | None
    n_jobs: int | None
    verbose: int
    _model: Any

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns that ``transform`` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            These names are only checked against the columns that were given to ``fit``.

        Returns
        -------
        ndarray of str
        """
        self._fitted_model()
        check_input_features(self, input_features)
        suffixes = class_suffixes(self.classes_) if hasattr(self, "classes_") else [""]
        return np.array([name + end for name in self._name_vectors() for end in suffixes], object)

    def _name_vectors(self) -> Sequence[str]:
        """Return a name for each vector, to which the names of the classes are appended."""
        raise NotImplementedError

    def _list_forest_kinds(self) -> list[bool]:
        """Return, for each forest of a layer or a window, whether it is completely random."""
        kinds = [False] * self.n_random_forests + [True] * self.n_completely_random_forests
        if not kinds:
            raise InputError("n_random_forests and n_completely_random_forests cannot both be 0.")
        return kinds

    @contextmanager
    def _open_trainer(self, n_trees: int | None) -> Iterator[ForestTrainer]:
        """Yield a trainer, and keep its progress bar open. `n_trees` is the total, if known."""
        label = type(self).__name__
        with tqdm(desc=label, total=n_trees, unit="tree", disable=not self.verbose) as progress:
            yield ForestTrainer(self.n_jobs, progress)

    def _make_context(
        self, data: TrainingData, sampler: BootstrapSampler | None = None
    ) -> BaggingContext:
        """Rank the table, and gather what the trees of a random forest need apart from seeds."""
        ranks, columns = rank_usable(data, self.max_bins, self.n_jobs)
        shrunk = shrink_heavy_rows(data)
        settings = CartSettings(
            criterion="squared_error" if data.labels is None else "gini",
            n_classes=() if data.labels is None else data.labels.n_classes,
            columns=columns,
            max_features=_settings.count_features(self.max_features, max(len(columns), 1)),
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_split_size=_settings.resolve_min_samples(
                self.min_samples_split, shrunk, unlimited=2
            ),
            min_leaf_size=_settings.resolve_min_samples(self.min_samples_leaf, shrunk, unlimited=1),
            min_leaf_fraction=self.min_weight_fraction_leaf,
        )
        sampler = sampler or BootstrapSampler.of(data, ranks, columns)
        bags = Bags.of(data, sampler, self._row_class_weight())
        return BaggingContext.of(data, ranks, bags, settings)
