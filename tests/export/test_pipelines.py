"""Pipelines and wrappers predict in every export as they do in scikit-learn."""

import functools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import zoo
from engines import REFUSALS, run_graph, run_query
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)

import treelearn as tl
from treelearn._model.pipelines.steps import round_to_bits
from treelearn.export.sql import _sql_tables
from treelearn.export.sql._dialects import DIALECTS

pytestmark = pytest.mark.filterwarnings(
    "ignore:Found unknown categories", "ignore:Skipping features", "ignore:Column 'id' has"
)
NUMBERS, TEXTS = ["size", "age", "member"], ["shop", "plan"]


def make_table(n_rows, is_new=False):
    """Return a table and its targets. New rows have unseen categories, and odd ages.

    An odd age lies exactly on a threshold between two training values.
    """
    rng = np.random.default_rng(int(is_new))
    shop, plan = rng.integers(0, 40 + 5 * is_new, n_rows), rng.geometric(0.45, n_rows) - 1
    plans = ["free", "pro", "it's", "rare", "rarer"] + ["", "PRO", "new"] * is_new
    plan = rng.integers(0, 8, n_rows) if is_new else plan.clip(max=4)
    X = pd.DataFrame(
        {
            "id": [f"user {at}" for at in range(n_rows)],
            "size": rng.normal(size=n_rows).round(2),
            "age": rng.integers(18, 40, n_rows) // (2 - is_new) * (2.0 - is_new),
            "shop": [f"shop {each}" for each in shop],
            "plan": np.array(plans)[plan],
            "level": rng.integers(-1, 4 + is_new, n_rows) * 1.0,
            "member": rng.random(n_rows) < 0.5,
            "empty": np.nan,
        }
    )
    signal = X["size"] + np.sin(X.age) + np.sin(shop) + plan % 2 + X.level % 2 + X.member
    is_missing = rng.random(X.shape) < 0.08 * np.isin(X.columns, ["size", "age", *TEXTS, "level"])
    signal = signal.to_numpy() + is_missing.sum(axis=1) + rng.normal(0, 0.3, n_rows)
    return X.mask(is_missing), zoo.make_targets(signal)


X_TRAIN, TARGETS = make_table(300)
X_NEW = make_table(80, is_new=True)[0]


def booster(**parameters):
    return tl.HistGBDTClassifier(6, learning_rate=0.5, min_samples_leaf=3, n_jobs=1, **parameters)


def tree(**parameters):
    return tl.CARTRegressor(random_state=0, **parameters)


def usual_steps():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    texts = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="none"),
        OneHotEncoder(handle_unknown="ignore"),
    )
    return ColumnTransformer([("numbers", numbers, NUMBERS), ("texts", texts, TEXTS)])


def on(columns, *steps):
    return make_column_transformer((make_pipeline(*steps), columns), ("passthrough", ["size"]))


def ordinal(**parameters):
    return OrdinalEncoder(handle_unknown="use_encoded_value", **parameters)


def calibrated(model, method, **parameters):
    return CalibratedClassifierCV(model, method=method, cv=2, **parameters)


