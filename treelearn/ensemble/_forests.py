"""Random forests and extremely randomised trees."""

import re
from typing import Any

from treelearn.ensemble._bagging import ForestClassifier, ForestRegressor

_CLASSIFIER_PARAMETERS = """\
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. The last two are the same, and are measured in bits.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        A factor on the weights of each class, with one dict for each output. ``"balanced"`` makes
        the classes weigh the same in the table, and ``"balanced_subsample"`` in each tree's
        sample too. Trees draw rows in proportion to the factors, and without a bootstrap they leave
        out some rows of the lighter classes. Only the factors' ratios matter, and 0 removes a
        class's rows.
    voting : {"soft", "hard"}, default="soft"
        Average the trees' probabilities, or their votes for one class each."""

_REGRESSOR_PARAMETERS = """\
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The impurity that splits reduce. ``"friedman_mse"`` is the same as ``"squared_error"``."""

_CLASSIFIER_ATTRIBUTES = """\
    classes_ : ndarray, or a list of them for several outputs
        The sorted labels.
    n_classes_ : int, or an ndarray for several outputs
        The number of classes.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes), or a list of them
        Each row's probabilities from the trees that did not draw it, or NaN if every tree did.
        This is set only with ``oob_score``. If several outputs have equally many classes, the list
        also has the ``shape`` (n_samples, n_classes, n_outputs), and can be indexed by those three
        axes, as in ``[:, 1, :]``."""

_REGRESSOR_ATTRIBUTES = """\
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Each row's prediction from the trees that did not draw it, or NaN if every tree did. This
        is set only with ``oob_score``."""


def document_shared_parameters(*names: str) -> str:
    """Return the entries that a random forest's docstring has for these names."""
    text = _document_parameters(is_classifier=False, bootstrap=True)
    entries = {entry.split()[0]: entry for entry in re.findall(r"    \w+ : .*(?:\n {8}.*)+", text)}
    return "\n".join(entries[name] for name in names)


def _document_parameters(*, is_classifier: bool, bootstrap: bool) -> str:
    """Return the Parameters and Attributes sections of a forest's docstring."""
    max_features, score, error = (
        ('"sqrt"', "accuracy", "error rate") if is_classifier else ("1.0", "R2", "squared error")
    )
    return f"""\
    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
{_CLASSIFIER_PARAMETERS if is_classifier else _REGRESSOR_PARAMETERS}
    max_depth : int, default=None
        The maximum depth of a tree. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum size of a node that may be split. A row counts as often as it was drawn, and a
        float is a fraction of the table's total weight. The value 2 never blocks a split.
    min_samples_leaf : int or float, default=1
        The minimum size of a leaf, counted in the same way. The value 1 never blocks a split.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of a tree's total weight that a leaf must have.
    max_features : int, float, {{"sqrt", "log2"}} or None, default={max_features}
        The number or the fraction of columns that each node draws. None takes all of them. Constant
        columns and identifiers are never drawn, and do not count.
    max_leaf_nodes : int, default=None
        Split the leaf with the highest gain first, until a tree has this many leaves.
    min_impurity_decrease : float, default=0.0
        A split must reduce the impurity, times the node's fraction of the weight, by this much.
    bootstrap : bool, default={bootstrap}
        Whether each tree draws its rows with replacement, or takes all of them.
    max_samples : int or float, default=None
        The number of rows that each tree draws, or its ratio to the table's number of rows. None
        means a ratio of 1.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by {score}, or by a function of the true
        and the predicted targets.
    oob_importances : bool, default=False
        Measure each column's importance by shuffling it among the rows that a tree did not draw.
    ccp_alpha : float, default=0.0
        The cost of a leaf in cost-complexity pruning; 0 prunes nothing.
    monotonic_cst : array-like or dict, default=None
        A constraint for each column, by position or by name: 1 if predictions must not fall as the
        column rises, -1 if they must not rise, and otherwise 0. Constraints need a single output
        with at most two classes.
    max_bins : int, default=None
        Cut numeric columns only between this many bins, such as 255, which is quicker on large
        tables. None allows a cut between any two values.
    categorical_features : {{"from_dtype", "all"}} or array-like, default="from_dtype"
        Unordered categories, and text that is not numbers or dates, are always split by subsets of
        their categories. Give names, positions or a mask to treat other columns as categorical too.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to ``n_estimators``.
    n_jobs : int, default=-1
        The number of threads, or of workers of the joblib backend that is set. -1 uses all. The
        forest does not depend on it.
    random_state : int or RandomState, default=None
        The seed for the draws of rows, columns and cuts.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list
        The trees, as fitted CART estimators.
    estimator_ : estimator
        An unfitted CART that has the trees' parameters.
    estimators_samples_ : list of ndarray
        For each tree, the positions of the rows that it drew, once for each draw.
{_CLASSIFIER_ATTRIBUTES if is_classifier else _REGRESSOR_ATTRIBUTES}
    oob_score_ : float
        The score of the out-of-bag predictions. This is set only with ``oob_score``.
    oob_importances_, oob_importances_std_ : ndarray of shape (n_features,)
        The mean and the standard deviation, over the trees, of the rise in {error} when a
        column is shuffled. These are set only with ``oob_importances``.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the total fall in impurity. It favours columns with many values.
    n_outputs_ : int
        The number of columns of ``y``.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any.
    max_features_ : int
        The number of columns that each node draws."""


