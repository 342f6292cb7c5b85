"""What HistGBDT chooses for itself, and the columns that it derives from categories."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss

from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn._runtime import threads
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.vectors import draw_signs


def make_orders(n_rows=3000, seed=0):
    """The label follows a shop of 150, and a pair of columns that mean nothing alone."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99)
    shop, day, van = (rng.integers(0, n, n_rows) for n in (150, 7, 12))
    logit = effects.normal(size=150)[shop] + 1.5 * effects.normal(size=(7, 12))[day, van]
    X = pd.DataFrame({"shop": shop, "day": day, "van": van}).astype(str)
    X = X.assign(junk=rng.integers(0, 400, n_rows).astype(str), size=rng.normal(size=n_rows))
    return X, (logit + rng.logistic(size=n_rows) > 0).astype(int)


@pytest.fixture(scope="module")
def tuned():
    return HistGBDTClassifier(random_state=0, n_jobs=1).fit(*make_orders())


def test_the_defaults_beat_plain_boosting(tuned):
    X, y = make_orders(seed=1)
    plain = HistGBDTClassifier(100, categorical_method="partition").fit(*make_orders())
    assert log_loss(y, tuned.predict_proba(X)) < 0.95 * log_loss(y, plain.predict_proba(X))


def test_the_model_shows_what_was_chosen_in_the_tables_words(tuned):
    assert ["shop"] in tuned.settings_["ordered"]
    assert ["day", "van"] in tuned.settings_["ordered"]
    assert tuned.settings_["n_estimators"] == tuned.n_estimators_
    shares = dict(zip(tuned.feature_names_in_, tuned.feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares["shop"], shares["day"], shares["van"]) > shares["size"]


def test_derived_columns_are_part_of_the_model(tuned):
    X, _ = make_orders(200, seed=1)
    X.loc[:20, "shop"], X.loc[10:30, "van"] = "new", None
    sums = tuned.decision_function(X)
    assert_array_equal(pickle.loads(pickle.dumps(tuned)).decision_function(X), sums)
    assert_allclose([*tuned.staged_decision_function(X)][-1], sums, atol=1e-12)
    assert_array_equal(tuned.decision_function(X.replace("new", None)), sums)


def test_threads_change_nothing(tuned, monkeypatch):
    sizes = []

    def record_size(size):
        sizes.append(size)
        return ThreadPool(size)

    monkeypatch.setattr(threads, "_CELLS_PER_THREAD", 1)
    monkeypatch.setattr(threads, "ThreadPool", record_size)
    other = HistGBDTClassifier(random_state=0, n_jobs=2).fit(*make_orders())
    assert sizes[0] == 2
    X = make_orders()[0]
    assert_array_equal(other.decision_function(X), tuned.decision_function(X))


@pytest.mark.parametrize("n_categories", [5, 1500])
def test_noise_is_not_learned(n_categories):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, n_categories, (6000, 3)).astype(str), rng.integers(0, 2, 6000)
    model = HistGBDTClassifier(random_state=0).fit(X[:3000], y[:3000])
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < 1.01 * np.log(2)


def test_rounds_follow_the_signal():
    def reach(noise):
        model = HistGBDTRegressor(random_state=0).fit(
            *make_friedman1(400, noise=noise, random_state=0)
        )
        return model.n_estimators_ * model.settings_["learning_rate"]

    assert reach(0.1) > 3 * reach(10)


def test_given_values_are_obeyed():
    X, y = make_friedman1(500, random_state=0)
    given = {"max_depth": 2, "min_samples_leaf": 60, "l2_regularization": 7, "max_features": 3}
    model = HistGBDTRegressor(
        learning_rate=0.5, derived_features=None, random_state=0, **given
    ).fit(X, y)
    assert model.settings_["learning_rate"] == 0.5
    assert all(given.items() <= shape.items() for shape in model.settings_["trees"])
    sizes = [np.unique(tree, return_counts=True)[1] for tree in model.apply(X).T]
    assert max(map(len, sizes)) == 4
    assert min(map(min, sizes)) >= 60


@pytest.mark.parametrize("policy", ["leafwise", "depthwise", "oblivious"])
def test_a_named_policy_has_no_extras(policy):
    X, y = make_friedman1(300, random_state=0)
    options = {"grow_policy": policy, "max_features": 1.0, "max_bins": 255, "random_state": 0}
    model = HistGBDTClassifier(derived_features=None, **options).fit(X, np.digitize(y, [12, 17]))
    (shape,) = model.settings_["trees"]
    again = HistGBDTClassifier(model.n_estimators_, learning_rate=model.settings_["learning_rate"])
    again.set_params(**shape).fit(X, np.digitize(y, [12, 17]))
    assert_array_equal(again.decision_function(X), model.decision_function(X))


def test_partition_derives_nothing_and_ordered_hides_the_categories():
    X, y = make_orders(600)
    assert not HistGBDTClassifier(5, categorical_method="partition").fit(X, y).settings_["ordered"]
    forest = HistGBDTClassifier(5, categorical_method="ordered").fit(X, y)._model.forest
    assert not forest.n_keys.any()


def test_a_warm_start_goes_on_with_the_same_statistics():
    X, y = make_orders(600)
    whole = HistGBDTClassifier(20, random_state=0).fit(X, y)
    parts = HistGBDTClassifier(10, random_state=0, warm_start=True).fit(X, y)
    parts.set_params(n_estimators=20).fit(X, y)
    assert_allclose(parts.decision_function(X), whole.decision_function(X), atol=1e-9)


def test_a_warm_start_on_other_rows_keeps_the_earlier_trees(tuned):
    X, y = make_orders(seed=1)
    model, n_rounds = pickle.loads(pickle.dumps(tuned)), tuned.n_estimators_
    model.set_params(n_estimators=n_rounds + 30, warm_start=True).fit(X, y)
    stages = list(model.staged_decision_function(X))
    assert_allclose(stages[n_rounds - 1], tuned.decision_function(X), atol=1e-9)
    X, y = make_orders(seed=2)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, tuned.predict_proba(X))


def test_verbose_shows_the_search(capsys):
    HistGBDTRegressor(verbose=1).fit(*make_friedman1(120, random_state=0))
    assert "Trying usual trees" in capsys.readouterr().err


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_units_change_no_choice(loss, unit):
    X, y = make_orders(400)
    plain, scaled = (
        HistGBDTRegressor(loss=loss, random_state=0).fit(X, each * (y + X["size"]))
        for each in (1, unit)
    )
    assert_allclose(scaled.predict(X) / unit, plain.predict(X))
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)


@pytest.mark.parametrize("n_outputs", [2, 3, 9])
def test_the_signs_of_vector_leaves_are_balanced_and_never_all_equal(n_outputs):
    signs = np.array([draw_signs(n_outputs, seed) for seed in range(2000)])
    assert set(signs.ravel()) == {-1, 1}
    assert np.ptp(signs, axis=1).all()
    assert np.abs(signs.mean(axis=0)).max() < 0.08
