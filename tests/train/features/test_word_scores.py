"""HistGBDT learns from the words of a text, without leaks, in every task and from every table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import permutation_importance
from sklearn.model_selection import TimeSeriesSplit

import treelearn as tl
from treelearn._data.training import read_training_data
from treelearn._model.features.words import Words
from treelearn._train.features import phrase_regression, text
from treelearn._train.features.vocabulary import TextVectors

ENGLISH = [f"{first}{second}" for first in "bcdfghjklm" for second in ("an", "et", "ill", "ox")]
CHINESE = [chr(0x4E00 + at) + chr(0x4E00 + 7 * at % 13) for at in range(40)]


def draw_reviews(n_rows=600, seed=0, words=ENGLISH, separator=" "):
    """Return a table of reviews and prices, and the sum of the effects of each review's words."""
    rng = np.random.default_rng(seed)
    chosen = rng.random((n_rows, len(words))).argsort(axis=1)[:, :8]
    reviews = [separator.join(words[at] for at in row) for row in chosen]
    X = pd.DataFrame({"review": reviews, "price": rng.normal(size=n_rows)})
    return X, np.linspace(-1, 1, len(words))[chosen].sum(axis=1)


def regressor(n_rounds=40, **params):
    return tl.HistGBDTRegressor(n_rounds, text_features=["review"], random_state=0, **params)


def words_of(model):
    return [each for each in model._model.derived if isinstance(each, Words)]


@pytest.fixture
def training_columns(monkeypatch):
    """Collect the values of a text's columns on which trees are grown."""
    found, learn = [], text._learn_words

    def record(*arguments):
        features = learn(*arguments)
        found.append(features.columns)
        return features

    monkeypatch.setattr(text, "_learn_words", record)
    return found


def test_the_regression_solves_its_normal_equations(monkeypatch):
    monkeypatch.setattr(phrase_regression, "_TOLERANCE", 1e-5)
    X, y = draw_reviews(100)
    sizes = np.arange(100) % 3 + 1
    data = read_training_data(X, y, sizes, categorical_features=(), is_classifier=False)
    vectors = TextVectors.learn(data, X["review"].tolist(), 1000, 0)
    weights, targets = vectors.weights * (np.arange(100) < 80), np.c_[y, X["price"]]
    presence, errors = vectors.presence.toarray(), targets - weights @ targets / weights.sum()
    means = presence.T * weights @ errors / (weights @ presence + 1)[:, None]
    factors = np.sqrt(vectors.squares * np.linalg.norm(means, axis=1))
    factors /= np.sqrt(weights / vectors.norms**2 @ presence @ factors**2 / weights.sum())
    inputs = presence * factors / vectors.norms[:, None]
    gram = inputs.T * weights @ inputs + phrase_regression._PENALTY * np.eye(len(factors))
    expected = factors[:, None] * np.linalg.solve(gram, inputs.T * weights @ errors)
    found = phrase_regression.fit_phrase_weights(vectors, targets, weights)
    assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("language", [(ENGLISH, " "), (CHINESE, "")], ids=["English", "Chinese"])
def test_the_defaults_learn_from_words(language):
    (X, y), (X_new, y_new) = (draw_reviews(600, seed, *language) for seed in (0, 1))
    assert tl.HistGBDTRegressor(random_state=0).fit(X, y).score(X_new, y_new) > 0.75


TASKS = {
    "two classes": (tl.HistGBDTClassifier, {}, lambda y: y > 0),
    "three classes": (tl.HistGBDTClassifier, {}, lambda y: np.digitize(y, [-0.8, 0.8])),
    "two outputs": (tl.HistGBDTRegressor, {}, lambda y: np.c_[y, -1e6 * y]),
    "Poisson": (tl.HistGBDTRegressor, {"loss": "poisson"}, lambda y: np.exp(y / 3)),
    "median": (tl.HistGBDTRegressor, {"loss": "absolute_error"}, lambda y: y),
}


@pytest.mark.parametrize("task", TASKS)
def test_every_task_gets_scores(task):
    make, params, to_target = TASKS[task]
    (X, y), (X_new, y_new) = draw_reviews(), draw_reviews(seed=1)
    model = make(40, text_features=["review"], random_state=0, **params).fit(X, to_target(y))
    assert model.score(X_new, to_target(y_new)) > 0.6
    assert len(words_of(model)[0].weights) >= len(model._model.base)


def test_words_are_fitted_to_what_other_columns_leave():
    X, y = draw_reviews()
    assert words_of(regressor(1).fit(X, y))[0].score_names == ("",)
    assert "the residuals" in words_of(regressor(1).fit(X, y + 5 * X["price"]))[0].score_names
    assert not words_of(regressor(1).fit(X.assign(price=y), y + X["price"]))


def test_a_word_that_matters_only_with_another_column_is_tested():
    X, _ = draw_reviews()
    X.loc[::2, "review"] += " stale"
    y = np.resize([1, -1], len(X)) * np.sign(X["price"])
    model = regressor().fit(X, y)
    assert words_of(model)[0].score_names == () and model.score(X, y) > 0.8


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit()], ids=["shuffled", "time"])
def test_a_score_does_not_depend_on_its_own_or_a_later_target(cv, training_columns):
    X, y = draw_reviews()
    y = y + 2 * X["price"].to_numpy()
    # The row keeps its rank among the targets, and so its fold.
    row, scores = y.argmax(), []
    for target in (y, y + 5 * (np.arange(len(y)) == row)):
        assert len(words_of(regressor(1, cv=cv).fit(X, target))[0].weights) == 2
        scores.append(np.array(training_columns[-1][-2:]))
    before, after = scores
    unchanged = slice(0 if cv else row, row + 1)
    assert_allclose(before[:, unchanged], after[:, unchanged], rtol=1e-3, atol=1e-5)
    assert not np.allclose(before, after, rtol=1e-3, atol=1e-5)