class RandomForestClassifier(ForestClassifier):
    __doc__ = f"""A random forest for classification, which fits a raw table.

    Each tree grows on a bootstrap sample, and each node takes the best split among a few columns.
    It takes the parameters of :class:`sklearn.ensemble.RandomForestClassifier`.

{_document_parameters(is_classifier=True, bootstrap=True)}

    Examples
    --------
    >>> from treelearn import RandomForestClassifier
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", None]] * 5
    >>> forest = RandomForestClassifier(random_state=0).fit(X, ["rent", "rent", "own", "own"] * 5)
    >>> forest.predict([["house", 90]]).tolist()
    ['own']
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importances: bool = False,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        voting: str = "soft",
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


class RandomForestRegressor(ForestRegressor):
    __doc__ = f"""A random forest for regression, which fits a raw table.

    Each tree grows on a bootstrap sample, and each node takes the best split among a few columns.
    It takes the parameters of :class:`sklearn.ensemble.RandomForestRegressor`.

{_document_parameters(is_classifier=False, bootstrap=True)}

    Examples
    --------
    >>> from treelearn import RandomForestRegressor
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", None]] * 5
    >>> forest = RandomForestRegressor(random_state=0).fit(X, [100, 100, 300, 300] * 5)
    >>> forest.predict([["house", 90]]).round(-2).tolist()
    [300.0]
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importances: bool = False,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    __doc__ = f"""A forest of classification trees with random cuts, which fits a raw table.

    A node tries one random cut in each column that it draws, and takes the best of those cuts.
    It takes the parameters of :class:`sklearn.ensemble.ExtraTreesClassifier`.

{_document_parameters(is_classifier=True, bootstrap=False)}

    Examples
    --------
    >>> from treelearn import ExtraTreesClassifier
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", None]] * 5
    >>> forest = ExtraTreesClassifier(random_state=0).fit(X, ["rent", "rent", "own", "own"] * 5)
    >>> forest.predict([["house", 90]]).tolist()
    ['own']
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importances: bool = False,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        voting: str = "soft",
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreesRegressor(ForestRegressor):
    __doc__ = f"""A forest of regression trees with random cuts, which fits a raw table.

    A node tries one random cut in each column that it draws, and takes the best of those cuts.
    It takes the parameters of :class:`sklearn.ensemble.ExtraTreesRegressor`.

{_document_parameters(is_classifier=False, bootstrap=False)}

    Examples
    --------
    >>> from treelearn import ExtraTreesRegressor
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", None]] * 5
    >>> forest = ExtraTreesRegressor(random_state=0).fit(X, [100, 100, 300, 300] * 5)
    >>> forest.predict([["house", 90]]).round(-2).tolist()
    [300.0]
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importances: bool = False,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())
