"""Small tables with a known answer, for the suites that run on every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

N_ROWS = 480
#: This holds the numbers 0 to 7, each 60 times, in a random order.
STEP = np.random.default_rng(0).permutation(N_ROWS) % 8
#: One threshold on STEP gives this target.
HIGH = (STEP >= 4).astype(int)
#: To learn this target, a model must keep every value of STEP apart from its neighbours.
ODD = STEP % 2

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def by_step(eight_cells):
    """Return a column in which each number of STEP is replaced by one of eight cells."""
    return [eight_cells[step] for step in STEP]


def one_column(vector):
    """Wrap a vector in a table of its own library. A data frame calls the column "x"."""
    if isinstance(vector, list):
        return [[cell] for cell in vector]
    if isinstance(vector, np.ndarray):
        return vector[:, None]
    if isinstance(vector, pl.Series):
        return pl.DataFrame({"x": vector})
    return (pa.table if isinstance(vector, pa.Array) else pd.DataFrame)({"x": vector})


def noisy_matrix(n_rows=N_ROWS):
    """Return small whole numbers, and a target noisy enough to reveal any change in a model."""
    rng = np.random.default_rng(1)
    X = rng.integers(0, 6, (n_rows, 4)).astype(float)
    return X, (X[:, 0] + X[:, 1] + rng.normal(size=n_rows) > 5).astype(int)


def raw_table():
    """Return text, missing values and dates, and a target that follows "town" and "joined"."""
    rng = np.random.default_rng(2)
    town = rng.choice(np.array(["Oslo", "Lima", "Pune", None]), N_ROWS)
    weeks = rng.integers(0, 10, N_ROWS)
    X = pd.DataFrame(
        {
            "town": town,
            "joined": pd.Timestamp("2022-03-01") + pd.to_timedelta(7 * weeks, unit="D"),
            "visits": pd.array(rng.choice(np.array([1, 2, 3, None]), N_ROWS), dtype="Int64"),
            "plan": pd.Categorical(rng.choice(["free", "paid"], N_ROWS)),
        }
    )
    return X, ((town == "Lima") | (weeks >= 7)).astype(int)
