"""The parameters of a gradient-boosting estimator, as training sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.losses.registry import LossParams

_AUTO_BINS = 255
# By default, only a tuned model derives these kinds of column.
_TUNED_KINDS = ("calendar", "text", "arithmetic", "linear")
# By default, a fast fit does without these.
_SLOW_KINDS = ("combinations", "arithmetic", "linear")


@dataclass(frozen=True, slots=True)
class TreeParams:
    """The parameters that size one tree, under the estimator's names for them."""

    grow_policy: str
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: float
    l2_regularization: float
    max_features: Any
    min_child_weight: float = 1e-3
    #: If scores differ in their `min_samples_leaf`, this has each one's, and that is the largest.
    leaf_sizes: tuple[float, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return an entry of ``settings_["trees"]``, whose keys belong to the stored format."""
        return {
            "grow_policy": self.grow_policy,
            "max_depth": self.max_depth,
            "max_leaf_nodes": self.max_leaf_nodes,
            "min_samples_leaf": self.min_samples_leaf,
            "l2_regularization": self.l2_regularization,
            "max_features": self.max_features,
            "min_child_weight": self.min_child_weight,
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class BoostingConfig:
    """Validated parameters. Most fields are the estimator's parameters of the same names.

    `n_estimators`, `learning_rate`, `n_iter_no_change`, the two parameters of sampling and the
    fields of `tree` may be "auto", which the planner resolves.
    """

    loss_params: LossParams
    tree: TreeParams
    n_estimators: Any
    learning_rate: Any
    #: None asks for the exact search of GBDT, in which nothing is "auto".
    max_bins: Any
    categorical_method: str
    effort: str = "balanced"
    preset: Any = "auto"
    derived_features: Any = "auto"
    min_split_gain: float
    l1_regularization: float
    subsample: Any
    sampling_method: str
    max_features_per_tree: Any
    monotonic_cst: Any
    interaction_cst: Any
    class_weight: Any
    early_stopping: bool | str
    validation_fraction: float
    n_iter_no_change: Any
    tol: float
    n_jobs: int | None
    seed: int
    #: The progress bar has this label. None shows no bar.
    progress_label: str | None

    @classmethod
    def from_params(cls, params: Mapping[str, Any], seed: int, name: str) -> Self:
        """Read the parameters of the estimator called `name`. GBDT lacks some of HistGBDT's."""
        values = {
            "max_bins": None,
            "grow_policy": "leafwise",
            "categorical_method": "partition",
            "class_weight": None,
            **params,
            "follows_xgboost": "max_bins" not in params,
            "seed": seed,
            "progress_label": name if params["verbose"] else None,
        }
        values |= {"loss_params": _fill(LossParams, values), "tree": _fill(TreeParams, values)}
        return _fill(cls, values)

    @property
    def is_exact(self) -> bool:
        """Whether this is GBDT, which has no ``max_bins``, and follows XGBoost's exact method."""
        return self.max_bins is None

    @property
    def is_tuned(self) -> bool:
        """Whether the parameters ask for tuning, which a very small table goes without."""
        return self.n_estimators == "auto" or (self.effort != "balanced" and self.preset == "auto")

    @property
    def bin_limit(self) -> int:
        """HistGBDT's ``max_bins`` as a number. A tuned model may take fewer if it is "auto"."""
        return _AUTO_BINS if self.max_bins == "auto" else self.max_bins

    def derives(self, kind: str) -> bool:
        """Return whether columns of a kind such as "calendar" or "text" may be derived."""
        if kind == "statistics" and self.categorical_method == "ordered":
            return True
        if self.derived_features != "auto":
            return kind in (self.derived_features or ())
        if isinstance(self.preset, list | tuple):
            return any(kind in member["derived_features"] for member in self.preset)
        if not self.is_tuned:
            return kind not in _TUNED_KINDS
        return self.effort != "fast" or kind not in _SLOW_KINDS

    @property
    def sampler(self) -> RowSampler:
        """The sampler of plain boosting. `presets.choose_sampler` gives that of a preset."""
        fraction = 1 if self.subsample == "auto" else self.subsample
        return RowSampler(fraction, self.sampling_method == "gradient")


def _fill(cls: Any, values: Mapping[str, Any]) -> Any:
    """Build a dataclass from those of the values that are named after its fields."""
    return cls(**{field.name: values[field.name] for field in fields(cls) if field.name in values})
