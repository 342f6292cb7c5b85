"""Gradient boosting on histograms."""

from collections.abc import Mapping
from typing import Any, ClassVar

from treelearn import _settings
from treelearn._data.parameters import CLASS_WEIGHT, Integer, OneOf, Rule
from treelearn._data.training import TrainingData
from treelearn._grow.hist.bins import bin_table
from treelearn._grow.hist.grower import HistGrower
from treelearn._grow.hist.settings import HistSettings
from treelearn._grow.losses import Loss
from treelearn._runtime.team import Team
from treelearn.ensemble._boosting import Booster, BoostingClassifier, BoostingRegressor

# Under min_samples_leaf="auto" a leaf has this size, unless that leaves room for too few.
_USUAL_LEAF_SIZE = 20
_FEWEST_LEAVES = 20

_PARAMETERS = """\
    learning_rate : float, default=0.1
        The factor on each leaf's Newton step.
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
    l1_regularization : float, default=0.0
        Shrinks each leaf's sum of gradients toward zero by this much.
    l2_regularization : float, default=0.0
        Is added to each leaf's sum of hessians.
    subsample : float, default=1.0
        The chance that a row takes part in a round.
    max_features : int, float, {"sqrt", "log2"}, default=1.0
        How many columns, or what share of them, each node draws.
    max_bins : int, default=255
        The most bins, of about equal weight, in a numeric column. More than 255 are slower.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Text and categorical columns are always categorical. Names, positions or a mask add other
        columns to them.
    categorical_method : {"auto", "partition"}, default="auto"
        ``"partition"`` splits a column's levels in two by their mean gradient. ``"auto"`` leaves
        the choice to treelearn, which takes that.
    early_stopping : bool or "auto", default="auto"
        Whether to stop once the validation loss no longer falls, and keep the best round.
        ``"auto"`` does so if ``fit`` is given ``X_val``.
    validation_fraction : float, default=0.1
        The share of rows set aside when ``early_stopping=True`` and there is no ``X_val``.
    n_iter_no_change : int, default=10
        The rounds to wait for a lower validation loss.
    warm_start : bool, default=False
        Whether ``fit`` adds rounds to the fitted model, up to ``n_estimators`` in all.
    n_jobs : int, default=-1
        The most threads to use; -1 is all cores. The model does not depend on it.
    random_state : int or RandomState, default=None
        Seeds the draws of rows, of columns and of the validation split.
    verbose : int, default=0
        If not 0, show a progress bar with the running loss."""

_ATTRIBUTES = """\
    n_estimators_ : int
        The rounds that the model has.
    train_score_ : ndarray
        Minus the mean training loss, before the first round and after each that was run.
    validation_score_ : ndarray
        The same on the validation rows. Empty if there were none.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits."""


class _HistBooster(Booster):
    _rules: ClassVar[Mapping[str, Rule]] = {
        **Booster._rules,
        "max_leaf_nodes": _settings.MAX_LEAF_NODES,
        "max_depth": _settings.MAX_DEPTH,
        "grow_policy": OneOf("auto", "leafwise", "depthwise"),
        "min_samples_leaf": _settings.MIN_SAMPLES_LEAF | OneOf("auto"),
        "max_features": _settings.MAX_FEATURES,
        "max_bins": Integer(2, 65_535),
        "categorical_method": OneOf("auto", "partition"),
    }
    learning_rate: float
    max_leaf_nodes: int | None
    max_depth: int | None
    grow_policy: str
    min_samples_leaf: float | str
    min_child_weight: float
    min_split_gain: float
    l1_regularization: float
    l2_regularization: float
    subsample: float
    max_features: float | str | None
    max_bins: int

    def _make_grower(self, data: TrainingData, loss: Loss, team: Team) -> HistGrower:
        min_samples_leaf = self.min_samples_leaf
        if min_samples_leaf == "auto":
            min_samples_leaf = min(_USUAL_LEAF_SIZE, int(data.total_size / _FEWEST_LEAVES))
        settings = HistSettings(
            learning_rate=self.learning_rate,
            max_features=_settings.count_features(self.max_features, data.schema.n_columns),
            subsample=self.subsample,
            max_leaves=self.max_leaf_nodes,
            max_depth=self.max_depth,
            is_depthwise=self.grow_policy == "depthwise",
            min_leaf_size=_settings.least_size(min_samples_leaf, data, unlimited=1),
            min_leaf_hessian=self.min_child_weight,
            min_gain=self.min_split_gain,
            l1=self.l1_regularization,
            l2=self.l2_regularization,
            max_step=loss.max_step,
        )
        table = bin_table(data, self.max_bins, settings.min_level_size, team)
        return HistGrower(table, data.weights, data.sizes, settings, loss.gradient_unit, team)


class HistGBDTClassifier(BoostingClassifier, _HistBooster):
    __doc__ = f"""Gradient-boosted trees for classification, grown on histograms of a raw table.

    Parameters
    ----------
    n_estimators : int, default=100
        The most rounds. A round adds one tree, or one for each of three or more classes.
    loss : {{"log_loss"}}, default="log_loss"
        The loss to minimise: logistic for two classes, and softmax for more.
{_PARAMETERS}
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class, in validation too. ``"balanced"`` makes the classes
        weigh the same. It does not change the sizes of leaves.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
{_ATTRIBUTES}

    Examples
    --------
    >>> from treelearn import HistGBDTClassifier
    >>> X = [["card", 20.0], ["cash", 900.0], ["card", None], ["cash", 35.0]] * 25
    >>> y = ["fine", "check", "check", "fine"] * 25
    >>> model = HistGBDTClassifier().fit(X, y)
    >>> model.predict([["cash", 700.0], ["card", 25.0]]).tolist()
    ['check', 'fine']
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_HistBooster._rules,
        "loss": OneOf("log_loss"),
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        grow_policy: str = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float = 0.0,
        subsample: float = 1.0,
        max_features: float | str | None = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        categorical_method: str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())


class HistGBDTRegressor(BoostingRegressor, _HistBooster):
    __doc__ = f"""Gradient-boosted trees for regression, grown on histograms of a raw table.

    Parameters
    ----------
    n_estimators : int, default=100
        The most rounds. A round adds one tree.
    loss : {{"squared_error"}}, default="squared_error"
        The loss to minimise: half the squared error.
{_PARAMETERS}

    Attributes
    ----------
{_ATTRIBUTES}

    Examples
    --------
    >>> from treelearn import HistGBDTRegressor
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", 140]] * 25
    >>> model = HistGBDTRegressor().fit(X, [100, 120, 300, 340] * 25)
    >>> model.predict([["house", 150]]).round().tolist()
    [340.0]
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**_HistBooster._rules, "loss": OneOf("squared_error")}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        grow_policy: str = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float = 0.0,
        subsample: float = 1.0,
        max_features: float | str | None = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        categorical_method: str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())
