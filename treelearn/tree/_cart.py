"""Classification and regression trees."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from treelearn._base import ProbabilityClassifier
from treelearn._data.parameters import CLASS_WEIGHT, Constraint, OneOf
from treelearn.tree._cart_base import BaseCART

_PARAMETERS = """\
    splitter : {"best", "random"}, default="best"
        Whether each column's candidate is its best split, or one drawn at random.
    max_depth : int, default=None
        The maximum depth of the tree. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum size of a node that is split. Sizes are sums of sample weights, and a float is
        a fraction of the total. 2 never blocks a split.
    min_samples_leaf : int or float, default=1
        The minimum size of a leaf, counted in the same way. 1 never blocks a split.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total weight in a leaf.
    max_features : int, float, {"sqrt", "log2"}, default=None
        How many columns, or what fraction of them, each node draws. It draws more only if all of
        those are constant. None examines every column.
    random_state : int or RandomState, default=None
        Seeds the draws of columns, random splits and folds. Without any of those the tree does
        not depend on it: of tied splits, the first column and the lowest threshold win.
    max_leaf_nodes : int, default=None
        Split the leaf with the highest gain first, until there are this many.
    min_impurity_decrease : float, default=0.0
        A split must decrease the impurity, times the node's fraction of the total weight, by at
        least this much.
    min_impurity : float, default=0.0
        A node whose impurity is no more than this is a leaf.
    ccp_alpha : float or {"cv", "cv_1se"}, default=0.0
        The cost of a leaf in cost-complexity pruning; 0 prunes nothing. ``"cv"`` takes the value
        with the least cross-validated loss, and ``"cv_1se"`` the smallest tree within one
        standard error of that.
    cv : int, cross-validation splitter or list of splits, default=10
        The folds that choose ``ccp_alpha``. An integer makes that many folds at random, and keeps
        the copies of a row in one fold.
    monotonic_cst : array-like or dict, default=None
        For each column, or by column name: 1 if predictions must not fall as it rises, -1 if they
        must not rise, else 0. It needs one output; a classifier needs two classes, and constrains
        the probability of the second.
    max_bins : int, default=None
        Split numeric columns only between this many bins of about equal weight. None is exact.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Unordered categories, and text that is not numbers or dates, are always split by subsets of
        their categories. Names, positions or a mask add other columns to them."""

_ATTRIBUTES = """\
    tree_ : object
        The tree in scikit-learn's :ref:`arrays <tree-arrays>`, which are read-only. It exists only
        if every split compares a column of numbers with a threshold.
    n_outputs_ : int
        The number of columns of ``y``.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the total decrease in impurity.
    max_features_ : int
        The number of columns that each node draws.
    ccp_alpha_ : float
        The value of ``ccp_alpha`` with which the tree was pruned.
    cv_results_ : dict of ndarray
        This exists only if cross-validation chose ``ccp_alpha``. For each tree on the pruning path,
        it holds ``ccp_alpha``, ``n_leaves``, and the held-out ``mean_loss`` with its
        ``standard_error``. The loss is a classifier's error rate, or a regressor's criterion."""


class CARTClassifier(ProbabilityClassifier, BaseCART):
    __doc__ = f"""A binary classification tree that fits a raw table.

    It takes the parameters of :class:`sklearn.tree.DecisionTreeClassifier`. It also splits
    categories by subsets, learns a side for missing values, and can choose its own pruning.

    Parameters
    ----------
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
        The impurity that splits reduce. The last two are the same, in bits.
{_PARAMETERS}
    class_weight : dict, list of dict or "balanced", default=None
        A factor on the weights of each class, with one dict for each output. ``"balanced"`` makes
        the classes weigh the same. It does not change the sizes of nodes.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several outputs
        The sorted labels.
    n_classes_ : int, or an ndarray for several outputs
        The number of classes.
{_ATTRIBUTES}

    Examples
    --------
    >>> from treelearn import CARTClassifier
    >>> X = [["sunny", 30.0], ["sunny", 18.0], ["rain", 19.0], ["fog", None], ["rain", 16.0]]
    >>> y = ["go", "go", "stay", "go", "stay"]
    >>> tree = CARTClassifier().fit(X, y)
    >>> tree.predict([["rain", 25.0], ["fog", 12.0]]).tolist()
    ['stay', 'go']
    >>> tree.get_n_leaves()
    2
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BaseCART._constraints,
        "criterion": OneOf("gini", "entropy", "log_loss"),
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_impurity: float = 0.0,
        ccp_alpha: float | str = 0.0,
        cv: Any = 10,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())

    @property
    def n_classes_(self) -> Any:
        """The number of classes of each output."""
        return self._count_classes()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class CARTRegressor(RegressorMixin, BaseCART):
    __doc__ = f"""A binary regression tree that fits a raw table.

    It takes the parameters of :class:`sklearn.tree.DecisionTreeRegressor`. It also splits
    categories by subsets, learns a side for missing values, and can choose its own pruning.

    Parameters
    ----------
    criterion : {{"squared_error", "absolute_error", "poisson"}}, default="squared_error"
        The impurity that splits reduce: the variance, the mean distance from the median, or half
        the mean Poisson deviance. ``"friedman_mse"`` is another name for the first.
{_PARAMETERS}

    Attributes
    ----------
{_ATTRIBUTES}

    Examples
    --------
    >>> from treelearn import CARTRegressor
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", 140]]
    >>> tree = CARTRegressor(max_depth=1).fit(X, [100, 120, 300, 340])
    >>> tree.predict([["house", 60]]).tolist()
    [320.0]
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BaseCART._constraints,
        "criterion": OneOf("squared_error", "absolute_error", "poisson", "friedman_mse"),
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_impurity: float = 0.0,
        ccp_alpha: float | str = 0.0,
        cv: Any = 10,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the mean, or under absolute error the median, of the row's leaf.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        values = self._predict_values(X)
        return values[:, 0] if self.n_outputs_ == 1 else values
