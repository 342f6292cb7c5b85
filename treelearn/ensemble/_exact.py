"""Gradient boosting with an exact search for splits."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from treelearn._data.parameters import Constraint, OneOf
from treelearn.ensemble._boosting import Booster
from treelearn.ensemble._boosting_docs import describe_booster
from treelearn.ensemble._boosting_tasks import (
    CLASSIFIER_CONSTRAINTS,
    REGRESSOR_CONSTRAINTS,
    BoostingClassifier,
    BoostingRegressor,
)

_CONSTRAINTS = {
    **Booster._constraints,
    **{
        name: Booster._constraints[name] | OneOf("auto")
        for name in ("min_child_weight", "l2_regularization")
    },
}

_PARAMETERS = """\
    learning_rate : float, default=0.1
        The factor on each leaf's step.
    max_features : int, float, {"sqrt", "log2"}, default=1.0
        How many of its tree's columns, or what fraction of them, each node draws.
    subsample : float, default=1.0
        The average fraction of the rows from which a round's splits are chosen.
    sampling_method : {"uniform", "gradient"}, default="uniform"
        Whether all rows have the same probability under ``subsample``, or one that follows their
        gradient. The second loses less accuracy at a small fraction.
    n_iter_no_change : int, default=10
        The number of rounds to wait for a better validation score.
    max_depth : int, default=6
        The maximum depth of a tree. None sets no limit.
    max_leaf_nodes : int, default=None
        The maximum number of leaves in a tree. The splits of highest gain are made first.
    min_samples_leaf : int or float, default=1
        The minimum size of a leaf, as a sum of sample weights or a fraction of their total. 1 never
        blocks a split.
    min_child_weight : float or "auto", default="auto"
        The minimum sum of hessians in a leaf. ``"auto"`` is 1, or less if the loss has very small
        hessians, as it has for a Poisson rate in small units.
    min_split_gain : float, default=0.0
        The cost of a leaf. After growth, splits that gain less are pruned from the bottom up. As
        in XGBoost, gain is twice the fall in total loss.
    l2_regularization : float or "auto", default="auto"
        The amount that is added to each leaf's sum of hessians. ``"auto"`` is as it is for
        ``min_child_weight``."""


_ROUNDS = """\
    n_estimators : int, default=100
        The maximum number of rounds. A round adds one tree for each output of a regressor, one for
        two classes, and otherwise one for each class."""


class GBDTClassifier(BoostingClassifier):
    __doc__ = f"""Gradient-boosted trees for classification, which try every cut of a raw table.

{describe_booster(_ROUNDS, _PARAMETERS, is_classifier=True)}

    Examples
    --------
    >>> from treelearn import GBDTClassifier
    >>> X = [["card", 20.0], ["cash", 900.0], ["card", None], ["cash", 35.0]] * 25
    >>> y = ["fine", "check", "check", "fine"] * 25
    >>> model = GBDTClassifier().fit(X, y)
    >>> model.predict([["cash", 700.0], ["card", 20.0]]).tolist()
    ['check', 'fine']
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_CONSTRAINTS,
        **CLASSIFIER_CONSTRAINTS,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str | Callable[..., Any] = "log_loss",
        learning_rate: float = 0.1,
        max_depth: int | None = 6,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        l1_regularization: float = 0.0,
        subsample: float = 1.0,
        sampling_method: str = "uniform",
        max_features_per_tree: float | str | None = 1.0,
        max_features: float | str | None = 1.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        offset: Any = None,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] = "loss",
        validation_fraction: float = 0.1,
        cv: Any = None,
        n_iter_no_change: int = 10,
        tol: float = 0.0,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())


class GBDTRegressor(BoostingRegressor):
    __doc__ = f"""Gradient-boosted trees for regression, which try every cut of a raw table.

{describe_booster(_ROUNDS, _PARAMETERS, is_classifier=False)}

    Examples
    --------
    >>> from treelearn import GBDTRegressor
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", 140]] * 25
    >>> model = GBDTRegressor().fit(X, [100, 120, 300, 340] * 25)
    >>> model.predict([["house", 150]]).round().tolist()
    [340.0]
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_CONSTRAINTS,
        **REGRESSOR_CONSTRAINTS,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str | Callable[..., Any] = "squared_error",
        quantile: float | Sequence[float] = 0.5,
        huber_delta: float | str = "auto",
        tweedie_power: float = 1.5,
        learning_rate: float = 0.1,
        max_depth: int | None = 6,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        l1_regularization: float = 0.0,
        subsample: float = 1.0,
        sampling_method: str = "uniform",
        max_features_per_tree: float | str | None = 1.0,
        max_features: float | str | None = 1.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        offset: Any = None,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] = "loss",
        validation_fraction: float = 0.1,
        cv: Any = None,
        n_iter_no_change: int = 10,
        tol: float = 0.0,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())
