"""The classification tree with the fewest training errors."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from tqdm.auto import tqdm

from treelearn._base import ProbabilityClassifier
from treelearn._data.identifiers import check_distinct_labels, warn_about_identifiers
from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    CLASS_WEIGHT,
    N_JOBS,
    Boolean,
    Constraint,
    Integer,
    OneOf,
    Real,
)
from treelearn._model.model import Model
from treelearn._runtime.threads import count_threads
from treelearn._settings import MIN_SAMPLES_LEAF, resolve_min_samples
from treelearn._train.optimal.fitting import fit_optimal_tree
from treelearn.tree._single import SingleTree

# ``max_work`` counts this many units of the search's work as one.
_WORK_UNIT = 1e9


class OptimalTreeClassifier(ProbabilityClassifier, SingleTree):
    """The binary tree with the least training error within a depth, for a raw table.

    It minimises the weighted fraction of misclassified rows, plus ``complexity_cost`` for each
    split. It searches every threshold, with missing values on either side. The search starts from
    the tree of :class:`CARTClassifier`, so one that is cut short is never worse than that.

    Parameters
    ----------
    max_depth : int, default=3
        The maximum depth of the tree, from 1 to 20. Each further level makes the search many
        times as long.
    complexity_cost : float, default=0.0
        The cost of a split, as a fraction of the total weight. At 0.01, a subtree is kept only if
        it lowers the training error by more than a percentage point for each of its splits.
    min_samples_leaf : int or float, default=1
        Each leaf must hold this many rows, or this fraction of them. Rows count by their
        ``sample_weight``, without ``class_weight``. The search is still exact, but slower.
    min_weight_fraction_leaf : float, default=0.0
        Each leaf must hold this fraction of the total weight, which includes ``class_weight``.
    max_work : float or None, default=20.0
        The search stops after this much work, and keeps its best tree. One unit takes one to
        three seconds on one core. Work is counted in operations, so the tree does not depend on
        the machine. None searches to the end, however long that takes.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class. ``"balanced"`` makes the classes weigh the same.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Unordered categories, and text that is not numbers or dates, are always categorical. Names,
        positions or a mask add other columns to them. Of up to six categories, counting missing
        as one, every subset is searched. Of more, each category is searched against the rest,
        and so is each subset that CART's tree uses.
    n_jobs : int, default=-1
        The number of threads; -1 uses every core. It does not change the tree.
    verbose : int, default=0
        If positive, show a progress bar with the work done and the least cost so far.

    Attributes
    ----------
    is_optimal_ : bool
        Whether it was proved that no tree of the searched splits costs less.
    classes_ : ndarray
        The sorted labels.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the total decrease in Gini impurity.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treelearn import OptimalTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = OptimalTreeClassifier(max_depth=3).fit(X, y)
    >>> int((tree.predict(X) != y).sum()), tree.is_optimal_
    (1, True)
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "max_depth": Integer(1, 20),
        "complexity_cost": Real(0, 1),
        "min_samples_leaf": MIN_SAMPLES_LEAF,
        "min_weight_fraction_leaf": Real(0, 0.5),
        "max_work": OneOf(None) | Real(0),
        "class_weight": CLASS_WEIGHT,
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
        "verbose": Integer(0) | Boolean(),
    }
    #: This names the impurity that the nodes record. The search does not use it.
    _criterion = "gini"
    max_depth: int
    complexity_cost: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_work: float | None
    n_jobs: int | None
    verbose: int

    def __init__(
        self,
        *,
        max_depth: int = 3,
        complexity_cost: float = 0.0,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_work: float | None = 20.0,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = -1,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return self._count_classes()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the best tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : array-like of shape (n_samples,)
            The labels, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            The cost of misclassifying each row. A whole weight of k is k copies of the row.

        Returns
        -------
        self
        """
        with self._fitting():
            data = self._read_training_data(X, y, sample_weight)
            depth = int(self.max_depth)
            check_distinct_labels(data, 2 * min(2**depth, data.table.n_rows))
            warn_about_identifiers(data)
            max_work = math.inf if self.max_work is None else float(self.max_work) * _WORK_UNIT
            with _show_progress(type(self).__name__, max_work, self.verbose) as report:
                tree, self.is_optimal_ = fit_optimal_tree(
                    data,
                    max_depth=depth,
                    complexity_cost=float(self.complexity_cost),
                    min_leaf_size=resolve_min_samples(self.min_samples_leaf, data, unlimited=1),
                    min_leaf_fraction=float(self.min_weight_fraction_leaf),
                    max_work=max_work,
                    n_threads=count_threads(self.n_jobs),
                    report=report,
                )
            self._model = Model(data.schema, tree, np.zeros(tree.value.shape[1]))
        return self


@contextmanager
def _show_progress(
    label: str, max_work: float, verbose: int
) -> Iterator[Callable[[float, float], None]]:
    """Yield a function that takes the work done and the least cost, and shows them if verbose."""
    if not verbose:
        yield lambda work, cost: None
        return
    total = max_work / _WORK_UNIT if max_work < math.inf else None
    with tqdm(desc=label, total=total, unit=" work", unit_scale=True, miniters=0) as bar:

        def report(work: float, cost: float) -> None:
            bar.set_postfix_str(f"cost={cost:.5f}", refresh=False)
            bar.update(max(min(work, max_work) / _WORK_UNIT - bar.n, 0))

        yield report
