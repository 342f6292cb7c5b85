"""Gradient boosting on histograms."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from treelearn._data.parameters import ARRAY_LIKE, Constraint, Integer, OneOf
from treelearn._train.boosting.members import KindList, MemberList
from treelearn._train.boosting.presets import PRESETS
from treelearn.ensemble._boosting import Booster
from treelearn.ensemble._boosting_docs import describe_booster
from treelearn.ensemble._boosting_tasks import (
    CLASSIFIER_CONSTRAINTS,
    REGRESSOR_CONSTRAINTS,
    BoostingClassifier,
    BoostingRegressor,
)

_MAY_BE_AUTO = (
    "n_estimators",
    "learning_rate",
    "max_leaf_nodes",
    "max_depth",
    "min_samples_leaf",
    "min_child_weight",
    "l2_regularization",
    "max_features",
    "n_iter_no_change",
    "subsample",
    "sampling_method",
)
_CONSTRAINTS = {
    **Booster._constraints,
    **{name: Booster._constraints[name] | OneOf("auto") for name in _MAY_BE_AUTO},
    "grow_policy": OneOf("auto", "leafwise", "depthwise", "oblivious"),
    "max_bins": Integer(2, 65_535) | OneOf("auto"),
    "effort": OneOf("fast", "balanced", "best"),
    "text_features": OneOf("auto", None) | ARRAY_LIKE,
    "derived_features": OneOf("auto", None) | KindList(),
    "preset": OneOf("auto", None, *PRESETS) | MemberList(),
    "categorical_method": OneOf("auto", "partition", "ordered"),
}

_ROUNDS = """\
    n_estimators : int or "auto", default="auto"
        The maximum number of rounds. ``"auto"`` tunes it, and the other parameters that are
        ``"auto"``, by cross-validation inside the training rows. With a number and the default
        ``effort``, or with fewer than 100 rows, nothing is tuned, and those parameters take the
        untuned values given below."""

_PARAMETERS = """\
    effort : {"fast", "balanced", "best"}, default="balanced"
        How much time the tuning takes. ``"fast"`` finds the number of rounds by one early-stopped
        fit. ``"balanced"`` tries a few candidates and averages the good ones. ``"best"`` tries more
        of them, at a lower learning rate. See :doc:`/defaults`.
    preset : str, None or list of dicts, default="auto"
        The trees that the rounds take in turn: ``"usual"``, ``"smooth"``, ``"deep"``, ``"mixed"``,
        ``"random"`` or ``"forest"``. None is the untuned tree, and a list describes an average, as
        in ``best_params_``. ``"auto"`` leaves the choice to the tuning. The untuned value is None.
    derived_features : list of str, None or "auto", default="auto"
        The kinds of column that may be derived: ``"statistics"`` and ``"combinations"`` of
        categories, ``"calendar"`` parts, ``"text"`` columns, ``"arithmetic"`` of two numbers, and a
        ``"linear"`` score. None allows no kind. ``"auto"`` allows all of them, or under
        ``effort="fast"`` only statistics, calendar parts and text. The untuned value is the first
        two, as far as ``categorical_method`` asks for them. A table of under 100 rows is not tuned,
        but still gets calendar parts and words.
    text_features : array-like, None or "auto", default="auto"
        The columns of free text, as names, positions or a mask. ``"auto"`` finds them, if
        ``derived_features`` allows ``"text"``. None reads no column as words.
    learning_rate : float or "auto", default="auto"
        The factor on each leaf's step. The untuned value is 0.1.
    grow_policy : {"auto", "leafwise", "depthwise", "oblivious"}, default="auto"
        Whether to split the leaves of highest gain first, those nearest the root first, or all
        leaves at one depth by the same test. The untuned value is ``"leafwise"``. A tuned
        ``"auto"`` alternates leaf-wise and oblivious trees, and for three or more classes grows one
        tree with vector leaves in each round.
    max_leaf_nodes : int, None or "auto", default="auto"
        The maximum number of leaves in a tree. None sets no limit. The untuned value is 31.
    max_depth : int, None or "auto", default="auto"
        The maximum depth of a tree. The untuned value is no limit, or 6 for oblivious trees.
    min_samples_leaf : int, float or "auto", default="auto"
        The minimum size of a leaf, as a sum of sample weights or a fraction of their total. 1 never
        blocks a split. The untuned value is 20, or a twentieth of a table of under 400 rows, and it
        is 1 for oblivious trees.
    min_child_weight : float or "auto", default="auto"
        The minimum sum of hessians in a leaf. ``"auto"`` is 0.001, or less for a Poisson or Tweedie
        target whose mean is below 1.
    min_split_gain : float, default=0.0
        The gain that a split must exceed. As in XGBoost, gain is twice the fall in total loss.
    l2_regularization : float or "auto", default="auto"
        The amount that is added to each leaf's sum of hessians. The untuned value is 0.
    max_features : int, float, {"sqrt", "log2", "auto"}, default="auto"
        The number or fraction of its tree's columns, derived ones included, that each node draws.
        An oblivious tree draws once for each depth. The untuned value is all of them.
    max_bins : int or "auto", default="auto"
        The maximum number of bins, of about equal weight, in a numeric column. Training is slower
        with more than 255. ``"auto"`` is 255, or fewer for a tuned classifier of a small table.
    categorical_method : {"auto", "partition", "ordered"}, default="auto"
        ``"partition"`` splits a column's categories in two by their mean gradient. ``"ordered"``
        replaces columns, and combinations of them, by mean targets and counts. ``"auto"`` chooses
        for each column.
    subsample : float or "auto", default="auto"
        The average fraction of the rows from which a round's splits are chosen. The untuned value
        is all of them. With a preset, ``"auto"`` draws a sample from a large table, and still
        computes the leaves' values from all the rows. :doc:`/defaults` gives the rule.
    sampling_method : {"auto", "uniform", "gradient"}, default="auto"
        Whether all rows have the same probability of being drawn, or one that follows their
        gradient. The second loses less accuracy at a small fraction. ``"auto"`` is ``"gradient"``
        where ``subsample="auto"`` samples a large table, and otherwise ``"uniform"``.
    n_iter_no_change : int or "auto", default="auto"
        The number of rounds to wait for a better validation score. ``"auto"`` is 100 with a
        preset, and 10 without one or under ``effort="fast"``."""

_ATTRIBUTES = """
    best_params_ : dict
        Parameters that fit an equally good model without tuning or early stopping, as in
        ``clone(model).set_params(**model.best_params_)``.
    settings_ : dict
        What was chosen: ``"learning_rate"``, ``"n_estimators"``, the ``"trees"`` that rounds take
        in turn, ``"vector_leaves"``, and the columns and combinations that are ``"ordered"``."""


class HistGBDTClassifier(BoostingClassifier):
    __doc__ = f"""Gradient-boosted trees for classification, grown on histograms of a raw table.

