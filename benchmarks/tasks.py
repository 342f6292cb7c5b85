"""Generate or load the data that the benchmarks use."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn.metrics import log_loss, root_mean_squared_error

N_DENSE_COLUMNS = 28
N_DENSE_TEST_ROWS = 200_000


@dataclass(frozen=True)
class Task:
    """A data set, divided into training rows and held-out rows."""

    name: str
    is_classification: bool
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    def loss(self, model: Any) -> float:
        """Return the held-out log loss or RMSE."""
        if self.is_classification:
            return log_loss(self.y_test, model.predict_proba(self.X_test), labels=model.classes_)
        return root_mean_squared_error(self.y_test, model.predict(self.X_test))

    def error(self, model: Any) -> float:
        """Return the held-out error rate or RMSE. This suits trees whose log loss is infinite."""
        if self.is_classification:
            return float(np.mean(model.predict(self.X_test) != self.y_test))
        return self.loss(model)

    def head(self, n_rows: int | None) -> "Task":
        """Return the task with at most this many training rows, and as many held-out rows."""
        parts = (each[:n_rows] for each in (self.X, self.y, self.X_test, self.y_test))
        return Task(self.name, self.is_classification, *parts)

    def as_codes(self) -> "Task":
        """Return the task with each category as its code, for a peer that takes only numbers."""
        X, X_test = _as_codes(self.X), _as_codes(self.X_test)
        return Task(self.name, self.is_classification, X, self.y, X_test, self.y_test)

    def as_text(self) -> "Task":
        """Return the task with a word in place of each missing category, which CatBoost needs."""
        X, X_test = (
            X.assign(
                **{
                    name: X[name].astype(object).fillna("?").astype(str)
                    for name in X.select_dtypes("category")
                }
            )
            for X in (self.X, self.X_test)
        )
        return Task(self.name, self.is_classification, X, self.y, X_test, self.y_test)

    def as_one_hot(self) -> "Task":
        X, X_test = (pd.get_dummies(X).to_numpy(np.float32) for X in (self.X, self.X_test))
        return Task(self.name, self.is_classification, X, self.y, X_test, self.y_test)


def _as_codes(X: Any) -> Any:
    if not isinstance(X, pd.DataFrame):
        return X
    categorical = X.select_dtypes("category")
    codes = {name: column.cat.codes.where(column.notna()) for name, column in categorical.items()}
    return X.assign(**codes).to_numpy(np.float32)


def _draw_dense(n_rows: int, seed: int) -> tuple[Any, Any]:
    """Draw normal columns, and a label from a logistic model of 20 curves and 20 interactions."""
    rng, terms = np.random.default_rng(seed), np.random.default_rng(0)
    X = rng.standard_normal((n_rows, N_DENSE_COLUMNS), np.float32)
    curves = [np.sin, np.tanh, lambda x: np.abs(x) - 0.8, lambda x: (x * x - 1) / 2]
    logit = np.zeros(n_rows)
    for term in range(20):
        single, first, second = terms.choice(N_DENSE_COLUMNS, 3, replace=False)
        logit += 0.6 * terms.normal() * curves[term % len(curves)](X[:, single])
        logit += 0.4 * terms.normal() * X[:, first] * X[:, second]
    return X, (np.random.default_rng([seed, 1]).random(n_rows) < expit(logit)).astype(np.int32)


@functools.cache
def dense(n_rows: int) -> Task:
    name = f"dense-{n_rows // 1000}k".replace("000k", "M")
    return Task(name, True, *_draw_dense(n_rows, 1), *_draw_dense(N_DENSE_TEST_ROWS, 2))


def small() -> Task:
    X, y = _draw_dense(1000, 3)
    X = np.ascontiguousarray(X[:, :10])
    return Task("500 x 10", True, X[:500], y[:500], X[500:], y[500:])


def many_categories() -> Task:
    """Return 200,000 training rows, whose label mostly follows a column of 100,000 categories."""
    rng = np.random.default_rng(0)
    codes = rng.permutation(250_000) % 100_000
    codes[:200_000] = rng.permutation(200_000) % 100_000
    X = pd.DataFrame({"category": codes.astype(str), "number": rng.normal(size=len(codes))})
    y = np.where(rng.random(len(codes)) < 0.8, codes % 2, X["number"] > 0)
    return Task("100,000 categories", True, X[:200_000], y[:200_000], X[200_000:], y[200_000:])


def real(seed: int = 0) -> list[Task]:
    return named("*", seed=seed)


def named(pattern: str, n_first: int | None = None, seed: int = 0) -> list[Task]:
    """Load the matching tables in ``$TREELEARN_DATA/bench``, whose label is the column ``target``.

    The training rows are a random three quarters, or else the first `n_first` rows.
    """
    folder = os.environ.get("TREELEARN_DATA")
    paths = sorted(Path(folder, "bench").glob(f"{pattern}.parquet")) if folder else []
    tables = {path.stem: pd.read_parquet(path) for path in paths}
    return [
        split(name, X.drop(columns="target"), X["target"], seed, n_first)
        for name, X in tables.items()
    ]


def split(
    name: str, X: pd.DataFrame, target: pd.Series, seed: int, n_first: int | None = None
) -> Task:
    is_classification = not pd.api.types.is_numeric_dtype(target)
    y = pd.factorize(target, sort=True)[0] if is_classification else target.to_numpy(float)
    test, train = np.split(np.random.RandomState(seed).permutation(len(X)), [len(X) // 4])
    if n_first:
        train, test = np.split(np.arange(len(X)), [n_first])
    return Task(name, is_classification, X.iloc[train], y[train], X.iloc[test], y[test])


def _hold_out_quarter(name: str, X: Any, y: Any) -> Task:
    n = 3 * len(y) // 4
    return Task(name, True, X[:n], y[:n], X[n:], y[n:])


def wide() -> Task:
    """Return 20,000 training rows of 2,000 columns: those of the dense task, and noise."""
    X, y = _draw_dense(26_667, 4)
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((len(X), 2000 - N_DENSE_COLUMNS), np.float32)
    X = np.ascontiguousarray(np.hstack([X, noise])[:, rng.permutation(2000)])
    return _hold_out_quarter("2,000 columns", X, y)


def sparse(*, is_skewed: bool) -> Task:
    """Return 60,000 training rows of 100,000 columns, 0.1% filled evenly or by Zipf's law."""
    rng, n_rows, n_columns = np.random.default_rng(0), 80_000, 100_000
    frequencies = 1 / (np.arange(n_columns) * is_skewed + 20)
    columns = rng.choice(n_columns, 100 * n_rows, p=frequencies / frequencies.sum())
    values = rng.integers(1, 5, len(columns)).astype(np.float32)
    X = csr_matrix((values, (np.arange(len(columns)) // 100, columns)), (n_rows, n_columns))
    logit = X[:, :1000] @ rng.normal(size=1000)
    y = rng.random(n_rows) < expit(2 * (logit - logit.mean()) / logit.std())
    return _hold_out_quarter("sparse, " + ("skewed" if is_skewed else "even"), X, y.astype(int))


def many_classes() -> Task:
    """Return 15,000 training rows of 28 columns, in 100 overlapping clusters."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 100, 20_000)
    X = 0.7 * rng.normal(size=(100, N_DENSE_COLUMNS))[y] + rng.normal(
        size=(len(y), N_DENSE_COLUMNS)
    )
    return _hold_out_quarter("100 classes", X.astype(np.float32), y)
