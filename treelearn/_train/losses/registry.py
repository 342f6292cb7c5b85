"""The losses that the boosters' ``loss`` parameter can name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from treelearn._data.parameters import ARRAY_LIKE, Constraint, OneOf, Real
from treelearn._data.training import Targets
from treelearn._train.losses.base import Loss
from treelearn._train.losses.classification import (
    BinaryLogLoss,
    MultiLabelLogLoss,
    MultinomialLogLoss,
)
from treelearn._train.losses.custom_loss import CustomLoss
from treelearn._train.losses.regression import (
    AbsoluteError,
    HuberLoss,
    MultiQuantileLoss,
    PinballLoss,
    SquaredError,
    TweedieLoss,
)

_QUANTILE = Real(0, 1, open_low=True, open_high=True)


@dataclass(frozen=True, slots=True)
class LossParams:
    """The parameters of a booster that choose its loss. No booster has all of them."""

    loss: str | Callable[..., Any]
    quantile: Any = 0.5
    huber_delta: float | str = "auto"
    tweedie_power: float = 1.5
    follows_xgboost: bool = False
    class_weight: Any = None


LossFactory = Callable[[Targets, LossParams], Loss]


def _make_log_loss(y: Targets, params: LossParams) -> Loss:
    if y.values.shape[1] > 1:
        return MultiLabelLogLoss(y, params.class_weight)
    if y.n_classes == 2:
        return BinaryLogLoss(y)
    return MultinomialLogLoss(y, follows_xgboost=params.follows_xgboost)


def _make_quantile_loss(y: Targets, params: LossParams) -> Loss:
    if np.ndim(params.quantile):
        return MultiQuantileLoss(y, params.quantile)
    return PinballLoss(y, params.quantile)


def _make_huber_loss(y: Targets, params: LossParams) -> Loss:
    return HuberLoss(y, None if params.huber_delta == "auto" else float(params.huber_delta))


#: A loss is registered by an entry in one of these two tables. The first of each is the default.
CLASSIFICATION_LOSSES: dict[str, LossFactory] = {"log_loss": _make_log_loss}
REGRESSION_LOSSES: dict[str, LossFactory] = {
    "squared_error": lambda y, _: SquaredError(y),
    "absolute_error": lambda y, _: AbsoluteError(y),
    "huber": _make_huber_loss,
    "quantile": _make_quantile_loss,
    "poisson": lambda y, _: TweedieLoss(y, 1.0),
    "gamma": lambda y, _: TweedieLoss(y, 2.0),
    "tweedie": lambda y, params: TweedieLoss(y, float(params.tweedie_power)),
}


def make_loss(y: Targets, params: LossParams) -> Loss:
    """Return the loss that the parameters name, or a user's function, for the training targets."""
    factories = CLASSIFICATION_LOSSES if y.n_classes else REGRESSION_LOSSES
    if np.ndim(params.quantile) and params.loss != "quantile":
        raise ValueError(f"A list in quantile needs loss='quantile'. Got loss={params.loss!r}.")
    if isinstance(params.loss, str):
        return factories[params.loss](y, params)
    if y.n_classes and y.values.shape[1] > 1 and params.class_weight is not None:
        raise ValueError(
            "For a y of several labels, class_weight cannot be combined with a function in loss. "
            "Weight the labels inside the function."
        )
    make_default = next(iter(factories.values()))
    return CustomLoss(y, params.loss, make_default(y, params))


class Quantiles(Constraint):
    """A number between 0 and 1, or a list of different ones."""

    def accepts(self, value: Any) -> bool:
        items = np.asarray(value, object).tolist() if ARRAY_LIKE.accepts(value) else [value]
        if not isinstance(items, list) or not all(map(_QUANTILE.accepts, items)):
            return False
        return len(set(items)) == len(items) > 0

    def __str__(self) -> str:
        return f"{_QUANTILE} or a list of such numbers, all different"


@dataclass(frozen=True)
class LossName(Constraint):
    """The name of any loss that a table of losses has when the parameter is checked."""

    factories: dict[str, LossFactory]

    def accepts(self, value: Any) -> bool:
        return isinstance(value, str) and value in self.factories

    def __str__(self) -> str:
        return str(OneOf(*self.factories))
