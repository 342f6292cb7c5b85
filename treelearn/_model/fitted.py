"""The view of a fitted estimator that exports and explanations work on."""

import re
from dataclasses import dataclass
from typing import Any, Self

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from treelearn._data.errors import InputError, show
from treelearn._data.labels import Labels, as_keys
from treelearn._data.schema import Schema
from treelearn._model.model import Model
from treelearn._model.quantile_forest import QuantileModel
from treelearn._model.rules import RuleModel

#: For the attribute by which a wrapper is recognised, the code that gives the estimator inside it.
_INNER_ESTIMATORS = {
    "calibrated_classifiers_": "calibrated_classifiers_[0].estimator",
    "regressor_": "regressor_",
    "estimator_": "estimator_",
    "_pipeline": "estimators_[0]",
}
_IMPORTABLE = r"xgboost|lightgbm|catboost|sklearn\..*(Trees?|Forest|Boosting)(Classifier|Regressor)"


@dataclass(frozen=True, slots=True)
class Fitted:
    """A fitted estimator, with its model and its class labels."""

    estimator: Any
    #: This is a `Model`, a `RuleModel`, a `Cascade`, a `Scans` or a `LookupModel`.
    model: Any
    labels: Labels | None

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Return the view of a fitted estimator, or of the one that a search has chosen.

        Anything else is refused with advice. Use the result's `estimator`, and not the argument.
        """
        estimator, path = unwrap(estimator)
        if isinstance(estimator, type) or not hasattr(estimator, "_fitted_model"):
            raise InputError(
                f"Expected a fitted treelearn estimator. Got {show(estimator)}."
                + _advise(estimator, "model" + path)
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

    def copy_estimator(self) -> Any:
        """Return a shallow copy of the estimator, which a later fit does not change."""
        estimator = self.estimator
        estimator = estimator.to_local() if hasattr(estimator, "to_local") else estimator
        copy = object.__new__(type(estimator))
        vars(copy).update(vars(estimator))
        return copy

    def check_flat(self, job: str, *, takes_quantiles: bool = False) -> None:
        """Refuse a model that is not one layer of trees or rules. `job` names the caller."""
        if self.learners:
            raise InputError(
                f"{job} cannot take this {self.name}, whose learners are estimators of their own "
                f"({self.learners[0]!r}). It takes one whose learner is a plain CART."
            )
        if isinstance(self.model, QuantileModel) and not takes_quantiles:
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


def unwrap(estimator: Any) -> tuple[Any, str]:
    """Return the estimator inside any wrappers that leave its predictions as they are.

    These are searches, a ``FrozenEstimator`` and a ``Pipeline`` of one step. The second result is
    the Python code that leads from the argument to the first, such as ``.best_estimator_``.
    """
    path = ""
    while not isinstance(estimator, type):
        if isinstance(estimator, FrozenEstimator):
            estimator, path = estimator.estimator, path + ".estimator"
        elif type(estimator) is Pipeline and len(estimator) == 1:
            estimator, path = estimator[0], path + "[0]"
        elif hasattr(estimator, "best_estimator_") or _is_search(estimator):
            estimator, path = _take_best(estimator), path + ".best_estimator_"
        else:
            break
    return estimator, path


def _is_search(estimator: Any) -> bool:
    return hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")


def _take_best(search: Any) -> Any:
    name = type(search).__name__
    if not getattr(search, "refit", True):
        raise InputError(
            f"This {name} has refit=False, so it keeps no fitted model. Fit it with refit=True, or "
            "fit an estimator with its best_params_."
        )
    if not hasattr(search, "best_estimator_"):
        raise NotFittedError(f"This {name} is not fitted yet. Call its fit first.")
    return search.best_estimator_


def _advise(estimator: Any, path: str) -> str:
    """Return sentences that say what to pass in place of a wrapper, whose code is `path`."""
    if isinstance(estimator, Pipeline):
        return (
            f" Pass its last step, {path}[-1]. That step reads what the others return, so any "
            f"table must be {path}[:-1].transform(X)."
        )
    if re.match(_IMPORTABLE, f"{type(estimator).__module__}.{type(estimator).__name__}"):
        return f" Convert another library's model with treelearn.import_model({path})."
    for attribute, code in _INNER_ESTIMATORS.items():
        if hasattr(estimator, attribute):
            return f" Pass the estimator inside it, {path}.{code}."
    return ""
