"""scikit-learn's callbacks can watch and stop the fit of a booster or a forest."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from score_monitors import make_monitor, read_scores
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from thread_use import must_use_threads

import treelearn
from treelearn.metrics import ndcg_scorer

callback = pytest.importorskip("sklearn.callback")
pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3))
y = np.digitize(X[:, 0] + rng.normal(size=150), [-0.5, 0.5])
ENSEMBLES = [
    treelearn.HistGBDTClassifier(),
    treelearn.HistGBDTRegressor(loss="poisson"),
    treelearn.GBDTRegressor(subsample=0.7),
    treelearn.AdaBoostClassifier(),
    treelearn.AdaBoostRegressor(),
    treelearn.RandomForestClassifier(),
    treelearn.ExtraTreesRegressor(),
]


@pytest.fixture(params=ENSEMBLES, ids=repr)
def ensemble(request):
    return clone(request.param).set_params(n_estimators=6, random_state=0)


# In scikit-learn 1.9, having the attribute max_propagation_depth takes the place of this class.
Propagated = getattr(callback, "AutoPropagatedCallbackMixin", object)


class Recorder(callback.FitCallback, Propagated):
    """Lists the calls of its hooks, and stops a fit after some steps."""

    max_propagation_depth = None

    def __init__(self, n_steps=None):
        self.n_steps, self.calls = n_steps, []

    def setup(self, estimator, context):
        self.calls.append("setup")

    def teardown(self, estimator, context):
        self.calls.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.calls.append("begin step" if context.parent else f"begin {context.max_subtasks}")

    def on_fit_task_end(self, estimator, context):
        self.calls.append("end step" if context.parent else "end")
        return context.task_id + 1 == self.n_steps


class Collector(Recorder):
    """Also keeps the fitted estimator of every step, and that of the whole fit."""

    def setup(self, estimator, context):
        self.models = []

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.models.append(fitted_estimator)
        return super().on_fit_task_end(estimator, context)


def expected_calls(n_planned, n_steps):
    steps = ["begin step", "end step"] * n_steps
    return ["setup", f"begin {n_planned}", *steps, "end", "teardown"]


def test_watching_changes_nothing(ensemble):
    plain, recorder = clone(ensemble).fit(X, y), Recorder()
    ensemble.set_callbacks(recorder).fit(X, y)
    assert recorder.calls == expected_calls(6, 6)
    assert_array_equal(ensemble.predict(X), plain.predict(X))
    assert vars(ensemble.set_callbacks()).keys() == vars(plain).keys()


def test_stopped_fit_and_each_copy_equal_a_shorter_fit(ensemble, tmp_path):
    shorter = [clone(ensemble).set_params(n_estimators=n).fit(X, y) for n in (1, 2, 3, 3, 3)]
    ensemble.set_callbacks(collector := Collector(3)).fit(X, y)
    for model, expected in zip([*collector.models, ensemble], shorter, strict=True):
        treelearn.save(model, tmp_path / "model")
        assert_array_equal(treelearn.load(tmp_path / "model").predict(X), expected.predict(X))


def test_warm_start_finishes_a_stopped_fit(ensemble):
    if "warm_start" in ensemble.get_params():
        whole = clone(ensemble).fit(X, y)
        ensemble.set_params(warm_start=True).set_callbacks(Recorder(2)).fit(X, y)
        ensemble.set_callbacks(collector := Collector()).fit(X, y)
        assert collector.calls[0] == "begin 4"
        assert_allclose(collector.models[3].predict(X), whole.predict(X))
        assert_allclose(ensemble.predict(X), whole.predict(X))


def test_failed_hook_is_torn_down_and_leaves_no_model(ensemble):
    recorder = Recorder()
    recorder.on_fit_task_end = lambda estimator, context: 1 / 0
    with pytest.raises(ZeroDivisionError):
        ensemble.set_callbacks(recorder).fit(X, y)
    assert recorder.calls[-1] == "teardown" and not ensemble.__sklearn_is_fitted__()


def test_clones_and_pickles_keep_callbacks_and_saved_files_do_not(ensemble, tmp_path):
    ensemble.set_callbacks(Recorder(2)).fit(X, y)
    treelearn.save(ensemble, tmp_path / "model")
    for copy in clone(ensemble), pickle.loads(pickle.dumps(ensemble)):
        assert_array_equal(copy.fit(X, y).predict(X), ensemble.predict(X))
    refitted = treelearn.load(tmp_path / "model").fit(X, y)
    assert (refitted.predict(X / 2) != ensemble.predict(X / 2)).any()


def test_stopped_forest_on_threads_has_out_of_bag_results():
    forest = treelearn.RandomForestRegressor(30, oob_score=True, n_jobs=2, random_state=0)
    expected = clone(forest).fit(X, y)
    with must_use_threads(2):
        forest.set_params(n_estimators=500).set_callbacks(Recorder(30)).fit(X, y)
    assert len(forest.estimators_) == 30
    assert_array_equal(forest.oob_prediction_, expected.oob_prediction_)


@pytest.mark.parametrize("options", [{"early_stopping": True}, {"cv": 3}])
def test_only_rounds_of_the_final_fit_are_reported(options):
    model = treelearn.HistGBDTRegressor(200, random_state=0, **options)
    model.set_callbacks(recorder := Recorder()).fit(X, y)
    assert recorder.calls.count("begin step") == len(model.train_score_) - 1 < 200


def test_search_passes_its_callbacks_down():
    pipeline, recorder = make_pipeline(treelearn.HistGBDTRegressor(20)), Recorder()
    search = GridSearchCV(pipeline, {"histgbdtregressor__max_depth": [2]}, cv=2)
    search.set_callbacks(recorder).fit(X, y)
    assert recorder.calls.count("setup") == 1 and recorder.calls.count("end step") > 60


def test_scoring_monitor_gets_the_queries_of_a_ranker():
    monitor, groups = make_monitor(ndcg_scorer), np.arange(150) // 10
    with config_context(enable_metadata_routing=True):
        ranker = treelearn.HistGBDTRanker(4).set_callbacks(monitor).fit(X, y, groups=groups)
    scores = read_scores(monitor)
    assert_allclose(sorted(scores), sorted([*ranker.train_score_[1:], ranker.train_score_[-1]]))


@pytest.mark.parametrize("n_callbacks", [0, 1])
def test_weights_that_no_callback_requests_are_still_fitted(ensemble, n_callbacks):
    weights = 1 + y
    expected = clone(ensemble).fit(X, y, weights).predict(X)
    with config_context(enable_metadata_routing=True):
        ensemble.set_callbacks(*[Recorder()] * n_callbacks).fit(X, y, weights)
    assert_array_equal(ensemble.predict(X), expected)


def test_cluster_fit_can_be_stopped(client):
    import dask.array

    from treelearn.dask import DaskHistGBDTRegressor

    model = DaskHistGBDTRegressor(9).set_callbacks(collector := Collector(2))
    assert model.fit(dask.array.from_array(X, (75, 3)), y).n_estimators_ == 2
    assert_array_equal(collector.models[1].predict(X), model.predict(X))


def test_fit_without_the_callback_module():
    script = """
import sys, sklearn.model_selection, sklearn.pipeline, sklearn.linear_model
sys.modules["sklearn.callback"] = None
import treelearn
for cls in treelearn.GBDTRegressor, treelearn.AdaBoostRegressor, treelearn.RandomForestRegressor:
    assert not hasattr(cls(n_estimators=2).fit([[0], [1]], [0, 1]), "set_callbacks")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
