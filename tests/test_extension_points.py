"""A loss, a link and a derived column that exist only here work everywhere once registered."""

import math
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from engines import run_graph, run_query
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import treelearn as tl
from treelearn._data.training import read_training_data
from treelearn._model import links
from treelearn._model.features import derived
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.features import selection
from treelearn._train.features.derived_features import DerivedFeatures
from treelearn._train.losses.base import Loss, ScoredRows
from treelearn._train.losses.registry import REGRESSION_LOSSES


class CubeLink(links.Link):
    name = "cube"

    def apply(self, scores):
        return scores * scores * scores

    def terms(self, scores):
        return [score * score * score for score in scores]


class CubeRootError(Loss):
    """Half the squared error of the target's cube root."""

    link = CubeLink()

    def initial_scores(self, y):
        return np.average(np.cbrt(y.values), axis=0, weights=y.weights)

    def differentiate(self, y, rows):
        errors = rows.scores - np.cbrt(y.values.T)
        rows.gradients[:], rows.hessians[:] = errors, 1
        return float((errors**2 / 2 * (1 if y.weights is None else y.weights)).sum())


@dataclass(frozen=True)
class Difference(derived.DerivedColumns):
    kind = "difference"
    sources: tuple[int, ...]

    def transform(self, table):
        return [table.column(self.sources[0]) - table.column(self.sources[1])]

    def terms(self, inputs):
        return [inputs[0] - inputs[1]]

    def to_state(self):
        return {"sources": list(self.sources)}

    @classmethod
    def from_state(cls, state):
        return cls(tuple(state["sources"]))


@pytest.fixture(scope="module", autouse=True)
def registered():
    def derive_difference(given):
        return DerivedFeatures.apply([Difference((0, 1))], given.data.table)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(links, "_LINKS", links._LINKS.copy())
        patch.setattr(derived, "_KINDS", derived._KINDS.copy())
        links.register_link(CubeRootError.link)
        derived.register_derived_columns(Difference)
        patch.setitem(REGRESSION_LOSSES, "cube_root", lambda y, _: CubeRootError(y))
        patch.setitem(selection.DERIVERS, "difference", derive_difference)
        yield


def make_accounts(seed):
    """The target depends on a small difference of two large columns, which no plain tree finds."""
    rng = np.random.default_rng(seed)
    spent, margin, shop = rng.uniform(0, 1e4, 600), rng.normal(size=600), rng.integers(0, 8, 600)
    X = pd.DataFrame({"earned": spent + margin, "spent": spent, "shop": shop.astype(str)})
    X = X.assign(shop="shop " + X["shop"], spent=X["spent"].mask(rng.random(600) < 0.05))
    return X, (3 + margin * X["spent"].notna() + shop % 2).to_numpy() ** 3


X_NEW, Y_NEW = make_accounts(1)


@pytest.fixture(scope="module")
def model():
    model = tl.HistGBDTRegressor(loss="cube_root", learning_rate=0.5, max_depth=3, random_state=0)
    return model.set_params(derived_features=["statistics", "difference"]).fit(*make_accounts(0))


def test_fit_and_predict(model):
    assert r2_score(Y_NEW, model.predict(X_NEW)) > 0.9
    assert model.feature_importances_[:2].min() > 0.3


def test_a_warm_start_on_other_rows(model):
    more = pickle.loads(pickle.dumps(model))
    more.set_params(warm_start=True, n_estimators=model.n_estimators_ + 10).fit(X_NEW, Y_NEW)
    assert more.score(X_NEW, Y_NEW) > model.score(X_NEW, Y_NEW)
    stages = list(more.staged_predict(X_NEW))
    assert_allclose(stages[model.n_estimators_ - 1], model.predict(X_NEW))


def test_one_row(model):
    predictor = tl.RowPredictor(model)
    assert_allclose(list(map(predictor.predict, X_NEW.to_dict("records"))), model.predict(X_NEW))


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql"])
def test_sql(model, dialect):
    found = run_query(dialect, tl.export_sql(model, "t", dialect), X_NEW)
    assert_allclose(found["prediction"], model.predict(X_NEW))


def test_onnx(model):
    found = run_graph(tl.export_onnx(model), X_NEW)["prediction"]
    assert_allclose(found.ravel(), model.predict(X_NEW), rtol=1e-5)


def test_shap_values_add_up_to_the_raw_score(model):
    result = tl.shap_values(model, X_NEW)
    assert result.values.shape == X_NEW.shape
    assert_allclose(result.base_values + result.values.sum(1), np.cbrt(model.predict(X_NEW)))


def test_text_names_the_derived_column(model):
    texts = (tl.export_text(model, tree=index) for index in range(3))
    assert any("difference(earned, spent)" in text for text in texts)


def test_save_and_load(model, tmp_path, monkeypatch):
    tl.save(model, path := tmp_path / "model.treelearn")
    assert_array_equal(tl.load(path).predict(X_NEW), model.predict(X_NEW))
    monkeypatch.delitem(links._LINKS, "cube")
    with pytest.raises(ValueError, match="'cube' is unknown"):
        tl.load(path)


def test_groups_and_offsets_follow_their_rows_to_the_loss():
    data = read_training_data(
        np.zeros((3, 1)), [1, 8, 27], None, categorical_features=(), is_classifier=False
    )
    data = replace(data, groups=np.array([5, 6, 7]), offsets=np.array([[0.0], [1.0], [2.0]]))
    rows = ScoredRows.from_base(data.take(np.array([2, 0])), CubeRootError(data.y), ThreadPool(1))
    assert math.isclose(rows.update(), 0.5)
    assert rows.y.groups.tolist() == [7, 5]
    assert_allclose(rows.gradients, [[1, 1]])
