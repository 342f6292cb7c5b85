"""The view of a fitted estimator that exports and explanations work on."""

from dataclasses import dataclass
from typing import Any, Self

from treelearn._data.errors import InputError, show
from treelearn._data.labels import Labels, as_keys
from treelearn._data.schema import Schema
from treelearn._model.model import Model
from treelearn._model.quantile_forest import QuantileModel
from treelearn._model.rules import RuleModel


@dataclass(frozen=True, slots=True)
class Fitted:
    """A fitted estimator, with its model and its class labels."""

    estimator: Any
    #: This is a `Model`, a `RuleModel`, a `Cascade`, a `Scans` or a `LookupModel`.
    model: Any
    labels: Labels | None

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Wrap one of treelearn's fitted estimators, and refuse anything else with advice."""
        if isinstance(estimator, type) or not hasattr(estimator, "_fitted_model"):
            advice = ""
            if hasattr(estimator, "best_estimator_"):
                advice = " Pass its best_estimator_."
            elif hasattr(estimator, "steps"):
                advice = " Pass its last step, pipeline[-1], which reads what the others return."
            raise InputError(
                f"Expected a fitted treelearn estimator. Got {show(estimator)}.{advice}"
            )
        return cls(estimator, estimator._fitted_model(), vars(estimator).get("_labels"))

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @property
    def classes(self) -> list[list[Any]]:
        """The class labels of each output. The list is empty for a regressor."""
        return list(map(as_keys, self.labels.classes)) if self.labels else []

    @property
    def learners(self) -> list[Any]:
        """The estimators that an AdaBoost keeps in place of trees. They read X themselves."""
        return getattr(self.estimator, "_learners", [])

    def column_name(self, index: int) -> str:
        names = getattr(self.estimator, "feature_names_in_", None)
        return self.schema.printed_name(index) if names is None else names[index]

    def check_flat(self, job: str) -> None:
        """Refuse a model that is not one layer of trees or rules. `job` names the caller."""
        if self.learners:
            raise InputError(
                f"{job} cannot take this {self.name}, whose learners are estimators of their own "
                f"({self.learners[0]!r}). It takes one whose learner is a plain CART."
            )
        if isinstance(self.model, QuantileModel):
            raise InputError(
                f"{job} cannot take a {self.name}: its quantiles come from the training rows in "
                "its leaves, and are not a sum of trees. HistGBDTRegressor(loss='quantile') gives "
                "quantiles that can be exported and explained."
            )
        if not isinstance(self.model, Model | RuleModel):
            is_predictor = hasattr(self.estimator, "predict")
            cause = "its layers feed each other, so it is not a sum of trees"
            cause = cause if is_predictor else "it only transforms"
            raise InputError(f"{job} cannot take a {self.name}: {cause}.")
