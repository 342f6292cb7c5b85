"""The defaults sample a large table, and probe on part of it."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treelearn import HistGBDTRegressor
from treelearn._data.training import read_training_data
from treelearn._train.boosting import presets, tuning
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.row_sampling import ALL_ROWS, RowSampler
from treelearn._train.losses.regression import SquaredError


def read(X, y, weights=None, **options):
    options = {"categorical_features": (), "is_classifier": False, **options}
    return read_training_data(X, y, weights, **options)


@pytest.mark.parametrize(
    ("preset", "n_rows", "n_categories", "params", "expected"),
    [
        ("usual", 500_000, 32, {}, RowSampler(0.1, True, True)),
        ("deep", 500_000, 32, {}, RowSampler(0.2, True, True)),
        ("usual", 500_000, 33, {}, RowSampler(0.4, True, True)),
        ("usual", 500_000, 2, {"sampling_method": "uniform"}, RowSampler(0.1, False, True)),
        ("usual", 500_000, 2, {"subsample": 0.3}, RowSampler(0.3, False)),
        ("usual", 500_000, 2, {"subsample": 1.0}, ALL_ROWS),
        ("usual", 100_000, 2, {}, ALL_ROWS),
        (None, 500_000, 2, {}, ALL_ROWS),
    ],
)
def test_the_fraction_follows_the_table(preset, n_rows, n_categories, params, expected):
    rows = np.arange(n_rows)
    data = read(rows[:, None] % n_categories, rows, categorical_features=[0])
    config = BoostingConfig.from_params(HistGBDTRegressor(**params).get_params(), 0, "")
    assert presets.choose_sampler(preset, config, data, SquaredError(data.y)) == expected


def test_probes_take_more_rows_where_each_says_less():
    rng = np.random.default_rng(0)
    X, uniform = rng.normal(size=(20_000, 2)), rng.random(20_000)

    def count(y, weights=None, **options):
        rows = tuning._choose_probe_rows(read(X, y, weights, **options), 2000, 0)
        return 20_000 if rows is None else len(rows)

    assert count(uniform) == pytest.approx(2000, abs=2)
    assert count(uniform < 0.025, is_classifier=True) == pytest.approx(8000, rel=0.1)
    assert count(np.where(uniform < 0.01, uniform, 0)) == 20_000
    assert count(uniform, rng.exponential(size=20_000)) == pytest.approx(4000, rel=0.05)
    assert count(uniform, groups=np.arange(20_000) % 50) == 20_000


def test_a_sampled_model_is_as_good_and_can_be_fitted_again(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 4))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=40_000)
    X, y, X_test, y_test = X[:20_000], y[:20_000], X[20_000:], y[20_000:]
    whole = HistGBDTRegressor(effort="fast", random_state=0).fit(X, y)
    monkeypatch.setattr(presets, "_N_DRAWN_ROWS", 4000)
    monkeypatch.setitem(
        tuning.EFFORTS, "fast", replace(tuning.EFFORTS["fast"], max_probe_rows=8000)
    )
    sampled = HistGBDTRegressor(effort="fast", n_jobs=3, random_state=0).fit(X, y)
    assert sampled.score(X_test, y_test) > whole.score(X_test, y_test) - 0.005
    assert (sampled.predict(X_test) != whole.predict(X_test)).all()
    again = HistGBDTRegressor(effort="fast", n_jobs=1, random_state=0, **sampled.best_params_)
    assert_array_equal(again.fit(X, y).predict(X_test), sampled.predict(X_test))