RECIPES = {
    "usual": ("amount", make_pipeline(usual_steps(), tree())),
    "scalers": (
        "amount",
        make_pipeline(
            make_column_transformer(
                (MinMaxScaler((-1, 3), clip=True), ["size"]),
                (RobustScaler(), slice("size", "age")),
                ("drop", ["id"]),
                (StandardScaler(), []),
                (MaxAbsScaler(), [-3, -2]),
            ).set_params(transformer_weights={"robustscaler": 0.3}),
            "passthrough",
            SimpleImputer(add_indicator=True),
            tree(),
        ),
    ),
    "sparse": (
        "amount",
        make_pipeline(
            on(TEXTS, OneHotEncoder(handle_unknown="ignore")),
            StandardScaler(with_mean=False),
            tree(),
        ),
    ),
    "infrequent": (
        "amount",
        make_pipeline(
            on(
                ["plan", "level", "member"],
                OneHotEncoder(drop="first", max_categories=4, handle_unknown="infrequent_if_exist"),
            ),
            tree(),
        ),
    ),
    "ordinal": (
        "amount",
        make_pipeline(
            on([*TEXTS, "level"], ordinal(unknown_value=np.nan, min_frequency=7)),
            tree(categorical_features=[1, 2]),
        ),
    ),
    "markers": (
        "amount",
        make_pipeline(
            on(
                TEXTS,
                SimpleImputer(strategy="most_frequent", add_indicator=True),
                ordinal(unknown_value=-1),
                SimpleImputer(missing_values=-1, strategy="constant", fill_value=2.5),
            ),
            tree(),
        ),
    ),
    "raw remainder": (
        "three",
        make_pipeline(
            ColumnTransformer(
                [
                    ("id", "drop", ["id"]),
                    ("texts", SimpleImputer(strategy="most_frequent"), TEXTS),
                    ("age", MinMaxScaler(), ["age"]),
                    ("numbers", SimpleImputer(), make_column_selector("size|empty")),
                ],
                remainder="passthrough",
                verbose_feature_names_out=False,
            ).set_output(transform="pandas"),
            booster(categorical_features=["age"], categorical_method="ordered"),
        ),
    ),
    "target statistics": (
        "three",
        make_pipeline(
            on([*TEXTS, "age"], SimpleImputer(strategy="most_frequent")),
            tl.CatEncoder(combinations=[[0, 1], [1, 3]], counts=True, random_state=0),
            StandardScaler(),
            tl.C50Classifier(soft_thresholds=True),
        ),
    ),
    "sigmoid": ("two", calibrated(make_pipeline(usual_steps(), booster()), "sigmoid")),
    "isotonic": (
        "three",
        make_pipeline(usual_steps(), calibrated(tl.CARTClassifier(max_depth=4), "isotonic")),
    ),
    "samme": (
        "three",
        calibrated(tl.AdaBoostClassifier(n_estimators=5), "sigmoid", ensemble=False),
    ),
    "tuned": (
        "two",
        TunedThresholdClassifierCV(
            calibrated(booster(categorical_method="partition"), "isotonic"),
            scoring=make_scorer(f1_score, pos_label="it's low"),
            cv=0.3,
            random_state=0,
        ),
    ),
    "fixed": (
        "two",
        GridSearchCV(
            FixedThresholdClassifier(
                make_pipeline(usual_steps(), booster()),
                pos_label="it's low",
                response_method="decision_function",
            ),
            {"threshold": [0.7]},
            cv=2,
        ),
    ),
    "votes": ("two", FixedThresholdClassifier(tl.RandomForestClassifier(4, random_state=0))),
    "log": (
        "amount",
        TransformedTargetRegressor(
            make_pipeline(usual_steps(), tl.HistGBDTRegressor(5, n_jobs=1)),
            func=np.log1p,
            inverse_func=np.expm1,
        ),
    ),
    "scaled targets": (
        "amounts",
        TransformedTargetRegressor(tree(max_depth=4), transformer=MinMaxScaler()),
    ),
}
each_recipe = pytest.mark.parametrize("name", RECIPES)


@functools.cache
def fitted(name):
    target, model = RECIPES[name]
    return model.fit(X_TRAIN, TARGETS[target])


def compare(model, X, prediction, probabilities):
    expected = model.predict(X)
    if is_classifier(model):
        assert_allclose(probabilities, model.predict_proba(X), rtol=1e-9, atol=1e-12)
        assert np.ravel(prediction).tolist() == expected.tolist()
    else:
        assert_allclose(np.reshape(prediction, expected.shape), expected, rtol=1e-9, atol=1e-12)


def check_sql(model, X, dialect, table=None):
    query = tl.export_sql(model, "t", dialect, probabilities=is_classifier(model))
    found = run_query(dialect, query, X if table is None else table)
    compare(model, X, found.filter(regex="^prediction"), found.filter(regex="^probability"))


def check_onnx(model, X):
    found = run_graph(tl.export_onnx(model), tl.onnx_inputs(model, X))
    probabilities = found.pop("probabilities", None)
    compare(model, X, np.column_stack(list(found.values())), probabilities)


def check_rows(model, X):
    predictor = pickle.loads(pickle.dumps(tl.RowPredictor(model)))
    rows = X.to_dict("records") if isinstance(X, pd.DataFrame) else X.tolist()
    probabilities = is_classifier(model) and list(map(predictor.predict_proba, rows))
    compare(model, X, list(map(predictor.predict, rows)), probabilities)


def check_file(model, X, folder):
    tl.save(model, folder / "model")
    loaded = tl.load(folder / "model")
    assert is_classifier(loaded) == is_classifier(model)
    compare(model, X, loaded.predict(X), is_classifier(model) and loaded.predict_proba(X))
    assert hasattr(loaded, "decision_function") == hasattr(model, "decision_function")
    if hasattr(model, "decision_function"):
        assert_allclose(loaded.decision_function(X), model.decision_function(X))
    return loaded