def test_noise_gets_no_score_even_if_its_rows_are_copied():
    X, _ = draw_reviews(300)
    y = np.random.default_rng(5).normal(size=300)
    assert not words_of(regressor(1).fit(pd.concat([X, X])[["review"]], np.r_[y, y]))


def test_repeated_texts_get_words_only_if_those_predict_new_texts():
    (X, y), rng = draw_reviews(150), np.random.default_rng(1)
    rows = rng.integers(150, size=900)
    X = X.iloc[rows].assign(price=rng.normal(size=900))
    model = regressor(1).fit(X, y[rows])
    assert words_of(model) and model._model.schema.n_categories[0] > 100
    assert not words_of(regressor(1).fit(X, rng.normal(size=150)[rows]))


def test_a_telling_word_is_tested_by_name():
    X, _ = draw_reviews()
    is_stale = np.arange(len(X)) % 9 == 0
    X.loc[is_stale, "review"] += " STALE"
    X.loc[::2, "review"] += " too"
    model = regressor(1, max_depth=1).fit(X, is_stale * 1.0)
    assert 'review has "stale"' in tl.export_text(model)


def test_one_telling_word_is_enough_without_a_useful_score(monkeypatch):
    monkeypatch.setattr(text, "_MIN_Z_SCORE", np.inf)
    rng = np.random.default_rng(0)
    words = rng.choice([first + second for first in ENGLISH for second in ENGLISH[:8]], (800, 100))
    words[:40, 0] = "stale"
    X = pd.DataFrame({"review": list(map(" ".join, words))})
    y = rng.normal(size=800) + 1.3 * (words[:, 0] == "stale")
    assert 'review has "stale"' in tl.export_text(regressor(1, max_depth=1).fit(X, y))


def test_a_few_named_texts_generalise_to_new_ones():
    X, y = [["stale bread"], ["fresh bread"]] * 20, ["bad", "good"] * 20
    model = tl.HistGBDTClassifier(20, text_features=[0]).fit(X, y)
    assert model.predict([["Stale bread!"], ["very fresh bread"]]).tolist() == ["bad", "good"]


@pytest.mark.parametrize(
    "reviews", [["a b"], ["a b", "a c"], [None] * 3, [""] * 3, ["\udc80 a"] * 9]
)
def test_tiny_and_empty_columns_are_fitted(reviews):
    X = pd.DataFrame({"review": pd.Series(reviews, dtype=object)})
    assert np.isfinite(regressor(2).fit(X, np.arange(len(X))).predict(X)).all()


@pytest.fixture(scope="module")
def fitted():
    X, y = draw_reviews()
    X["review"] = X["review"].astype(object) + [f" only{row}here" for row in range(len(X))]
    X.loc[::10, "review"] = None
    return regressor(n_jobs=1).fit(X, y), X, y


def test_every_library_and_number_of_threads_gives_the_same_model(fitted):
    model, X, y = fitted
    for table in (pl.from_pandas(X), pa.table(X), X.astype({"review": "category"}), X.to_numpy()):
        other = regressor(n_jobs=2).set_params(text_features=[0]).fit(table, y)
        assert_array_equal(other.predict(table), model.predict(X))


def test_stored_models_and_single_rows_predict_the_same(fitted, tmp_path):
    model, X, _ = fitted
    tl.save(model, tmp_path / "model")
    for other in (tl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.predict(X), model.predict(X))
    predictor = tl.RowPredictor(model)
    assert_allclose(list(map(predictor.predict, X[:30].to_dict("records"))), model.predict(X[:30]))


def test_what_only_one_row_says_is_not_stored(fitted):
    assert b"here" not in pickle.dumps(words_of(fitted[0])) + pickle.dumps(fitted[0]._model.schema)


def test_a_missing_text_is_an_empty_one(fitted):
    model, X, _ = fitted
    for missing in (None, np.nan):
        assert_array_equal(*(model.predict(X[:3].assign(review=cell)) for cell in (missing, "")))


def test_the_text_gets_the_credit(fitted):
    model, X, y = fitted
    assert model.feature_importances_[0] > 0.9
    assert permutation_importance(model, X, y, n_repeats=1).importances_mean[0] > 0.5


def test_validation_rows_are_scored_by_their_words():
    (X, y), (X_val, y_val) = draw_reviews(), draw_reviews(seed=1)
    model = regressor(scoring="r2").fit(X, y, X_val=X_val, y_val=y_val)
    assert model.validation_score_.max() == pytest.approx(model.score(X_val, y_val), abs=0.01)


def test_a_warm_start_goes_on_with_out_of_fold_scores():
    X, y = draw_reviews()
    model = regressor(5, warm_start=True).fit(X, y).set_params(n_estimators=10).fit(X, y)
    assert_allclose(model.predict(X), regressor(10).fit(X, y).predict(X))
    X_new, y_new = draw_reviews(seed=1)
    model.set_params(n_estimators=40).fit(X_new, y_new)
    assert len(words_of(model)) == 2 and model.score(X, y) > 0.75
    with pytest.raises(ValueError, match=r"text_features must select.*'review'"):
        model.set_params(n_estimators=50, text_features=None).fit(X, y)