{describe_booster(_ROUNDS, _PARAMETERS, _ATTRIBUTES, is_classifier=True)}

    Examples
    --------
    >>> from treelearn import HistGBDTClassifier
    >>> X = [["card", 20.0], ["cash", 900.0], ["card", None], ["cash", 35.0]] * 25
    >>> y = ["fine", "check", "check", "fine"] * 25
    >>> model = HistGBDTClassifier().fit(X, y)
    >>> model.predict([["cash", 700.0], ["card", 20.0]]).tolist()
    ['check', 'fine']
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_CONSTRAINTS,
        **CLASSIFIER_CONSTRAINTS,
    }

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        loss: str | Callable[..., Any] = "log_loss",
        effort: str = "balanced",
        preset: Any = "auto",
        learning_rate: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | str | None = "auto",
        grow_policy: str = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        max_bins: int | str = "auto",
        categorical_method: str = "auto",
        l1_regularization: float = 0.0,
        subsample: float | str = "auto",
        sampling_method: str = "auto",
        max_features_per_tree: float | str | None = 1.0,
        max_features: float | str | None = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        offset: Any = None,
        text_features: Any = "auto",
        derived_features: Any = "auto",
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] = "loss",
        validation_fraction: float = 0.1,
        cv: Any = None,
        n_iter_no_change: int | str = "auto",
        tol: float = 0.0,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())


class HistGBDTRegressor(BoostingRegressor):
    __doc__ = f"""Gradient-boosted trees for regression, grown on histograms of a raw table.

{describe_booster(_ROUNDS, _PARAMETERS, _ATTRIBUTES, is_classifier=False)}

    Examples
    --------
    >>> from treelearn import HistGBDTRegressor
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", 140]] * 25
    >>> model = HistGBDTRegressor().fit(X, [100, 120, 300, 340] * 25)
    >>> model.predict([["house", 150]]).round().tolist()
    [340.0]
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_CONSTRAINTS,
        **REGRESSOR_CONSTRAINTS,
    }

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        loss: str | Callable[..., Any] = "squared_error",
        quantile: float | Sequence[float] = 0.5,
        huber_delta: float | str = "auto",
        tweedie_power: float = 1.5,
        effort: str = "balanced",
        preset: Any = "auto",
        learning_rate: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | str | None = "auto",
        grow_policy: str = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        max_bins: int | str = "auto",
        categorical_method: str = "auto",
        l1_regularization: float = 0.0,
        subsample: float | str = "auto",
        sampling_method: str = "auto",
        max_features_per_tree: float | str | None = 1.0,
        max_features: float | str | None = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        offset: Any = None,
        text_features: Any = "auto",
        derived_features: Any = "auto",
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] = "loss",
        validation_fraction: float = 0.1,
        cv: Any = None,
        n_iter_no_change: int | str = "auto",
        tol: float = 0.0,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())
