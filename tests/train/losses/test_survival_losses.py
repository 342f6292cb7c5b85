"""The survival losses against their definitions, and their baselines against known curves."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import approx_fprime
from survival_checks import make_censored

from treelearn._data.survival import Outcomes
from treelearn._data.training import Targets
from treelearn._train.losses.baselines import _BurrLikelihood, fit_aft_baseline, fit_cox_baseline
from treelearn._train.losses.survival import AFTLoss, CoxLoss

N_ROWS = 30
RNG = np.random.default_rng(0)
EVENTS, TIMES = RNG.random(N_ROWS) < 0.6, RNG.integers(0, 8, N_ROWS).astype(float)
WEIGHTS, SCORES = RNG.uniform(0.5, 2, N_ROWS), RNG.normal(size=N_ROWS)
Y = Targets(np.c_[EVENTS, TIMES], WEIGHTS)
each_loss = pytest.mark.parametrize("cls", [CoxLoss, AFTLoss])


def evaluate(loss, scores, y=Y, is_training=None):
    """Return the loss, the gradients and the hessians."""
    gradients, hessians = np.empty((2, 1, len(scores)), np.float32)
    rows = SimpleNamespace(
        scores=scores[None],
        gradients=gradients,
        hessians=hessians,
        is_training=is_training,
        loss_state=None,
        data=SimpleNamespace(sizes_or_ones=lambda: WEIGHTS),
    )
    return loss.differentiate(y, rows), gradients[0], hessians[0]


def test_cox_loss_is_the_partial_likelihood():
    def by_definition(scores):
        at_risk = np.less_equal.outer(TIMES, TIMES) @ (WEIGHTS * np.exp(scores))
        return WEIGHTS * EVENTS @ (np.log(at_risk) - scores)

    gain = evaluate(CoxLoss(Y), SCORES)[0] - evaluate(CoxLoss(Y), 0 * SCORES)[0]
    assert gain == pytest.approx(by_definition(SCORES) - by_definition(0 * SCORES))


def test_aft_loss_is_the_logistic_likelihood():
    loss = AFTLoss(Y)
    noise = (np.log(TIMES.clip(0.5)) + SCORES - loss.location) / loss.scale
    logs = np.where(EVENTS, stats.logistic.logpdf(noise), stats.logistic.logsf(noise))
    assert evaluate(loss, SCORES)[0] == pytest.approx(-WEIGHTS @ logs)


@each_loss
def test_derivatives_against_finite_differences(cls):
    loss, step = cls(Y), 1e-2
    value, gradients, hessians = evaluate(loss, SCORES)
    up, down = (
        np.array([evaluate(loss, SCORES + shift)[0] for shift in sign * step * np.eye(N_ROWS)])
        for sign in (1, -1)
    )
    assert_allclose(gradients, (up - down) / (2 * step) / WEIGHTS, atol=1e-3)
    curvatures = (up - 2 * value + down) / step**2 / WEIGHTS
    if cls is AFTLoss:
        assert_allclose(hessians, curvatures, atol=1e-3)
    else:
        assert_allclose(hessians, gradients + EVENTS, atol=1e-6)
        assert (hessians >= curvatures - 1e-3).all()


def test_each_side_of_a_fold_has_its_own_risk_sets():
    loss, is_training = CoxLoss(Y), np.arange(N_ROWS) % 3 > 0
    held_only = Targets(Y.values, WEIGHTS * ~is_training)
    value, gradients, _ = evaluate(loss, SCORES, held_only, is_training)
    training, held = (
        evaluate(loss, SCORES[side], Targets(Y.values[side], WEIGHTS[side]))
        for side in (is_training, ~is_training)
    )
    assert value == pytest.approx(held[0])
    assert_allclose(gradients[is_training], training[1], atol=1e-6)


@each_loss
def test_extreme_scores_stay_finite(cls):
    held_only = Targets(Y.values, WEIGHTS * (SCORES > 0))
    assert np.isfinite(np.hstack(evaluate(cls(Y), 1e4 * SCORES))).all()
    assert np.isfinite(np.hstack(evaluate(cls(Y), 1e4 * SCORES, held_only, SCORES <= 0))).all()


def test_cox_baseline_of_equal_risks_is_kaplan_meier():
    baseline = fit_cox_baseline(Outcomes(EVENTS, TIMES), WEIGHTS, np.ones(N_ROWS), fits_slope=True)
    times = np.arange(7.0)
    rates = [WEIGHTS[EVENTS & (t == TIMES)].sum() / WEIGHTS[t <= TIMES].sum() for t in times]
    survival = np.exp(-baseline.predict(np.ones(1), times + 0.5)[0])
    assert_allclose(survival, np.cumprod(1 - np.array(rates)))


def test_burr_gradient_against_finite_differences():
    logs, ranks = np.unique(np.log1p(TIMES), return_inverse=True)
    likelihood = _BurrLikelihood(logs, ranks, Outcomes(EVENTS, TIMES), WEIGHTS, SCORES)
    at = np.array([0.7, 1.2, -0.3, 0.4])
    assert_allclose(likelihood(at)[1], approx_fprime(at, lambda x: likelihood(x)[0]), atol=1e-5)


@pytest.mark.parametrize("fit", [fit_cox_baseline, fit_aft_baseline])
@pytest.mark.parametrize("step", [0, 0.5], ids=["continuous", "tied"])
def test_baselines_recover_the_curves_from_overconfident_risks(fit, step):
    _, y, risks = make_censored(6000)
    events, times = y["status"], y["days"]
    if step:
        # The rows are examined at fixed visits, and leave the study only at a visit.
        ends = np.random.default_rng(1).integers(1, 8, len(y))
        visits = np.ceil(np.random.default_rng(2).exponential(np.exp(-risks)) / step)
        events, times = visits <= ends, step * np.minimum(visits, ends)
    baseline = fit(Outcomes(events, times), np.ones(len(y)), 2 * risks + 3, fits_slope=True)
    some, at = np.array([-1.0, 0, 1]), np.array([0.5, 1, 2])
    survival = np.exp(-baseline.predict(2 * some + 3, at))
    assert_allclose(survival, np.exp(-np.outer(np.exp(some), at)), atol=0.025)


@pytest.mark.parametrize("fit", [fit_cox_baseline, fit_aft_baseline])
def test_risks_in_the_wrong_order_give_equal_curves(fit):
    _, y, risks = make_censored()
    baseline = fit(Outcomes(y["status"], y["days"]), np.ones(len(y)), -risks, fits_slope=True)
    assert_array_equal(round(baseline.slope, 3), 0)
