"""Censored tables, and scikit-learn's estimator checks with a target that suits survival models.

`check_estimator` supplies only classes and amounts. `with_any_target` therefore gives a subclass
that turns each into events and times, and is otherwise the estimator itself.
"""

import numpy as np
from sklearn.utils.estimator_checks import parametrize_with_checks


def as_records(events, times):
    """Return scikit-survival's structured array."""
    return np.array(list(zip(events, times, strict=True)), [("status", bool), ("days", float)])


def make_censored(n_rows=400, seed=0, strength=1.0):
    """Return a table, its outcomes and the true log hazards. Survival is exp(-time * hazard)."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    risks = strength * (X[:, 0] + (X[:, 1] > 0) - 0.5)
    times, ends = rng.exponential(np.exp(-risks)), rng.uniform(0, 4, n_rows)
    return X, as_records(times <= ends, np.minimum(times, ends)), risks


def _as_outcomes(y):
    """Make equal targets equal outcomes, whatever the other rows are. Pass anything else on."""
    if y is None or np.ndim(values := np.asarray(y)) != 1 or not len(values):
        return y
    values = np.abs(values.real.astype(float))
    return as_records(values != 3, values + 1)


def with_any_target(cls):
    """Return a subclass of a survival estimator whose methods take classes or amounts as y."""

    def fit(self, X, y, sample_weight=None):
        return cls.fit(self, X, _as_outcomes(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return cls.score(self, X, _as_outcomes(y), sample_weight)

    name = f"{cls.__name__}WithAnyTarget"
    # The checks pickle an estimator, and pickle finds its class by name.
    members = {"fit": fit, "score": score, "__module__": __name__}
    return globals().setdefault(name, type(name, (cls,), members))


def parametrize_with_survival_checks(*estimators):
    """Return a decorator like `parametrize_with_checks`, for a test of (estimator, check)."""
    return parametrize_with_checks(
        [with_any_target(type(each))(**each.get_params()) for each in estimators]
    )
