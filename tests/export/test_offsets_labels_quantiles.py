"""Offsets, several labels and sorted quantiles give the same results everywhere."""

import numpy as np
import pandas as pd
import pytest
from engines import run_graph, run_query
from numpy.testing import assert_allclose, assert_array_equal

import treelearn as tl


def make_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "shift", "b"])
    return X, X.a + X["shift"] + rng.normal(size=n_rows)


X, Y = make_table(200, 0)
X_NEW = make_table(60, 1)[0]
X_NEW.loc[:1, "shift"] = np.nan, -np.inf
QUICK = {"n_estimators": 8, "learning_rate": 0.7, "max_depth": 3, "offset": "shift"}
MODELS = {
    "poisson": lambda: tl.GBDTRegressor(loss="poisson", **QUICK).fit(X, np.exp(Y).round()),
    "binary": lambda: tl.HistGBDTClassifier(**QUICK).fit(X, (Y > 0).astype(int)),
    "labels": lambda: tl.HistGBDTClassifier(**QUICK).fit(X, np.c_[Y > 0, Y > 1, Y > 99] * 1),
    "quantiles": lambda: tl.HistGBDTRegressor(
        loss="quantile", quantile=[0.45, 0.6, 0.4, 0.5, 0.55], **QUICK
    ).fit(X, Y),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql"])
def test_sql(model, dialect):
    found = run_query(dialect, tl.export_sql(model, "t", dialect), X_NEW).to_numpy(float)
    assert_allclose(found.squeeze(), model.predict(X_NEW), atol=1e-12)


def test_onnx(model):
    outputs = run_graph(tl.export_onnx(model), X_NEW)
    found = [values for name, values in outputs.items() if name.startswith("prediction")]
    assert_allclose(np.transpose(found).squeeze(), model.predict(X_NEW), atol=1e-12)


def test_one_row(model):
    predictor, rows = tl.RowPredictor(model), X_NEW.to_dict("records")
    assert_allclose(list(map(predictor.predict, rows)), model.predict(X_NEW))
    if hasattr(model, "predict_proba"):
        assert_allclose(list(map(predictor.predict_proba, rows)), model.predict_proba(X_NEW))


def test_shap_values_add_up_and_credit_the_offset(model):
    rows = X_NEW[2:]
    result = tl.shap_values(model, rows)
    scores = getattr(model, "decision_function", model.predict)(rows)
    scores = np.log(scores) if model.loss == "poisson" else scores
    assert_allclose(result.base_values + result.values.sum(axis=1), scores, atol=1e-9)
    credited = result.values[:, 1].reshape(len(rows), -1)
    assert_allclose(credited[:, 0], rows["shift"] - X["shift"].mean())
    assert scores.ndim == 1 or len(result.output_names) == scores.shape[1]


def test_text(model):
    assert "offset, added to the score" in str(tl.describe(model))
    assert all("shift" not in tl.export_text(model, tree=index) for index in range(8))


def test_save_and_load(model, tmp_path):
    tl.save(model, path := tmp_path / "model")
    assert_array_equal(tl.load(path).predict(X_NEW), model.predict(X_NEW), strict=True)


@pytest.mark.parametrize(
    "forged",
    [
        {"offset": {"column": 3, "mean": 0.0}},
        {"offset": {"column": -1, "mean": 0.0}},
        {"offset": {"column": 1, "mean": "0"}},
        {"offset": {"column": 1}},
        {"link": "sorted:0,1"},
        {"link": "sorted:0,1,2,3,9"},
        {"link": "sorted:"},
        {"link": "multilabel"},
    ],
    ids=str,
)
def test_a_forged_file_is_refused(forged, tmp_path, monkeypatch):
    model = MODELS["quantiles"]()
    state = model._model.to_state()
    with monkeypatch.context() as patch:
        patch.setattr(type(model._model), "to_state", lambda _: state | forged)
        tl.save(model, path := tmp_path / "model")
    with pytest.raises(ValueError):
        tl.load(path)
