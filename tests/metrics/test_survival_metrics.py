"""The concordance and the Brier score, against plain loops and against scikit-survival."""

import copy
from functools import partial

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from survival_checks import as_records, make_censored

from treelearn import HistGBDTSurvival
from treelearn.metrics import (
    concordance_index,
    concordance_scorer,
    integrated_brier_score,
    integrated_brier_scorer,
)

TIMES = [0, 1.5, 3, 6]


def make_tied(seed, n_rows=60):
    """Return outcomes and risks with many ties, probabilities at `TIMES`, and whole weights."""
    rng = np.random.default_rng(seed)
    y = as_records(rng.random(n_rows) < 0.6, rng.integers(0, 9, n_rows))
    risks = rng.integers(0, 6, n_rows) + rng.choice([0, 1e-9, 1e-6], n_rows)
    return y, risks, rng.random((n_rows, len(TIMES))), rng.integers(0, 4, n_rows)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_against_all_pairs(seed):
    y, risks, _, weights = make_tied(seed)
    events, times, gaps = y["status"], y["days"], np.subtract.outer(risks, risks)
    outlives = np.less.outer(times, times) | (np.equal.outer(times, times) & ~events)
    pairs = np.outer(weights * events, weights) * outlives
    expected = np.average(np.where(abs(gaps) <= 1e-8, 0.5, gaps > 0), weights=pairs)
    assert concordance_index(y, risks, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_agreement_with_scikit_survival(seed):
    peer = pytest.importorskip("sksurv.metrics")
    (y, risks, survival, _), train = make_tied(seed), make_tied(seed + 9, 200)[0]
    expected = peer.concordance_index_censored(y["status"], y["days"], risks)[0]
    assert concordance_index(y, risks) == pytest.approx(expected)
    for given, used in ((None, y), (train, train)):
        score = integrated_brier_score(y, survival, TIMES, y_train=given)
        assert score == pytest.approx(peer.integrated_brier_score(used, y, survival, TIMES))


def test_brier_score_by_hand():
    # A third of the rows that reach time 2 are censored then, so later rows count 1.5 times.
    y = [(True, 1), (False, 2), (True, 3), (False, 5)]
    expected = (0.1**2 + 1.5 * 0.3**2 + 1.5 * 0.2**2) / 4
    assert integrated_brier_score(y, [0.1, 0.5, 0.3, 0.8], 4) == pytest.approx(expected)


def test_brier_score_takes_weights_as_copies_and_times_in_any_order():
    y, _, survival, weights = make_tied(0)
    expected = integrated_brier_score(y.repeat(weights), survival.repeat(weights, 0), TIMES)
    score = integrated_brier_score(y, survival[:, ::-1], TIMES[::-1], sample_weight=weights)
    assert score == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (concordance_index, ([1, 2, 3],), "one number for each of the 2 rows"),
        (concordance_index, ([1, np.nan],), "risk contains NaN"),
        (partial(concordance_index, sample_weight=[0, 1]), ([1, 2],), "undefined"),
        (integrated_brier_score, ([[0.5], [0.5]], [1, 2]), r"shape must be \(2, 2\)"),
        (integrated_brier_score, ([-1.5, 0.5], 1), "probabilities"),
        (integrated_brier_score, ([0.5, 0.5], 5), "earlier than 5"),
    ],
)
def test_refusals(metric, arguments, message):
    with pytest.raises(ValueError, match=message):
        metric([(True, 2), (False, 5)], *arguments)


@pytest.mark.parametrize(
    "scoring",
    [None, concordance_scorer, integrated_brier_scorer, partial(integrated_brier_scorer, times=1)],
)
def test_scorers_in_a_search_over_a_pipeline(scoring):
    X, y, _ = make_censored()
    # The study ends while many rows are still at risk.
    y = as_records(y["status"] & (y["days"] < 1.2), y["days"].clip(max=1.2))
    pipeline = make_pipeline(StandardScaler(), HistGBDTSurvival(10, max_depth=2, n_jobs=1))
    grid = {"histgbdtsurvival__min_samples_leaf": [1000, 10]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=2, error_score="raise").fit(X, y)
    assert search.best_index_ == 1
    assert -0.25 < integrated_brier_scorer(search, X, y) < 0


@pytest.mark.parametrize("routes", [False, True])
def test_the_brier_scorer_is_given_weights_among_several_scorers(routes):
    if not routes and sklearn.__version__.startswith("1.6."):
        pytest.skip("Without routing, a search of scikit-learn 1.6 gives no scorer any weights.")
    X, y, _ = make_censored()
    weights, rows = np.arange(len(y)) % 3 + 1, np.arange(len(y))
    model, scorer = HistGBDTSurvival(3, random_state=0), copy.deepcopy(integrated_brier_scorer)
    with sklearn.config_context(enable_metadata_routing=routes):
        if routes:
            model.set_fit_request(sample_weight=True)
            scorer.set_score_request(sample_weight=True)
        search = GridSearchCV(model, {}, scoring={"b": scorer}, refit="b", cv=[(rows, rows)])
        search.fit(X, y, sample_weight=weights)
    assert search.best_score_ == scorer(search, X, y, weights) != scorer(search, X, y)


def test_the_brier_scorer_does_not_silently_drop_routed_weights():
    X, y, _ = make_censored()
    with sklearn.config_context(enable_metadata_routing=True):
        model = HistGBDTSurvival(3).set_fit_request(sample_weight=True)
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            GridSearchCV(model, {}, scoring=integrated_brier_scorer).fit(
                X, y, sample_weight=np.ones(len(y))
            )
