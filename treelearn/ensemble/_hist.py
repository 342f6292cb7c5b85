"""Gradient boosting on histograms."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from treelearn import _settings
from treelearn._data.parameters import Integer, OneOf, Rule
from treelearn._data.training import TrainingData
from treelearn._grow.hist.bins import bin_table
from treelearn._grow.hist.grower import HistGrower
from treelearn._grow.losses import Loss
from treelearn._runtime.team import Team
from treelearn.ensemble._boosting import (
    CLASSIFIER_RULES,
    REGRESSOR_RULES,
    Booster,
    BoostingClassifier,
    BoostingRegressor,
)
from treelearn.ensemble._boosting_docs import describe_booster

# Under min_samples_leaf="auto" a leaf has this size, unless that leaves room for too few.
_USUAL_LEAF_SIZE = 20
_FEWEST_LEAVES = 20

_PARAMETERS = """\
    max_leaf_nodes : int, default=31
        The most leaves in a tree. None sets no limit.
    max_depth : int, default=None
        The most tests on any path. None sets no limit.
    grow_policy : {"auto", "leafwise", "depthwise"}, default="auto"
        Which splits get the leaves that ``max_leaf_nodes`` allows: those of highest gain, or
        those nearest the root. ``"auto"`` leaves the choice to treelearn, which takes the first.
    min_samples_leaf : int, float or "auto", default="auto"
        The least size of a leaf, as a sum of sample weights or a share of their total. 1 never
        blocks a split. ``"auto"`` is 20, or a twentieth of a table of under 400 rows.
    min_child_weight : float, default=1e-3
        The least sum of hessians in a leaf.
    min_split_gain : float, default=0.0
        The gain that a split must exceed. As in XGBoost, gain is twice the fall in total loss.
    l2_regularization : float, default=0.0
        Is added to each leaf's sum of hessians.
    max_bins : int, default=255
        The most bins, of about equal weight, in a numeric column. More than 255 are slower.
    categorical_method : {"auto", "partition"}, default="auto"
        ``"partition"`` splits a column's levels in two by their mean gradient. ``"auto"`` leaves
        the choice to treelearn, which takes that."""


class _HistBooster(Booster):
    _rules: ClassVar[Mapping[str, Rule]] = {
        **Booster._rules,
        "grow_policy": OneOf("auto", "leafwise", "depthwise"),
        "min_samples_leaf": _settings.MIN_SAMPLES_LEAF | OneOf("auto"),
        "max_bins": Integer(2, 65_535),
        "categorical_method": OneOf("auto", "partition"),
    }
    grow_policy: str
    max_bins: int

    def _make_grower(self, data: TrainingData, loss: Loss, team: Team) -> HistGrower:
        min_samples_leaf = self.min_samples_leaf
        if min_samples_leaf == "auto":
            min_samples_leaf = min(_USUAL_LEAF_SIZE, int(data.total_size / _FEWEST_LEAVES))
        settings = replace(
            self._read_settings(data, loss, min_samples_leaf),
            is_depthwise=self.grow_policy == "depthwise",
            min_gain=self.min_split_gain,
        )
        table = bin_table(data, self.max_bins, settings.min_level_size, team)
        return HistGrower(table, data, settings, loss, team)


class HistGBDTClassifier(BoostingClassifier, _HistBooster):
    __doc__ = f"""Gradient-boosted trees for classification, grown on histograms of a raw table.

{describe_booster(_PARAMETERS, is_classifier=True)}

    Examples
    --------
    >>> from treelearn import HistGBDTClassifier
    >>> X = [["card", 20.0], ["cash", 900.0], ["card", None], ["cash", 35.0]] * 25
    >>> y = ["fine", "check", "check", "fine"] * 25
    >>> model = HistGBDTClassifier().fit(X, y)
    >>> model.predict([["cash", 700.0], ["card", 20.0]]).tolist()
    ['check', 'fine']
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**_HistBooster._rules, **CLASSIFIER_RULES}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str | Callable[..., Any] = "log_loss",
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        grow_policy: str = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        categorical_method: str = "auto",
        l1_regularization: float = 0.0,
        subsample: float = 1.0,
        sampling_method: str = "uniform",
        max_features_per_tree: float | str | None = 1.0,
        max_features: float | str | None = 1.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] = "loss",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 0.0,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())


class HistGBDTRegressor(BoostingRegressor, _HistBooster):
    __doc__ = f"""Gradient-boosted trees for regression, grown on histograms of a raw table.

{describe_booster(_PARAMETERS, is_classifier=False)}

    Examples
    --------
    >>> from treelearn import HistGBDTRegressor
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", 140]] * 25
    >>> model = HistGBDTRegressor().fit(X, [100, 120, 300, 340] * 25)
    >>> model.predict([["house", 150]]).round().tolist()
    [340.0]
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**_HistBooster._rules, **REGRESSOR_RULES}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str | Callable[..., Any] = "squared_error",
        quantile: float = 0.5,
        huber_delta: float | str = "auto",
        tweedie_power: float = 1.5,
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        grow_policy: str = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        categorical_method: str = "auto",
        l1_regularization: float = 0.0,
        subsample: float = 1.0,
        sampling_method: str = "uniform",
        max_features_per_tree: float | str | None = 1.0,
        max_features: float | str | None = 1.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] = "loss",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 0.0,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())
