"""Random tables with every kind of column, and estimators with random options to fit on them."""

import numpy as np
import pandas as pd
from estimators import ESTIMATORS
from sklearn.base import is_regressor

from treelearn import CatEncoder, MultiGrainedScanner

_KINDS = {
    "real": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-3, 4),
    "extreme": lambda rng, n: rng.choice([-np.inf, -1e300, 1e-50, 1, np.inf], n),
    "count": lambda rng, n: pd.array(rng.poisson(3, n), "Int64"),
    "flag": lambda rng, n: pd.array(rng.random(n) < 0.3, "boolean"),
    "day": lambda rng, n: pd.to_datetime(rng.integers(19_000, 19_400, n), unit="D"),
    "word": lambda rng, n: rng.choice(["", "a", "A", "it's", "é"], n),
    "shop": lambda rng, n: np.char.add("shop ", (rng.zipf(1.3, n) % 300).astype(str)),
    "constant": lambda rng, n: np.ones(n),
}

#: An estimator may draw a value for each of these that it has.
_OPTIONS = {
    "max_depth": [3],
    "max_features": [0.6],
    "max_bins": [16, 300],
    "min_samples_leaf": [4],
    "missing": ["branch"],
    "subsets": [True, False],
    "binary_splits": [True],
    "soft_thresholds": [True],
    "laplace": [True],
    "voting": ["hard"],
    "grow_policy": ["leafwise", "depthwise", "oblivious"],
    "categorical_method": ["partition", "ordered"],
    "subsample": [0.7],
    "penalty": ["min_penalty", "sum_to_zero"],
    "scheme": ["kfold", "in_sample"],
    "combinations": ["pairs"],
}

_SMALL = {
    "n_estimators": 3,
    "n_random_forests": 1,
    "n_completely_random_forests": 1,
    "max_patches": 5000,
    "max_total_leaves": 20,
}

MAKERS = {str(make): make for make in ESTIMATORS} | {
    "CatEncoder": lambda: CatEncoder(random_state=0),
    "MultiGrainedScanner": lambda: MultiGrainedScanner(1, n_estimators=3, random_state=0, n_jobs=1),
}


def draw_table(rng, n_rows, kinds):
    """Return a table with missing values, and a signal that depends on most of its columns."""
    X = pd.DataFrame({f"{kind} {at}": _KINDS[kind](rng, n_rows) for at, kind in enumerate(kinds)})
    signal = rng.normal(size=n_rows)
    for name in X:
        codes = pd.factorize(X[name], sort=True)[0]
        signal += rng.normal() * np.sin(5 * codes / (codes.max() + 1))
    return X.mask(rng.random(X.shape) < rng.choice([0, 0.02, 0.3], len(kinds))), signal


def draw_problem(rng, estimator, n_rows, kinds=None):
    """Return the arguments of fit, and further rows to predict."""
    kinds = kinds or rng.choice(list(_KINDS), rng.integers(2, 10)).tolist()
    X, y = draw_table(rng, n_rows + 100, kinds)
    if not is_regressor(estimator):
        y = pd.qcut(y, rng.choice([2, 3, 6]), labels=False)
    weights = rng.uniform(0.5, 3, n_rows) if rng.random() < 0.5 else None
    return (X[:n_rows], y[:n_rows], weights), X[n_rows:]


def draw_fixed_problem(estimator, n_rows):
    """Return a problem that has one column of each kind."""
    return draw_problem(np.random.default_rng(0), estimator, n_rows, list(_KINDS))


def make_small(name):
    estimator = MAKERS[name]()
    # A parameter that is 1 keeps that value, so that a single tree does not become an ensemble.
    known = {name for name, value in estimator.get_params().items() if value != 1}
    return estimator.set_params(**{each: _SMALL[each] for each in _SMALL.keys() & known})


def draw_estimator(rng, name):
    estimator = make_small(name)
    known = estimator.get_params()
    drawn = [option for option in _OPTIONS if option in known and rng.random() < 0.4]
    if known.get("rules") and "soft_thresholds" in drawn:
        drawn.remove("soft_thresholds")
    return estimator.set_params(**{each: rng.choice(_OPTIONS[each]).item() for each in drawn})


def answer(model, X):
    """Return a model's probabilities, its predictions or its transformed columns, as numbers."""
    if hasattr(model, "predict"):
        return getattr(model, "predict_proba", model.predict)(X)
    return pd.DataFrame(model.transform(X)).select_dtypes(float).to_numpy()
