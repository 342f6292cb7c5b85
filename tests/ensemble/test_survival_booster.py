"""HistGBDTSurvival, as a user meets it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from engines import run_graph, run_query
from numpy.testing import assert_allclose, assert_array_equal
from score_monitors import make_monitor, read_scores
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from survival_checks import as_records, make_censored, parametrize_with_survival_checks

import treelearn as tl
from treelearn import HistGBDTSurvival
from treelearn.metrics import concordance_index, concordance_scorer, integrated_brier_scorer

X, Y, _ = make_censored(300)
X_NEW, Y_NEW, TRUE_RISKS = make_censored(1000, seed=1)
TIMES = np.array([0.25, 1, 2])


@pytest.fixture(params=["cox", "aft"])
def make(request):
    def make(n_estimators=10, **parameters):
        parameters = {"loss": request.param, "n_jobs": 1, "random_state": 0, **parameters}
        return HistGBDTSurvival(n_estimators, **parameters)

    return make


def assert_same_model(first, second):
    assert_allclose(first.predict(X_NEW), second.predict(X_NEW), atol=1e-6)
    curves = (model.predict_survival(X_NEW, TIMES) for model in (first, second))
    assert_allclose(*curves, atol=1e-4)


@parametrize_with_survival_checks(HistGBDTSurvival(), HistGBDTSurvival(5, loss="aft"))
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_default_nears_the_true_order_and_curves(make):
    model = make("auto").fit(X, Y)
    assert model.score(X_NEW, Y_NEW) > concordance_index(Y_NEW, TRUE_RISKS) - 0.03
    true = np.exp(-np.outer(np.exp(TRUE_RISKS), TIMES))
    assert abs(model.predict_survival(X_NEW, TIMES) - true).mean() < 0.1


def test_curves_of_the_default_do_not_follow_noise(make):
    # A table this small is not tuned, so its trees overfit.
    X, y, _ = make_censored(90, strength=0)
    default, plain = (make(rounds).fit(X, y).predict_survival(X_NEW, 1) for rounds in ("auto", 100))
    assert default.std() < plain.std() / 2


def test_the_unit_of_time_does_not_matter(make):
    hours, years = (make().fit(X, as_records(Y["status"], k * Y["days"])) for k in (1e7, 1e-3))
    assert_allclose(hours.predict(X), years.predict(X), atol=1e-6)
    assert_allclose(hours.predict_survival(X), years.predict_survival(X), atol=1e-4)


def test_whole_weights_equal_repeated_rows(make):
    weights = np.arange(len(X)) % 3
    repeated = make().fit(X.repeat(weights, 0), Y.repeat(weights))
    assert_same_model(make().fit(X, Y, weights), repeated)


def test_warm_start(make):
    assert_same_model(
        make(4, warm_start=True).fit(X, Y).set_params(n_estimators=10).fit(X, Y), make().fit(X, Y)
    )


@pytest.mark.parametrize("rounds", ["auto", 10])
@pytest.mark.parametrize(("n_rows", "end"), [(20, np.inf), (1000, 0.25)], ids=["few", "short"])
def test_a_warm_start_on_less_evidence_keeps_the_curves(make, rounds, n_rows, end):
    model = make(rounds, effort="fast", warm_start=True).fit(X, Y)
    before, times = model.predict_survival(X_NEW, TIMES).mean(axis=0), model.unique_times_
    batch = as_records(Y_NEW["status"] & (Y_NEW["days"] < end), Y_NEW["days"].clip(max=end))
    model.set_params(n_estimators=model.n_estimators_ + 1).fit(X_NEW[:n_rows], batch[:n_rows])
    assert_allclose(model.predict_survival(X_NEW, TIMES).mean(axis=0), before, atol=0.03)
    assert_array_equal(model.unique_times_, times)


def test_a_warm_start_keeps_its_loss():
    model = HistGBDTSurvival(2, warm_start=True).fit(X, Y).set_params(n_estimators=4, loss="aft")
    with pytest.raises(ValueError, match="loss must stay 'cox'"):
        model.fit(X, Y)


def test_heavy_ties_and_times_of_0(make):
    # Every row is followed for three periods, so the true survival is a plain fraction.
    times = np.floor(2 * np.random.default_rng(0).exponential(np.exp(-TRUE_RISKS)))
    model = make("auto", effort="fast").fit(X_NEW, as_records(times <= 3, times.clip(max=3)))
    expected = np.greater.outer(times, range(4)).mean(axis=0)
    assert_allclose(model.predict_survival(X_NEW, range(4)).mean(axis=0), expected, atol=0.03)


@pytest.mark.parametrize("rounds", ["auto", 3])
@pytest.mark.parametrize(
    ("events", "times"),
    [
        (True, 0),
        (True, 5),
        (np.arange(120) == 7, np.arange(120)),
        (True, np.logspace(-99, 99, 120)),
    ],
    ids=["all at 0", "all at once", "one event", "wide range"],
)
def test_degenerate_outcomes(make, rounds, events, times):
    y = as_records(*np.broadcast_arrays(events, times, X[:120, 0])[:2])
    survival = make(rounds).fit(X[:120], y).predict_survival(X, [0, 1, 5, 50, 1e300])
    assert ((survival >= 0) & (np.diff(survival, prepend=1) <= 0)).all()


def test_curves_agree_with_each_other_and_with_the_risk(make):
    model = make().fit(X, Y)
    assert_array_equal(model.unique_times_, np.unique(Y["days"]))
    survival = model.predict_survival(X)
    assert (np.diff(survival[model.predict(X).argsort()], axis=0) <= 0).all()
    assert_array_equal(model.predict_survival(X, model.unique_times_[::-1]), survival[:, ::-1])
    hazards = model.predict_cumulative_hazard_function(X, return_array=True)
    assert_allclose(np.exp(-hazards), survival)
    function = model.predict_survival_function(X)[3]
    assert_array_equal(function(function.x), survival[3])
    assert (function(0), function(1e9)) == (1, survival[3, -1])
    assert_array_equal([*model.staged_predict(X)][-1], model.predict(X))


@pytest.mark.parametrize("scoring", ["loss", concordance_scorer])
def test_early_stopping(make, scoring):
    model = make(300, learning_rate=0.3, scoring=scoring).fit(X, Y, X_val=X_NEW, y_val=Y_NEW)
    assert model.n_estimators_ == model.validation_score_.argmax() < 50
    if scoring != "loss":
        assert model.validation_score_.max() == pytest.approx(model.score(X_NEW, Y_NEW))


def test_a_validation_score_cannot_use_the_curves_of_an_earlier_fit(make):
    model = make().fit(X, Y).set_params(scoring=integrated_brier_scorer, early_stopping=True)
    with pytest.raises(ValueError, match="after the last round"):
        model.fit(X, Y)
    assert_same_model(model, make().fit(X, Y))


@pytest.mark.parametrize("cv", [GroupKFold(3), TimeSeriesSplit(3)])
def test_groups_and_cv(make, cv):
    groups = np.arange(len(X)) // 3 if isinstance(cv, GroupKFold) else None
    assert make("auto", cv=cv, effort="fast").fit(X, Y, groups=groups).score(X_NEW, Y_NEW) > 0.68


def test_curves_of_a_time_series_reach_as_far_as_its_earliest_rows():
    # The later a row enters the study, the sooner it is censored.
    times, ends = np.random.default_rng(0).exponential(size=len(X)), np.linspace(3, 0.1, len(X))
    model = HistGBDTSurvival(cv=TimeSeriesSplit(2, test_size=30), effort="fast", random_state=0)
    model.fit(X, as_records(times <= ends, np.minimum(times, ends)))
    assert_allclose(model.predict_survival(X, TIMES).mean(axis=0), np.exp(-TIMES), atol=0.07)


def test_callbacks_get_the_curves_of_each_round(make):
    monitor = make_monitor(integrated_brier_scorer)
    model = make(3).set_callbacks(monitor).fit(X, Y)
    scores = set(read_scores(monitor))
    assert len(scores) == 3 and max(scores) == integrated_brier_scorer(model, X, Y)


def test_statistics_of_categories_see_through_censoring(make):
    # Some shops are followed only briefly, so neither their mean time nor their events show risk.
    rng = np.random.default_rng(0)
    shops, risks, ends = rng.integers(0, 40, 2000), rng.normal(size=40), rng.choice([0.3, 9], 40)
    times, table = rng.exponential(np.exp(-risks[shops])), [[f"shop {at}"] for at in range(40)]
    y = as_records(times < ends[shops], np.minimum(times, ends[shops]))
    model = make(30, categorical_method="ordered").fit(np.take(table, shops, axis=0), y)
    assert np.corrcoef(model.predict(table), risks)[0, 1] > 0.9


def test_monotonic_constraints_apply_to_the_risk(make):
    rows = np.c_[np.linspace(-3, 3, 50), np.zeros((50, 3))]
    rises = np.diff(make(monotonic_cst={0: 1}).fit(X, Y).predict(rows))
    assert rises.min() >= 0 and rises.max() > 0


def test_scorers_of_scikit_survival(make):
    peer = pytest.importorskip("sksurv.metrics")
    wrapped = peer.as_integrated_brier_score_scorer(make(), TIMES).fit(X, Y)
    assert -0.2 < wrapped.score(X, Y) < 0
    assert peer.as_concordance_index_ipcw_scorer(make(), tau=2).fit(X, Y).score(X, Y) > 0.7
    assert peer.as_cumulative_dynamic_auc_scorer(make(), TIMES).fit(X, Y).score(X, Y) > 0.7


def test_cox_reaches_the_estimates_of_scikit_survival():
    peer = pytest.importorskip("sksurv.linear_model")
    flag, y = 1.0 * (X[:, :1] > 0), as_records(Y["status"], Y["days"].round(1))
    risks = HistGBDTSurvival(60, learning_rate=0.5).fit(flag, y).predict([[0], [1]])
    assert_allclose(np.diff(risks), peer.CoxPHSurvivalAnalysis().fit(flag, y).coef_, rtol=1e-4)


def test_stored_models_keep_their_curves(make, tmp_path):
    model = make().fit(X, Y)
    tl.save(model, tmp_path / "model")
    for copy in (tl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_survival(X), model.predict_survival(X))
    assert b"baselines" not in pickle.dumps(model)


@pytest.mark.parametrize(
    "fault", [{"kind": "other"}, {"slope": np.nan}, {"slope": "1"}, {"hazards": np.ones(2)}]
)
def test_a_forged_baseline_is_refused(make, tmp_path, fault):
    model = make(1).fit(X, Y)
    model._baseline |= fault
    tl.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="not a valid treelearn model"):
        tl.load(tmp_path / "model")


def test_exports_give_the_risk(make):
    table = pd.DataFrame(X, columns=list("abcd")).assign(b=np.where(X[:, 1] > 0, "yes", "no"))
    model = make().fit(table, Y)
    risks = model.predict(table)
    assert_allclose(run_query("sqlite", tl.export_sql(model, "t"), table).iloc[:, -1], risks)
    [output] = run_graph(tl.export_onnx(model), table).values()
    assert_allclose(output.ravel(), risks, atol=1e-5)
    assert tl.RowPredictor(model).predict(table.iloc[0].to_dict()) == pytest.approx(risks[0])
    explanation = tl.shap_values(model, table)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, risks, atol=1e-9)
    assert "HistGBDTSurvival" in str(tl.describe(model))
    assert "a <=" in tl.export_text(model)
