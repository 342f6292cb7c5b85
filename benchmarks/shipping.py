"""Time SHAP values, single-row predictions and the planning of exported queries."""

from collections.abc import Callable, Iterator
from functools import partial

import catboost
import duckdb
import pyarrow as pa
import shap
import sklearn.ensemble
import tasks
from boosters import BOOSTERS
from report import Row, time_calls
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treelearn

MAX_PLANNING_SECONDS = 3.0


def shap_values() -> Iterator[Row]:
    """Time SHAP on models of equal settings. Building the peer's explainer is not timed."""
    task = tasks.dense(200_000)
    X, y, rows = task.X[:20_000], task.y[:20_000], task.X_test[:256]
    pairs = {
        "boosted": (BOOSTERS["treelearn"](True, 1), BOOSTERS["XGBoost"](True, 1)),
        "forest": (
            treelearn.RandomForestClassifier(10),
            sklearn.ensemble.RandomForestClassifier(10),
        ),
    }
    for name, (ours, peer) in pairs.items():
        explainer = shap.TreeExplainer(peer.fit(X, y))
        calls = {
            "treelearn": partial(treelearn.shap_values, ours.fit(X, y), rows, n_jobs=1),
            "shap": partial(explainer.shap_values, rows, check_additivity=False),
        }
        yield Row(f"SHAP, {name}, 256 rows", 1, time_calls(calls), 2)


def one_row() -> Iterator[Row]:
    """Time 100 trees on one row. CatBoost gets a ready-made table of one row, or a list."""
    for task in tasks.named("adult"):
        task = task.as_text()
        categorical = list(task.X.select_dtypes(exclude="number"))
        peer = catboost.CatBoostClassifier(
            100, cat_features=categorical, verbose=0, allow_writing_files=False
        )
        peer.fit(task.X, task.y)
        predictor = treelearn.RowPredictor(treelearn.HistGBDTClassifier(100).fit(task.X, task.y))
        rows = task.X_test[:200].to_dict("records")
        forms = {
            "a table": [task.X_test[at : at + 1] for at in range(len(rows))],
            "a list": [list(row.values()) for row in rows],
        }
        for form, inputs in forms.items():
            predict = partial(peer.predict_proba, thread_count=1)
            seconds = time_calls(
                {
                    "treelearn": partial(_predict_each, predictor.predict_proba, rows),
                    "CatBoost": partial(_predict_each, predict, inputs),
                }
            )
            each = {name: 1e6 * total / len(rows) for name, total in seconds.items()}
            yield Row(f"One row, against {form}", 1, each, 10, unit="us")


def pipeline_row() -> Iterator[Row]:
    """Time the usual steps and 100 trees on one row. The Pipeline gets a ready-made table."""
    for task in tasks.named("adult"):
        task = task.as_text()
        steps = make_column_transformer(
            (
                make_pipeline(SimpleImputer(), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            remainder=OneHotEncoder(handle_unknown="ignore"),
        )
        model = make_pipeline(steps, treelearn.HistGBDTClassifier(100)).fit(task.X, task.y)
        rows = task.X_test[:50].to_dict("records")
        tables = [task.X_test[at : at + 1] for at in range(len(rows))]
        predictor = treelearn.RowPredictor(model)
        seconds = time_calls(
            {
                "treelearn": partial(_predict_each, predictor.predict_proba, rows),
                "Pipeline": partial(_predict_each, model.predict_proba, tables),
            }
        )
        each = {name: 1e6 * total / len(rows) for name, total in seconds.items()}
        yield Row("One row through a Pipeline", 1, each, unit="us")


def duckdb_planning() -> Iterator[Row]:
    """Time how long DuckDB takes to parse and plan the query of a default booster."""
    for task in tasks.real():
        is_classifier = task.is_classification
        cls = treelearn.HistGBDTClassifier if is_classifier else treelearn.HistGBDTRegressor
        model = cls(random_state=0).fit(task.X, task.y)
        query = treelearn.export_sql(model, "t", "duckdb", probabilities=is_classifier)
        with duckdb.connect(config={"threads": 1}) as database:
            database.from_arrow(pa.table(task.X_test.reset_index(drop=True))).create("t")
            seconds = time_calls({"treelearn": partial(database.execute, f"PREPARE p AS {query}")})
        figures = seconds | {"the limit": MAX_PLANNING_SECONDS}
        yield Row(f"DuckDB plans {task.name}", 1, figures, 1)


def _predict_each(predict: Callable[[object], object], rows: list[object]) -> None:
    for row in rows:
        predict(row)
