"""A booster predicts several quantiles that never cross, and a tuned one calibrates them."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import d2_pinball_score
from sklearn.model_selection import TimeSeriesSplit

import treelearn as tl
from treelearn._model import links
from treelearn.metrics import interval_coverage

each_regressor = pytest.mark.parametrize("cls", [tl.GBDTRegressor, tl.HistGBDTRegressor])


def make_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, 4 * X[:, 0] + 2 * X[:, 1] * X[:, 2] + rng.normal(size=n_rows)


X, Y = make_rows(600, 0)
X_NEW, Y_NEW = make_rows(4000, 1)


def tuned(quantile=(0.1, 0.9), **parameters):
    """Return a model that tunes itself, at a learning rate that keeps it quick."""
    defaults = {"loss": "quantile", "learning_rate": 0.3, "random_state": 0, "n_jobs": 1}
    return tl.HistGBDTRegressor(quantile=quantile, **defaults | parameters)


def fractions_below(model, X=X_NEW, y=Y_NEW):
    return (y[:, None] < model.predict(X).reshape(len(y), -1)).mean(axis=0)


@each_regressor
def test_plain_boosting_sorts_what_separate_models_predict(cls):
    quantiles, weights = [0.6, 0.4, 0.5], np.arange(len(Y)) % 3 + 1

    def fit(quantile):
        return cls(10, loss="quantile", quantile=quantile, max_depth=3).fit(X, Y, weights)

    separate = np.transpose([fit(each).predict(X_NEW) for each in sorted(quantiles)])
    assert (np.diff(separate) < 0).any()
    model = fit(quantiles)
    assert_allclose(model.predict(X_NEW), np.sort(separate)[:, [2, 0, 1]])
    assert fit([0.4]).predict(X_NEW).shape == (len(X_NEW), 1)
    pairs = zip(model.predict(X).T, quantiles, strict=True)
    assert_allclose(model.score(X, Y), np.mean([d2_pinball_score(Y, p, alpha=q) for p, q in pairs]))


@pytest.mark.parametrize("n_items", range(1, 13))
def test_the_sorting_network_sorts_every_row_of_zeros_and_ones(n_items):
    rows = np.array(list(itertools.product([0, 1], repeat=n_items)))
    for pair in map(list, links._list_comparisons(n_items)):
        rows[:, pair] = np.sort(rows[:, pair])
    assert (np.diff(rows) >= 0).all()


def test_calibrated_quantiles_hold_on_new_rows_and_no_stage_crosses():
    model = tuned([0.1, 0.5, 0.9]).fit(X, Y)
    assert_allclose(fractions_below(model), [0.1, 0.5, 0.9], atol=0.04)
    stages = np.array(list(model.staged_predict(X_NEW[:100])))
    assert (np.diff(stages) >= 0).all()
    assert_allclose(stages[-1], model.predict(X_NEW[:100]))


def test_a_single_quantile_is_calibrated_for_each_output():
    model = tuned(0.9).fit(X, np.c_[Y, -100 * Y])
    assert_allclose(
        (np.c_[Y_NEW, -100 * Y_NEW] < model.predict(X_NEW)).mean(axis=0), 0.9, atol=0.04
    )


def test_the_model_that_early_stopping_keeps_is_calibrated():
    model = tuned(n_iter_no_change=3).fit(X, Y, X_val=X_NEW[:200], y_val=Y_NEW[:200])
    assert_allclose(fractions_below(model), [0.1, 0.9], atol=0.04)


def test_calibration_follows_the_weights():
    is_heavy = np.random.default_rng(0).random(len(Y)) < 0.5
    weights = np.where(is_heavy, 1.5, 0.1)
    model = tuned().fit(X, Y + 30 * is_heavy, weights)
    assert_allclose(fractions_below(model, y=Y_NEW + 30), [0.04, 0.89], atol=0.05)


def test_intervals_hold_for_new_groups():
    def make_groups(n_groups, seed):
        rng = np.random.default_rng([seed, 1])
        groups = np.arange(n_groups).repeat(5)
        X, y = (each[groups] for each in make_rows(n_groups, seed))
        return X + rng.normal(0, 0.2, X.shape), y + rng.normal(0, 5, n_groups)[groups], groups

    X, y, groups = make_groups(300, 0)
    X_new, y_new, _ = make_groups(1000, 1)
    intervals = tuned().fit(X, y, groups=groups).predict(X_new)
    assert interval_coverage(y_new, intervals) == pytest.approx(0.8, abs=0.06)


def test_intervals_hold_for_later_rows():
    time = np.arange(700.0)
    y = time / 20 + np.random.default_rng(0).normal(size=len(time))
    models = (tuned(cv=cv).fit(time[:600, None], y[:600]) for cv in (None, TimeSeriesSplit(5)))
    shuffled, forward = (interval_coverage(y[600:], m.predict(time[600:, None])) for m in models)
    assert shuffled < 0.4 < 0.6 < forward


def test_a_bound_stays_on_a_value_that_many_rows_have():
    model = tuned().fit(X, np.maximum(Y - 6, 0).round())
    y_new, intervals = np.maximum(Y_NEW - 6, 0).round(), model.predict(X_NEW)
    assert np.median(intervals[:, 0]) == pytest.approx(0, abs=1e-6)
    assert interval_coverage(y_new, intervals) > 0.77


def test_a_refit_with_the_best_parameters_is_calibrated():
    model = tuned(**tuned().fit(X, Y).best_params_).fit(X, Y)
    assert_allclose(fractions_below(model), [0.1, 0.9], atol=0.04)


def test_a_warm_start_on_a_small_batch_keeps_the_intervals():
    model = tuned(warm_start=True, effort="fast").fit(X, Y)
    width = np.ptp(model.predict(X_NEW), axis=1).mean()
    model.set_params(n_estimators=model.n_estimators_ + 1).fit(X_NEW[:20], Y_NEW[:20])
    assert np.ptp(model.predict(X_NEW), axis=1).mean() == pytest.approx(width, rel=0.1)


@each_regressor
def test_the_fitted_quantiles_are_scored_and_cannot_change(cls):
    model = cls(3, loss="quantile", quantile=[0.05, 0.95], warm_start=True).fit(X, Y)
    score = model.score(X, Y)
    assert model.set_params(n_estimators=4, quantile=[0.25, 0.75]).score(X, Y) == score
    with pytest.raises(ValueError, match=r"quantile must stay \[0.05, 0.95\]"):
        model.fit(X, Y)
    assert not hasattr(model.set_params(warm_start=False, quantile=0.5).fit(X, Y), "quantiles_")


def test_a_warm_start_that_overfits_a_small_batch_still_covers():
    model = tuned(warm_start=True, effort="fast").fit(X, Y)
    model.set_params(n_estimators=model.n_estimators_ + 30).fit(X_NEW[:40], Y_NEW[:40])
    assert interval_coverage(Y_NEW, model.predict(X_NEW)) > 0.7


def test_a_warm_start_stays_calibrated():
    model = tuned(warm_start=True).fit(X, Y)
    first = model.predict(X_NEW)
    assert_array_equal(model.fit(X, Y).predict(X_NEW), first)
    model.set_params(n_estimators=3 * model.n_estimators_).fit(X, Y)
    assert_allclose(fractions_below(model), [0.1, 0.9], atol=0.04)


@pytest.mark.parametrize(
    "quantile", [[], [0, 0.5], [0.5, 1], [5, 95], [0.5, 0.5], [[0.1, 0.9]], [np.nan], ["0.5"], 1.5]
)
def test_quantiles_out_of_range_are_refused(quantile):
    with pytest.raises(ValueError, match=r"'quantile' parameter .* a number in \(0, 1\) or a list"):
        tuned(quantile).fit(X, Y)


def test_a_list_needs_the_quantile_loss_and_one_target():
    with pytest.raises(ValueError, match="needs loss='quantile'"):
        tuned(loss="squared_error").fit(X, Y)
    with pytest.raises(ValueError, match="y of one column"):
        tuned().fit(X, np.c_[Y, Y])
    model = tuned(n_estimators=2, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="quantile must stay"):
        model.set_params(n_estimators=4, quantile=[0.9, 0.1]).fit(X, Y)
