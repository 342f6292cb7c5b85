"""Baselines turn the risk that a survival booster predicts into a curve over time.

Each gives the cumulative hazard H, and the probability of surviving is exp(-H).
"""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._model.validation import is_array, require

Floats = NDArray[np.float64]

# Products and ratios of a few exponentials of this size still fit in float64.
_MAX_EXPONENT = 50


@dataclass(frozen=True, slots=True)
class CoxBaseline:
    """Proportional hazards: H is a step function of time, times exp(slope * (risk - center))."""

    slope: float
    center: float
    #: From each of these times on, the risk `center` has the cumulative hazard beside it.
    times: Floats
    hazards: Floats

    def predict(self, risks: Floats, times: Floats) -> Floats:
        """Return the cumulative hazard of each risk at each time."""
        hazards = np.r_[0, self.hazards][np.searchsorted(self.times, times, side="right")]
        return np.outer(relative_hazards(risks - self.center, self.slope), hazards)

    def check(self) -> None:
        require(_are_numbers(self.slope, self.center) and self.slope >= 0, "the baseline")
        require(is_array(self.times, "f8", None), "the baseline")
        require(is_array(self.hazards, "f8", len(self.times)), "the baseline")
        for values in (self.times, self.hazards):
            require(np.isfinite(values) & (np.diff(values, prepend=0) >= 0), "the baseline")


@dataclass(frozen=True, slots=True)
class AFTBaseline:
    """Accelerated failure times: log(time) = location - slope * risk + scale * noise.

    The time has a Burr distribution, which is log-logistic if `shape` is 1 and nears Weibull's as
    `shape` nears 0.
    """

    slope: float
    location: float
    scale: float
    shape: float
    #: For the events at time 0, H starts from this times exp(slope * risk / scale).
    initial_hazard: float = 0.0

    def predict(self, risks: Floats, times: Floats) -> Floats:
        """Return the cumulative hazard of each risk at each time."""
        with np.errstate(divide="ignore"):
            noise = np.add.outer(self.slope * risks - self.location, np.log(times)) / self.scale
        initial = self.initial_hazard * relative_hazards(risks, self.slope / self.scale)
        return initial[:, None] + burr_hazard(noise, self.shape)

    def check(self) -> None:
        numbers = self.slope, self.location, self.scale, self.shape, self.initial_hazard
        require(_are_numbers(*numbers), "the baseline")
        require(min(self.scale, self.shape) > 0, "the baseline")
        require(min(self.slope, self.initial_hazard) >= 0, "the baseline")


Baseline = CoxBaseline | AFTBaseline
_BASELINES: dict[str, type[Baseline]] = {"cox": CoxBaseline, "aft": AFTBaseline}


def baseline_to_state(baseline: Baseline) -> dict[str, Any]:
    """Return the stored form of a baseline, whose keys belong to the stored format."""
    kind = next(kind for kind, cls in _BASELINES.items() if isinstance(baseline, cls))
    return {"kind": kind, **asdict(baseline)}


def baseline_from_state(state: Any) -> Baseline:
    """Return the baseline that was stored, or raise a ValueError if it is not sound."""
    require(isinstance(state, dict) and state.get("kind") in list(_BASELINES), "the baseline")
    baseline = _BASELINES[state["kind"]](**{key: state[key] for key in state.keys() - {"kind"}})
    baseline.check()
    return baseline


def relative_hazards(risks: Floats, slope: float) -> Floats:
    """Return exp(slope * risks), kept within limits so that it is never 0 or infinite."""
    return np.exp((slope * risks).clip(-_MAX_EXPONENT, _MAX_EXPONENT))


def burr_hazard(noise: Floats, shape: float) -> Floats:
    """Return the cumulative hazard log(1 + shape * exp(noise)) / shape."""
    return np.logaddexp(0, noise + math.log(shape)) / shape


def _are_numbers(*values: Any) -> bool:
    return all(isinstance(value, float) and math.isfinite(value) for value in values)
