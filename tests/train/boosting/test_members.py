"""Averages of members, the tuning that chooses them, and the parameters that repeat it."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.model_selection import TimeSeriesSplit

from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn._train.boosting import probing
from treelearn._train.boosting.probing import Probe, Prober


def member(preset, kinds=(), weight=1, n_estimators=10, factor=1):
    return {
        "preset": preset,
        "derived_features": list(kinds),
        "weight": weight,
        "n_estimators": n_estimators,
        "learning_rate_factor": factor,
    }


def make_table(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(size=(n_rows, 4)), columns=list("abcd"))
    X["shop"] = rng.choice(list("uvwxyz"), n_rows)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows), unit="D")
    y = 3 * np.sin(np.log(X["a"] / X["b"]) * 2) + (X["shop"] < "w") + (X["day"].dt.day_of_week > 4)
    return X, y.to_numpy() + rng.normal(0, 0.3, n_rows)


def list_kinds(model):
    return {each.kind for each in model._model.derived}


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_an_average_is_the_weighted_mean_of_its_members_alone(n_classes):
    """Nothing is random in the plain tree, so each member can be fitted apart."""
    X, y = make_table()
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    make = HistGBDTClassifier if n_classes else HistGBDTRegressor

    def score(n_estimators, **parameters):
        model = make(n_estimators, random_state=0, **parameters).fit(X, y)
        return model._predict_raw(make_table(50, 1)[0])

    first, second = ["statistics", "linear"], ["calendar", "arithmetic"]
    members = [member(None, first, 3, 12, 2), member(None, second, 1, 5, 3)]
    alone = score(12, derived_features=first, learning_rate=0.2)
    # The pilot model, which screens the arithmetic, sees whatever statistics are allowed.
    members_alone = [member(None, second, 1, 5, 3)]
    other = score(5, preset=members_alone, derived_features=first + second, learning_rate=0.1)
    found = score(17, preset=members, learning_rate=0.1)
    assert_allclose(found, 0.75 * alone + 0.25 * other, atol=1e-6)


def test_the_members_advance_together():
    X, y = make_table()
    members = [member(None, n_estimators=20), member(None, ["arithmetic"], n_estimators=10)]
    model = HistGBDTRegressor(30, preset=members).fit(X, y)
    is_second = [tree.column.max() >= X.shape[1] for tree in model._model.forest.split(1)]
    assert is_second == [False, True, False] * 10
    errors = [np.mean((each - y) ** 2) / 2 for each in model.staged_predict(X)]
    assert_allclose(errors, -model.train_score_[1:], rtol=1e-5)


@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
@pytest.mark.parametrize(
    "options", [{}, {"cv": TimeSeriesSplit(3)}, {"loss": "quantile", "quantile": 0.8}]
)
def test_best_params_repeat_the_fit_without_tuning(effort, options, monkeypatch):
    X, y = make_table(150)
    model = HistGBDTRegressor(effort=effort, max_depth=2, random_state=0, **options)
    model.set_params(n_estimators=200 if effort == "best" else "auto").fit(X, y)
    monkeypatch.delattr(Prober, "probe")
    again = clone(model).set_params(**model.best_params_).fit(X, y)
    assert again.best_params_ == model.best_params_
    assert_allclose(again.predict(X), model.predict(X), atol=0)


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_best_params_hold_the_rounds_at_which_validation_stopped(effort):
    (X, y), (X_val, y_val) = make_table(), make_table(100, 1)
    model = HistGBDTRegressor(effort=effort, random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
    assert model.best_params_["n_estimators"] == model.validation_score_.argmax()
    again = clone(model).set_params(**model.best_params_).fit(X, y)
    assert_array_equal(again.predict(X_val), model.predict(X_val))


def test_a_fast_fit_probes_once_or_not_at_all(monkeypatch):
    (X, y), (X_val, y_val) = make_table(), make_table(100, 1)
    calls, probe = [], Prober.probe
    monkeypatch.setattr(Prober, "probe", lambda *given: calls.append(1) or probe(*given))
    HistGBDTRegressor(effort="fast").fit(X, y, X_val=X_val, y_val=y_val)
    assert len(calls) == 0
    assert HistGBDTRegressor(7, effort="fast").fit(X, y).n_estimators_ == 7
    assert len(calls) == 1
    HistGBDTRegressor(effort="best", max_depth=1).fit(X[:120], y[:120])
    assert len(calls) == 1 + 6


@pytest.mark.parametrize(
    ("parameters", "kinds"),
    [
        ({"n_estimators": 5}, {"lookup"}),
        ({"n_estimators": 5, "categorical_method": "partition"}, set()),
        ({"n_estimators": 5, "derived_features": ["arithmetic"]}, {"arithmetic"}),
        ({"n_estimators": 5, "derived_features": ("linear", "calendar")}, {"linear", "calendar"}),
        ({"derived_features": None}, set()),
        ({"derived_features": None, "categorical_method": "ordered"}, {"lookup"}),
        ({"effort": "fast"}, {"lookup", "calendar"}),
        ({"interaction_cst": "pairwise", "preset": "usual"}, {"lookup", "calendar"}),
    ],
)
def test_the_parameters_decide_what_is_derived(parameters, kinds):
    assert list_kinds(HistGBDTRegressor(random_state=0, **parameters).fit(*make_table())) == kinds


def test_columns_that_do_not_pay_are_dropped():
    """The target is a rule that a few splits learn exactly, and which a linear score only blurs."""
    X = np.random.default_rng(0).integers(0, 4, (600, 5)).astype(str)
    y = (X[:, 0] == X[:, 1]) & (X[:, 2] != "0") | (X[:, 3] == "1")
    model = HistGBDTClassifier(categorical_features="all", random_state=0).fit(X, y)
    assert "linear" not in list_kinds(model) | set(model.best_params_["derived_features"])


def test_derived_columns_beat_the_table_alone():
    (X, y), (X_new, y_new) = make_table(), make_table(400, 1)
    errors = [
        1 - HistGBDTRegressor(derived_features=kinds, random_state=0).fit(X, y).score(X_new, y_new)
        for kinds in ("auto", ["statistics", "calendar"])
    ]
    assert errors[0] < 0.9 * errors[1]


def test_a_monotonic_column_stays_monotonic_among_derived_ones():
    X, y = make_friedman1(400, random_state=0)
    model = HistGBDTRegressor(monotonic_cst={0: 1, 2: -1}, random_state=0).fit(X, y)
    assert list_kinds(model)
    for column, direction in (0, 1), (2, -1):
        rows = np.repeat(X[:30, None], 20, axis=1)
        rows[:, :, column] = np.linspace(0, 1, 20)
        steps = np.diff(model.predict(rows.reshape(-1, 10)).reshape(30, 20))
        assert (direction * steps).min() > -1e-12


def test_a_warm_start_keeps_the_average_and_its_parameters():
    X, y = make_table()
    members = [member("usual", ["linear"]), member("smooth", ["arithmetic"])]
    model = HistGBDTRegressor(20, preset=members, warm_start=True, random_state=0).fit(X, y)
    before, derived, chosen = model.predict(X), model._model.derived, model.best_params_
    model.set_params(n_estimators=30).fit(X, y)
    assert_allclose([*model.staged_predict(X)][19], before)
    assert model._model.derived == derived
    assert model.best_params_ == chosen | {"n_estimators": 30}


@pytest.mark.parametrize(
    "parameters",
    [
        {"effort": "slow"},
        {"preset": "shallow"},
        {"preset": []},
        {"preset": [{"preset": "usual"}]},
        {"preset": [member("usual", weight=0)]},
        {"preset": [member("usual", ["squares"])]},
        {"derived_features": "linear"},
        {"derived_features": ["squares"]},
    ],
)
def test_bad_parameters_are_refused_by_name(parameters):
    with pytest.raises(ValueError, match=f"'{next(iter(parameters))}' parameter"):
        HistGBDTRegressor(**parameters).fit([[0], [1]], [0, 1])


def weigh(errors, least_gain, monkeypatch):
    """Choose the weights of probes whose scores have these errors, under the squared error."""
    rows = SimpleNamespace(scores=np.zeros_like(errors[0]))
    rows.update = lambda: float(np.mean(rows.scores**2))
    prober = object.__new__(Prober)
    prober.n_held = 10**9
    monkeypatch.setattr(probing.Prober, "_start_folds", lambda _: [rows])
    return prober.choose_weights([Probe(1, np.mean(e**2), [e]) for e in errors], least_gain)


def test_weights_are_inverse_to_the_variances_of_independent_errors(monkeypatch):
    noise = np.random.default_rng(0).normal(size=(3, 100_000))
    errors = [noise[0] * 3**0.5, noise[1], noise[2] * 30]
    assert weigh(errors, 0, monkeypatch) == pytest.approx([0.25, 0.75, 0])
    # The average lowers the loss by a quarter.
    assert weigh(errors, 0.2, monkeypatch) == pytest.approx([0.25, 0.75, 0])
    assert weigh(errors, 0.3, monkeypatch) == [0, 1, 0]


def test_best_params_still_read_a_useless_text_as_text():
    X, y = make_table()
    words = np.random.default_rng(0).choice(
        [a + b for a in "bdfklmp" for b in "aeiou"], (len(X), 8)
    )
    X["note"] = list(map(" ".join, words))
    model = HistGBDTRegressor(effort="fast", random_state=0).fit(X, y)
    assert "words" not in list_kinds(model)
    again = clone(model).set_params(**model.best_params_).fit(X, y)
    assert again._model.schema.text_columns == model._model.schema.text_columns != ()


def test_a_limit_on_rounds_raises_the_learning_rate():
    X, y = make_friedman1(2500, noise=1, random_state=0)
    limited, plain = (HistGBDTRegressor(100, effort=each) for each in ("best", "balanced"))
    scores = [each.fit(X[:300], y[:300]).score(X[300:], y[300:]) for each in (limited, plain)]
    assert limited.n_estimators_ <= 100
    assert scores[0] > scores[1]


def test_only_a_drifting_time_series_gets_more_rounds_than_its_folds_ask_for():
    X, _ = make_table()
    noise = np.random.default_rng(1).normal(size=len(X))

    def find_total_step(y):
        model = HistGBDTRegressor(cv=TimeSeriesSplit(), effort="fast", random_state=0).fit(X, y)
        return model.n_estimators_ * model.settings_["learning_rate"]

    assert find_total_step(noise) < 2
    assert find_total_step(noise + np.sin(np.arange(len(X)) / 60)) >= 8


def test_a_scorer_that_tuning_would_not_use_is_refused():
    with pytest.raises(ValueError, match="would not use scoring"):
        HistGBDTRegressor(cv=3, scoring="r2").fit(*make_table())


def test_a_warm_start_takes_a_preset_that_is_named():
    model = HistGBDTRegressor(3, warm_start=True).fit(*make_table())
    model.set_params(n_estimators=6, preset="smooth").fit(*make_table())
    assert [tree["grow_policy"] for tree in model.settings_["trees"]] == ["oblivious"]


def test_a_group_number_that_the_target_steps_with_is_kept():
    X = pd.DataFrame({"year": 1990 + np.arange(600) // 20, "x": np.sin(np.arange(600))})
    y = 5 * (X["year"] > 2014) + X["x"]
    assert HistGBDTRegressor(50).fit(X, y, groups=X["year"]).score(X, y) > 0.95
