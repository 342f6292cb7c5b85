"""A booster's offset is added to its raw score, and is no feature."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance

import treelearn as tl

each_regressor = pytest.mark.parametrize("cls", [tl.GBDTRegressor, tl.HistGBDTRegressor])


def make_claims(n_rows=600, seed=0):
    """Return policies whose exposure depends on their region, although their rate does not."""
    rng = np.random.default_rng(seed)
    region = rng.integers(0, 8, n_rows)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows).astype(float),
            "log_exposure": rng.normal(region / 4, 0.7),
            "region": np.array(list("abcdefgh"))[region],
        }
    )
    return X, rng.poisson(np.exp(X.log_exposure) * np.where(X.age < 30, 1.5, 0.5))


X, Y = make_claims()
X_NEW, Y_NEW = make_claims(60, 1)
OFFSETS = X.log_exposure.to_numpy()


def poisson(cls=tl.HistGBDTRegressor, n_estimators=15, **parameters):
    defaults = {"loss": "poisson", "offset": "log_exposure", "random_state": 0, "n_jobs": 1}
    return cls(n_estimators, **defaults | parameters)


@pytest.fixture(scope="module")
def tuned():
    return poisson(n_estimators="auto").fit(X, Y)


def test_twice_the_exposure_gives_twice_the_count(tuned):
    doubled = X_NEW.assign(log_exposure=X_NEW.log_exposure + np.log(2))
    assert_allclose(tuned.predict(doubled), 2 * tuned.predict(X_NEW))
    assert_allclose(tuned.predict(X).sum(), Y.sum())
    assert_allclose(list(tuned.staged_predict(X_NEW))[-1], tuned.predict(X_NEW))
    assert tuned.feature_importances_[1] == 0
    assert not any(1 in each.sources for each in tuned._model.derived)


def test_it_agrees_with_lightgbm_given_the_same_start():
    lightgbm = pytest.importorskip("lightgbm")
    ours = poisson(max_leaf_nodes=4).fit(X[["age", "log_exposure"]], Y)
    start = OFFSETS + np.log(Y.sum() / np.exp(OFFSETS).sum())
    peer = lightgbm.LGBMRegressor(
        objective="poisson", n_estimators=15, num_leaves=4, min_data_in_bin=1, verbose=-1, n_jobs=1
    ).fit(X[["age"]], Y, init_score=start)
    expected = np.exp(peer.predict(X[["age"]], raw_score=True) + start)
    # LightGBM estimates a leaf's size from its hessians, and so may choose other small leaves.
    found = ours.predict(X[["age", "log_exposure"]])
    assert_allclose(*(mean_poisson_deviance(Y, each) for each in (found, expected)), rtol=0.005)


@each_regressor
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
def test_a_loss_of_the_errors_learns_the_target_less_the_offset(cls, loss):
    shifted = X.assign(log_exposure=1000 * OFFSETS)
    y = X.age + Y + shifted.log_exposure
    found = poisson(cls, loss=loss).fit(shifted, y).predict(shifted)
    rest = X.drop(columns="log_exposure")
    plain = poisson(cls, loss=loss, offset=None).fit(rest, y - shifted.log_exposure)
    assert_allclose(found, plain.predict(rest) + shifted.log_exposure, atol=1e-6)


@pytest.mark.parametrize("power", [1, 1.4, 2])
def test_the_start_minimises_the_deviance_that_is_reported(power):
    y, weights = Y + 0.5, np.arange(len(Y)) % 3 + 1
    model = poisson(loss="tweedie", tweedie_power=power, early_stopping=False)
    model.fit(X, y, weights, X_val=X, y_val=y, sample_weight_val=weights)
    mean = np.average(y * np.exp((1 - power) * OFFSETS), weights=weights)
    mean /= np.average(np.exp((2 - power) * OFFSETS), weights=weights)
    least = mean_tweedie_deviance(y, mean * np.exp(OFFSETS), sample_weight=weights, power=power)
    assert_allclose([model.train_score_[0], model.validation_score_[0]], -least / 2)


def test_the_unit_of_the_exposure_changes_nothing(tuned):
    in_seconds = X.assign(log_exposure=OFFSETS + 17)
    assert_allclose(clone(tuned).fit(in_seconds, Y).predict(in_seconds), tuned.predict(X), 1e-5)


@pytest.mark.parametrize("cls", [tl.GBDTClassifier, tl.HistGBDTClassifier])
@pytest.mark.parametrize("y", [Y > 2, Y < 3, np.c_[Y > 2, Y > 0]], ids=["rare", "common", "labels"])
def test_a_classifier_starts_at_its_prior_given_the_log_odds(cls, y):
    model = cls(5, offset=1).fit(X, y)
    assert_allclose(expit(model._model.base + OFFSETS[:, None]).mean(axis=0), y.mean(axis=0))
    raised = model.decision_function(X.assign(log_exposure=OFFSETS + 1))
    assert_allclose(raised, model.decision_function(X) + 1)


def test_a_function_in_loss_is_given_scores_with_the_offset():
    model = poisson(loss=lambda y, scores: (scores - y, 1.0)).fit(X, Y + 50 * OFFSETS)
    built_in = poisson(loss="squared_error").fit(X, Y + 50 * OFFSETS)
    assert_allclose(model._model.base, built_in._model.base)
    assert_allclose(model.train_score_, built_in.train_score_ - built_in.train_score_[0], 0.05)


@each_regressor
def test_any_kind_of_table_gives_the_same_model(cls):
    numbers = np.c_[X.age // 20, np.maximum(OFFSETS, 0).round()]
    expected = poisson(cls, offset=1).fit(numbers, Y).predict(numbers)
    as_text = pd.DataFrame({"age": numbers[:, 0], "years": numbers[:, 1].astype(str)})
    as_category = pd.DataFrame(numbers).astype({1: "category"})
    for table in (scipy.sparse.csr_array(numbers), numbers.tolist(), as_text, as_category):
        assert_allclose(poisson(cls, offset=1).fit(table, Y).predict(table), expected)


@each_regressor
def test_weights_are_copies(cls):
    counts, table = np.arange(60) % 3, X_NEW[["age", "log_exposure"]]
    copies = np.arange(60).repeat(counts)
    repeated = poisson(cls).fit(table.iloc[copies], Y_NEW[copies])
    assert_allclose(
        poisson(cls).fit(table, Y_NEW, counts).predict(table), repeated.predict(table), 1e-5
    )


def test_a_scorer_sees_the_offset():
    model = poisson(loss="squared_error", scoring="r2").fit(X, Y, X_val=X_NEW, y_val=Y_NEW)
    assert_allclose(model.validation_score_[model.n_estimators_], model.score(X_NEW, Y_NEW))


@each_regressor
def test_a_warm_start_keeps_the_offset(cls):
    table = X[["age", "log_exposure"]]
    model = pickle.loads(pickle.dumps(poisson(cls, 5, warm_start=True).fit(table, Y)))
    model.set_params(n_estimators=15).fit(table, Y)
    assert_allclose(model.predict(table), poisson(cls).fit(table, Y).predict(table))
    for offset in (None, "age"):
        with pytest.raises(ValueError, match="offset must stay"):
            model.set_params(n_estimators=20, offset=offset).fit(table, Y)


def test_a_missing_offset_counts_as_the_mean_and_no_exposure_gives_nothing(tuned):
    rows = X.iloc[[0] * 3].assign(log_exposure=[np.nan, OFFSETS.mean(), -np.inf])
    missing, mean, none = tuned.predict(rows)
    assert (missing, none) == (pytest.approx(mean), 0)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.where(Y == 0, np.nan, OFFSETS), "'log_exposure' is missing or infinite in"),
        (np.where(Y == 0, -np.inf, OFFSETS), "missing or infinite"),
        (np.nan, "missing or infinite in 600 of 600"),
        (X.region, "does not hold plain numbers"),
        (pd.to_datetime(X.age, unit="D"), "does not hold plain numbers"),
        (X.age * 5, "Take the logarithm first"),
    ],
)
def test_a_bad_offset_column_is_refused(column, message):
    with pytest.raises(ValueError, match=message):
        poisson().fit(X.assign(log_exposure=column), Y)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="offset names 'years'"):
        poisson(offset="years").fit(X, Y)
    with pytest.raises(ValueError, match="'offset' parameter"):
        poisson(offset=OFFSETS).fit(X, Y)
    with pytest.raises(ValueError, match="always rises"):
        poisson(monotonic_cst={"log_exposure": -1}).fit(X, Y)
    with pytest.raises(ValueError, match="offset needs two classes"):
        tl.HistGBDTClassifier(offset=1).fit(X, Y % 3)
    with pytest.raises(ValueError, match="missing or infinite"):
        poisson().fit(X, Y, X_val=X_NEW.assign(log_exposure=np.nan), y_val=Y_NEW)


def test_a_row_of_no_weight_may_have_no_exposure():
    is_kept = np.arange(len(Y)) > 5
    model = poisson().fit(X.assign(log_exposure=np.where(is_kept, OFFSETS, -np.inf)), Y, is_kept)
    assert_array_equal(model.predict(X), poisson().fit(X[is_kept], Y[is_kept]).predict(X))


@each_regressor
def test_the_total_includes_the_rows_that_early_stopping_holds_out(cls):
    X, y = make_claims()
    model = cls(5, loss="poisson", offset="log_exposure", early_stopping=True, random_state=0)
    assert model.fit(X, y).predict(X).sum() == pytest.approx(y.sum())