def check_all(model, X, folder, table=None):
    check_sql(model, X, "sqlite", table)
    check_onnx(model, X)
    check_rows(model, X)
    check_file(model, X, folder)


@each_recipe
@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql(name, dialect, monkeypatch):
    monkeypatch.setattr(_sql_tables, "_MIN_NODES", 100)
    check_sql(fitted(name), X_NEW, dialect)


@each_recipe
def test_onnx(name):
    check_onnx(fitted(name), X_NEW)


@each_recipe
def test_rows(name):
    check_rows(fitted(name), X_NEW)


@each_recipe
def test_a_loaded_pipeline_predicts_and_exports_as_the_original(name, tmp_path):
    loaded = check_file(fitted(name), X_NEW, tmp_path)
    assert tl.export_sql(loaded) == tl.export_sql(fitted(name))


@pytest.mark.parametrize("target", ["two", "three"])
@pytest.mark.parametrize("model", [booster(), tl.C45Classifier()])
def test_temperature_scaling(model, target, tmp_path):
    pytest.importorskip("sklearn", minversion="1.8")
    X = X_TRAIN.drop(columns="id")
    check_all(calibrated(model, "temperature").fit(X, TARGETS[target]), X[:30], tmp_path)


def test_derived_columns_read_the_result_of_the_steps(tmp_path):
    X, signal = zoo.widen_table(*zoo.make_table(900))
    steps = make_column_transformer(
        (StandardScaler(), ["size"]),
        (SimpleImputer(), ["price"]),
        (SimpleImputer(strategy="most_frequent"), ["shop"]),
        ("passthrough", ["sent", "review"]),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    model = make_pipeline(steps, tl.HistGBDTRegressor(**zoo.AVERAGE, n_jobs=1)).fit(X, signal)
    assert {"words", "arithmetic", "lookup"} <= {each.kind for each in model[-1]._model.derived}
    check_all(model, X[:40], tmp_path, X[:40].drop(columns="day"))


def test_an_isolation_forest_keeps_its_scores():
    model = make_pipeline(usual_steps(), tl.IsolationForest(n_estimators=10, random_state=0)).fit(
        X_TRAIN
    )
    scores, row = model.score_samples(X_NEW), X_NEW.iloc[0].to_dict()
    found = run_query("sqlite", tl.export_sql(model), X_NEW)
    assert found.prediction.tolist() == model.predict(X_NEW).tolist()
    assert_allclose(found.score, scores)
    assert_allclose(run_graph(tl.export_onnx(model), tl.onnx_inputs(model, X_NEW))["score"], scores)
    assert_allclose(tl.FrozenPipeline(model).score_samples(X_NEW), scores)
    assert_allclose(tl.RowPredictor(model).score_samples(row), scores[0])


def test_a_table_without_names(tmp_path):
    X, new = (each[["level", "size", "age"]].to_numpy() for each in (X_TRAIN, X_NEW))
    steps = make_column_transformer((StandardScaler(), [False, True, True]))
    model = make_pipeline(steps, tree()).fit(X, TARGETS["amount"])
    check_all(model, new, tmp_path, pd.DataFrame(new).add_prefix("x"))
    assert tl.onnx_inputs(model, new)["X"].shape == new.shape


def test_a_frozen_estimator_and_a_fold_that_lacks_a_class(tmp_path):
    X, y = X_TRAIN[NUMBERS], TARGETS["three"]
    model = CalibratedClassifierCV(FrozenEstimator(booster().fit(X, y)), cv=2)
    check_all(model.fit(X, y), X[:20], tmp_path)
    folds = [(np.flatnonzero(y != label), np.flatnonzero(y != label)) for label in (0, 20)]
    check_all(CalibratedClassifierCV(booster(), cv=folds).fit(X, y), X[:20], tmp_path)


each_reader = pytest.mark.parametrize("rest", [[OneHotEncoder(), tree()], [tree()]])


@each_reader
@pytest.mark.parametrize(
    ("missing", "imputer"),
    [
        ([None, None], SimpleImputer(strategy="constant")),
        ([np.nan, np.nan], SimpleImputer(strategy="most_frequent")),
        ([None, np.nan], SimpleImputer(strategy="constant", missing_values=pd.NA)),
    ],
)
def test_an_imputer_that_treats_all_missing_cells_alike(missing, imputer, rest, tmp_path):
    X = pd.DataFrame({"x": ["a", "a", "b", "", *missing] * 3}, dtype=object)
    check_all(make_pipeline(imputer, *rest).fit(X, [1, 1, 2, 3, 9, 9] * 3), X, tmp_path)


@each_reader
@pytest.mark.parametrize("strategy", ["constant", "most_frequent"])
def test_an_imputer_that_fills_nan_and_leaves_none_is_refused(strategy, rest):
    X, y = pd.DataFrame({"x": ["a", "a", "b", None, np.nan] * 3}, dtype=object), [1, 1, 2, 3, 9] * 3
    model = make_pipeline(SimpleImputer(strategy=strategy), *rest).fit(X, y)
    for ship in (tl.export_sql, tl.export_onnx, tl.RowPredictor, tl.FrozenPipeline):
        with pytest.raises(ValueError, match=r"'x' still had missing cells .* turn None into NaN"):
            ship(model)
    check_rows(model.fit(X.where(X.notna(), np.nan), y), X.where(X.notna(), np.nan))


def test_a_refusal_mentions_blank_text_among_dates():
    X = pd.DataFrame({"x": ["2024-01-01", "2024-01-01", "2024-02-03", "", np.nan]}, dtype=object)
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), tree()).fit(X, range(5))
    with pytest.raises(ValueError, match="Turn blank or stray text into NaN too"):
        tl.FrozenPipeline(model)


