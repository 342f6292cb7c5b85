"""Deep forests: cascades of forests."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from treelearn._base import ProbabilityClassifier
from treelearn._data.identifiers import check_distinct_labels
from treelearn._data.parameters import CLASS_WEIGHT, SPLITTER, Constraint, Integer, OneOf, Real
from treelearn._data.sampling.duplicates import DuplicateGroups
from treelearn._data.sampling.splitting import UserSplits
from treelearn._model.cascade import Cascade
from treelearn._train.bagging.bagging import rank_usable
from treelearn._train.bagging.cascading import CascadeGrower, GrownLayer, choose_step
from treelearn.ensemble._deep_base import FOREST_PARAMETERS, BaseDeepEstimator

_CLASS_WEIGHT = """
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class, in the draws of rows, in the trees and in the score.
        Only the factors' ratios matter."""
_CLASSES = """
    classes_ : ndarray
        The sorted labels."""


def _document_parameters(*, is_classifier: bool) -> str:
    """Return the part of a deep forest's docstring that follows its summary line."""
    return f"""\
    Each layer has random and completely random forests. A forest's prediction for a row is called
    its vector, and each layer reads the table and the vectors of the layer before. The vectors of a
    training row come from trees that did not see it. Layers are added while the score of those
    vectors rises, and the cascade is then cut back to the best layer.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees in each forest.
    n_random_forests : int, default=2
        The number of random forests in a layer.
    n_completely_random_forests : int, default=2
        The number of forests in a layer whose nodes cut one random column at a random place.
    cv : int, splitter or list of (train, test) indices, default=None
        None takes the vectors from out-of-bag rows, and from folds only where nearly every tree
        drew the row. Otherwise each fold grows a forest of its own for them. Rows with equal
        inputs are always held out together.
    max_layers : int, default=20
        The maximum number of layers to grow.
    n_iter_no_change : int, default=1
        Stop after this many layers in a row that did not beat the best by ``tol``.
    tol : float, default=0.002
        The rise in score that is worth another layer.
    min_samples_leaf : int or float, default=1
        The minimum size of a leaf. A float is a fraction of the table's total weight.
{FOREST_PARAMETERS}{_CLASS_WEIGHT * is_classifier}

    Attributes
    ----------
    n_layers_ : int
        The number of layers that were kept.
    validation_score_ : ndarray
        The held-out R2 of each layer that was grown. For classes, that is the Brier skill score.\
{_CLASSES * is_classifier}
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the gain in the last layer. The gain of a split on a vector is
        credited to the columns from which that vector was predicted.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any."""


class BaseDeepForest(BaseDeepEstimator):
    """A cascade of forests, which adds layers until its held-out score stops rising."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BaseDeepEstimator._constraints,
        "cv": OneOf(None) | Integer(2) | SPLITTER,
        "max_layers": Integer(1, 2**31 - 1),
        "n_iter_no_change": Integer(1),
        "tol": Real(0),
    }
    cv: Any
    max_layers: int
    n_iter_no_change: int
    tol: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the layers.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : array-like of shape (n_samples,)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts, or relative weights; see :doc:`/input`.
        groups : array-like of shape (n_samples,), default=None
            An id of any type for each row, such as its customer. A row's vectors come from trees
            that saw no row of its group, and a column that only names the group is ignored.

        Returns
        -------
        self
        """
        with self._fitting(), self._open_trainer(None) as trainer:
            kinds = self._list_forest_kinds()
            data = self._read_training_data(X, y, sample_weight, groups=groups)
            check_distinct_labels(data, len(kinds) * self.n_estimators * data.table.n_rows)
            duplicates = DuplicateGroups.of(data, rank_usable(data, self.max_bins, self.n_jobs)[1])
            folds = self.cv
            if not (folds is None or isinstance(folds, int | np.integer)):
                folds = duplicates.read_folds(UserSplits(self.cv, X, y, groups), data)
            grower = CascadeGrower(
                data=data,
                duplicates=duplicates,
                trainer=trainer,
                kinds=kinds,
                n_trees=self.n_estimators,
                folds=folds,
                step=choose_step(data.targets),
                make_context=self._make_context,
            )
            grown: list[GrownLayer] = []
            best = n_stalled = 0
            new_layers = islice(grower.grow_layers(self._draw_seed()), self.max_layers)
            for index, last in enumerate(new_layers):
                grown.append(last)
                trainer.progress.set_postfix(layer=index + 1, score=last.score)
                rise = last.score - grown[best].score
                n_stalled = n_stalled + 1 if index and rise <= self.tol else 0
                best = index if rise > 1e-9 else best
                # The score cannot exceed 1, so within `tol` of that no layer can gain enough.
                is_near_perfect = last.score + self.tol >= 1
                if n_stalled >= self.n_iter_no_change or is_near_perfect or last.misleads:
                    break
            layers = [each.layer for each in grown[: best + 1]]
            importances = grown[best].importances
            self._model = Cascade(data.schema, layers, duplicates.known, grower.step, importances)
            self.n_layers_ = len(layers)
            self.validation_score_ = np.array([each.score for each in grown])
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Find the vectors of the last layer, to feed another model.

        A row that was in training has the vectors of trees that did not see it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_forests * n_values)
            Each forest in turn gives the probability of each class, or its predicted number.
        """
        table = self._read_table(X)
        return self._model.transform(table, self.n_jobs)

    def _name_vectors(self) -> Sequence[str]:
        return [f"forest{index}" for index in range(len(self._model.layers[-1].forests))]

    def _predict_values(self, X: Any) -> NDArray[np.float64]:
        return self._fitted_model().predict_raw(self._read_table(X), self.n_jobs)


class DeepForestClassifier(ProbabilityClassifier, BaseDeepForest):
    __doc__ = f"""A cascade of forests for classification, which fits a raw table.

{_document_parameters(is_classifier=True)}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treelearn import DeepForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> cascade = DeepForestClassifier(20, random_state=0).fit(X[::2], y[::2])
    >>> cascade.score(X[1::2], y[1::2]) > 0.9
    True
    >>> cascade.transform(X).shape
    (150, 12)
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BaseDeepForest._constraints,
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        n_random_forests: int = 2,
        n_completely_random_forests: int = 2,
        cv: Any = None,
        max_layers: int = 20,
        n_iter_no_change: int = 1,
        tol: float = 2e-3,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        max_features: float | str | None = "sqrt",
        max_bins: int | None = 255,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())


class DeepForestRegressor(RegressorMixin, BaseDeepForest):
    __doc__ = f"""A cascade of forests for regression, which fits a raw table.

{_document_parameters(is_classifier=False)}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from treelearn import DeepForestRegressor
    >>> X, y = make_friedman1(400, random_state=0)
    >>> cascade = DeepForestRegressor(20, random_state=0).fit(X[:300], y[:300])
    >>> cascade.score(X[300:], y[300:]) > 0.6
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        n_random_forests: int = 2,
        n_completely_random_forests: int = 2,
        cv: Any = None,
        max_layers: int = 20,
        n_iter_no_change: int = 1,
        tol: float = 2e-3,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        max_features: float | str | None = "sqrt",
        max_bins: int | None = 255,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the mean of the last layer's trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._predict_values(X)[:, 0]