def test_an_indicator_of_nan_among_none_is_refused():
    X = pd.DataFrame({"x": ["a", None, None, np.nan]}, dtype=object)
    imputer = SimpleImputer(strategy="most_frequent", add_indicator=True)
    with pytest.raises(ValueError, match="marks NaN, but not None, in its column 'x'"):
        tl.FrozenPipeline(make_pipeline(imputer, tree()).fit(X, [1, 2, 2, 3]))


def make_float32_table():
    """Return a table with few values and noisy labels, so that rows lie on C4.5's thresholds."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(3, 1, (300, 3)).round(1), columns=list("abc"), dtype=np.float32)
    X = X.mask(rng.random(X.shape) < 0.1)
    return X, np.sin(5 * X.fillna(3)).sum(axis=1) + rng.normal(0, 0.3, 300) > 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("step", "model"),
    [
        (StandardScaler(), tl.C45Classifier()),
        (StandardScaler(), tl.C50Classifier(rules=True)),
        (StandardScaler(), tl.CARTClassifier(categorical_features="all")),
        (StandardScaler(), calibrated(tl.C45Classifier(), "sigmoid")),
        (MinMaxScaler((-1, 0.7), clip=True), tl.C45Classifier()),
        (MaxAbsScaler(), tl.C45Classifier()),
        (RobustScaler(), tl.C45Classifier()),
        (make_pipeline(SimpleImputer(), StandardScaler(), MinMaxScaler()), tl.C45Classifier()),
        (
            ColumnTransformer([("a", StandardScaler(), [0, 1])], transformer_weights={"a": 0.3}),
            tl.C45Classifier(),
        ),
    ],
)
def test_steps_compute_in_the_type_that_they_were_fitted_on(step, model, dtype):
    X, y = make_float32_table()
    X = X.astype(dtype)
    model = make_pipeline(step, model).fit(X, y)
    frozen = tl.FrozenPipeline(model)
    compare(model, X, frozen.predict(X), frozen.predict_proba(X))


def test_every_export_rounds_to_float32(tmp_path):
    X, y = make_float32_table()
    X = X.astype({"c": float})
    steps = make_column_transformer((StandardScaler(), ["a", "b"]), (StandardScaler(), ["c"]))
    model = make_pipeline(steps, tl.C45Classifier()).fit(X, y)
    for dialect in DIALECTS:
        check_sql(model, X, dialect, X.astype(float).round(1).assign(c=X.c))
    check_all(model, X, tmp_path)


def test_midpoints_show_that_a_scaler_was_fitted_on_float32():
    X, y = make_float32_table()
    X = (X * 10).round()
    for estimator in (tl.CARTClassifier(random_state=0), tl.ID3Classifier(), booster()):
        model = make_pipeline(StandardScaler(), estimator).fit(X * 2, y)
        assert_allclose(
            tl.FrozenPipeline(model).predict_proba(X * 2 + 1), model.predict_proba(X * 2 + 1)
        )


def test_short_thresholds_of_float64_are_not_taken_for_float32():
    X = 2.0**30 + np.arange(0, 2**17, 2**10 + 1)[:, None]
    y = np.arange(len(X)) // 3 % 2
    for scaler in (StandardScaler(with_std=False), RobustScaler(with_centering=False)):
        model = make_pipeline(scaler, tl.C45Classifier(mdl_correction=False)).fit(X, y)
        assert np.array_equal(tl.FrozenPipeline(model).predict(X), model.predict(X))


def test_a_fill_is_rounded_as_the_imputer_rounds_it():
    X = np.float32([0.1, 0.2, 0.9, np.nan] * 5)[:, None]
    imputer = SimpleImputer(strategy="constant", fill_value=0.7)
    model = make_pipeline(imputer, tl.C45Classifier()).fit(X, [0, 0, 1, 0] * 5)
    assert np.array_equal(tl.FrozenPipeline(model).predict(X), model.predict(X.astype(float)))


def test_rounding_agrees_with_float32_even_on_ties():
    rng = np.random.default_rng(0)
    low = np.float32(rng.normal(size=50_000) * 10.0 ** rng.integers(-30, 30, 50_000))
    low = np.r_[low, np.nextafter(np.float32([1, 2, -1, -4]), 0)]
    ties = (low.astype(float) + np.nextafter(low, 2 * low)) / 2
    values = np.r_[ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), ties * 1.1, 0]
    assert np.array_equal(round_to_bits(values, 24), np.float32(values))


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_a_transformed_target_keeps_its_shape(shape, tmp_path):
    X, y = X_TRAIN[NUMBERS], np.reshape(TARGETS["amount"], shape)
    target = TransformedTargetRegressor(tree(max_depth=2), func=np.log1p, inverse_func=np.expm1)
    model = make_pipeline(StandardScaler(), target).fit(X, y)
    assert check_file(model, X, tmp_path).predict(X).shape == y.shape


def test_a_text_that_marks_missing_cells(tmp_path):
    X = pd.DataFrame({"x": ["a", "a", "b", "?", "c"] * 3})
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent", add_indicator=True)
    check_all(make_pipeline(imputer, tree()).fit(X, [1, 1, 2, 3, 9] * 3), X, tmp_path)


def test_onnx_takes_the_empty_text_as_missing_and_needs_no_dropped_column():
    model, X = fitted("usual"), X_NEW[X_NEW.plan != ""]
    feed = {name: X[name].to_numpy(float) for name in NUMBERS}
    feed |= {name: X[name].fillna("").to_numpy(object) for name in TEXTS}
    assert_allclose(run_graph(tl.export_onnx(model), feed)["prediction"], model.predict(X))


@pytest.mark.parametrize("cell", ["new", "", None])
def test_an_unknown_category_is_an_error_if_the_encoder_says_so(cell):
    known, X = pd.DataFrame({"x": ["a", "b"]}), pd.DataFrame({"x": ["a", cell]})
    model = make_pipeline(OneHotEncoder(), tree()).fit(known, [0, 1])
    message = "category that its encoder did not see"
    for dialect in DIALECTS:
        check_sql(model, known, dialect)
        with pytest.raises((*REFUSALS, pd.errors.DatabaseError), match=message):
            run_query(dialect, tl.export_sql(model, "t", dialect), X)
    errors = pytest.importorskip("onnxruntime.capi.onnxruntime_pybind11_state")
    with pytest.raises(errors.InvalidArgument, match=message):
        run_graph(tl.export_onnx(model), tl.onnx_inputs(model, X))
    with pytest.raises(ValueError, match=f"Column 'x' has a {message}"):
        tl.RowPredictor(model).predict({"x": cell})
    with pytest.raises(ValueError, match=f"Column 'x' has a {message}"):
        tl.FrozenPipeline(model).predict(X)


def test_only_the_columns_that_are_read_are_needed():
    model, X = fitted("usual"), X_NEW[[*TEXTS, *NUMBERS]]
    frozen, predictor, row = tl.FrozenPipeline(model), tl.RowPredictor(model), X.iloc[0].to_dict()
    assert frozen.predict(X).tolist() == model.predict(X_NEW).tolist()
    assert predictor.predict(row) == model.predict(X_NEW)[0]
    with pytest.raises(ValueError, match=r"lacks the columns \['shop'\]"):
        frozen.predict(X.drop(columns="shop"))
    with pytest.raises(ValueError, match="X has 5 features"):
        frozen.predict(X.to_numpy())
    with pytest.raises(ValueError, match=r"lacks \['shop'\]"):
        predictor.predict({key: row[key] for key in row if key != "shop"})
    with pytest.raises(ValueError, match=r"column 'age'.*now holds text"):
        predictor.predict(row | {"age": "old"})


def test_a_frozen_pipeline_is_an_estimator_that_a_later_fit_leaves_alone():
    X, y = X_TRAIN[NUMBERS], TARGETS["two"]
    model = make_pipeline(StandardScaler(), booster()).fit(X, y)
    frozen, score = tl.FrozenPipeline(model), model.score(X, y)
    model.fit(X[::-1] * 2, y)
    assert pickle.loads(pickle.dumps(frozen)).score(X, y) == score
    assert b"_model" not in pickle.dumps(frozen)
    assert permutation_importance(frozen, X, y, n_repeats=1).importances_mean[0] > 0
    assert frozen.feature_names_in_.tolist() == NUMBERS
    with pytest.raises(ValueError, match=r"model\.estimators_\[0\]"):
        tl.describe(frozen)


class Subclass(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(PCA(), tree()), "step 'pca', which is a PCA"),
        (make_pipeline(on([0], Subclass()), tree()), "which is a Subclass"),
        (make_pipeline(FunctionTransformer(np.abs), tree()), "which is a FunctionTransformer"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "the LogisticRegression in"),
        (make_pipeline(StandardScaler(), tl.CatEncoder()), "CatEncoder: it only transforms"),
        (TransformedTargetRegressor(tree(), transformer=PowerTransformer()), "PowerTransformer"),
        (TransformedTargetRegressor(tree(), func=np.sqrt, inverse_func=np.square), "=square"),
    ],
)
def test_any_other_step_is_refused_by_name(model, message, tmp_path):
    model.fit(pd.DataFrame({"size": [1.0, 2, 3, 4]}), [1, 2, 1, 2])
    for ship in (tl.export_sql, tl.export_onnx, tl.RowPredictor, tl.FrozenPipeline):
        with pytest.raises(ValueError, match=f"{ship.__name__} cannot take .*{message}"):
            ship(model)
    with pytest.raises(ValueError, match=f"save cannot take .*{message}"):
        tl.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_other_refusals():
    for model in (make_pipeline(StandardScaler(), tree()), calibrated(booster(), "sigmoid")):
        with pytest.raises(NotFittedError):
            tl.export_sql(model)
    X = pd.DataFrame({"x": ["a", None, np.nan]}, dtype=object)
    with pytest.raises(ValueError, match="None and NaN as two categories of its column 'x'"):
        tl.export_sql(make_pipeline(OneHotEncoder(), tree()).fit(X, [0, 1, 2]))
    imputer, X = SimpleImputer(strategy="constant"), pd.DataFrame({"x": ["a b", "c d"] * 20})
    model = make_pipeline(imputer, tl.HistGBDTRegressor(1, text_features=[0])).fit(X, [0, 1] * 20)
    with pytest.raises(ValueError, match="'x' is read as free text after a SimpleImputer"):
        tl.export_sql(model)
    with pytest.raises(ValueError, match="A TransformedTargetRegressor has no probabilities"):
        tl.export_sql(fitted("log"), probabilities=True)


def test_converting_a_pipeline_draws_no_warning():
    model = fitted("raw remainder")
    with warnings.catch_warnings(action="error"):
        assert tl.FrozenPipeline(model).n_features_in_ == X_TRAIN.shape[1]


@pytest.mark.parametrize(("at_fit", "now"), [("float64", "float32"), ("float32", "float64")])
def test_an_encoder_takes_a_fraction_in_another_precision_as_unknown(at_fit, now, tmp_path):
    X = pd.DataFrame({"rate": [0.1, 0.3, 0.5, 0.7] * 5})
    model = make_pipeline(ordinal(unknown_value=9), tree()).fit(X.astype(at_fit), [1, 2, 3, 4] * 5)
    assert model.predict(X[:3].astype(now)).tolist() == [4, 4, 3]
    check_all(model, X.astype(now), tmp_path)
    check_all(model, X.astype(at_fit), tmp_path)


@pytest.mark.parametrize("imputer", [{"strategy": "constant", "fill_value": 0.3}, {}])
def test_an_encoder_knows_a_fill_that_was_rounded_to_float32(imputer, tmp_path):
    X = pd.DataFrame({"rate": [0.1, np.nan, 0.5, 0.8] * 5}, dtype="float32")
    model = make_pipeline(SimpleImputer(**imputer), ordinal(unknown_value=9), tree())
    check_all(model.fit(X, [1, 2, 3, 4] * 5), X, tmp_path)
