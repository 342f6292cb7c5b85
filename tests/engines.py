"""Run an exported query in a real SQL engine, or an exported graph in onnxruntime."""

import os
import sqlite3
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import onnx
import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from psycopg import sql

#: Each engine raises one of these when a query refuses a value.
REFUSALS = (
    sqlite3.OperationalError,
    duckdb.InvalidInputException,
    duckdb.DataError,
    psycopg.DataError,
)
_POSTGRES_TYPES = {
    "f": "float8",
    "i": "int8",
    "u": "numeric",
    "b": "boolean",
    "M": "timestamp",
    "m": "interval",
}


def run_query(dialect, query, X, table="t", collation=None):
    """Load X into a table of the engine, and return the query's result as a data frame.

    `collation` applies to every column. The collation "nocase" ignores case in each engine.
    """
    text = collation and f"TEXT COLLATE {collation}"
    X = X.astype({name: X[name].cat.categories.dtype for name in X.select_dtypes("category")})
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as database:
            X.to_sql(table, database, index=False, dtype=text)
            return pd.read_sql(query, database)
    if dialect == "duckdb":
        with duckdb.connect() as database:
            database.from_arrow(pa.table(X)).create('"' + table.replace('"', '""') + '"')
            for name in X if collation else ():
                database.execute(f"ALTER TABLE {table} ALTER {name} TYPE {text}")
            return database.sql(query).df()
    with _connect_to_postgres() as database:
        if collation:
            database.execute(
                "CREATE COLLATION pg_temp.nocase "
                "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
            )
            text = f"TEXT COLLATE pg_temp.{collation}"
        types = {name: text or _postgres_type(X[name]) for name in X}
        columns = [sql.Identifier(name) + sql.SQL(" " + types[name]) for name in X]
        name = sql.Identifier(table)
        database.execute(
            sql.SQL("CREATE TEMP TABLE {} ({})").format(name, sql.SQL(",").join(columns))
        )
        with database.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(name)) as copy:
            for row in X.astype(object).where(X.notna(), None).itertuples(index=False):
                copy.write_row(row)
        cursor = database.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[each.name for each in cursor.description])


@contextmanager
def typed_table(dialect, sql_type, cells):
    """Yield a function that runs a query, on a table t whose column x has a type and these cells.

    The function returns the first column of the result, as the engine's driver gives it.
    """
    if dialect == "postgresql":
        database, mark = _connect_to_postgres(), "%s"
        database.execute("CREATE TYPE pg_temp.mood AS ENUM ('a', 'bb', 'ccc', 'dddd')")
        database.execute("CREATE DOMAIN pg_temp.code AS char(6)")
    else:
        database, mark = (
            sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect(),
            "?",
        )
    with closing(database):
        database.execute(f"CREATE TEMP TABLE t (x {sql_type})")
        for cell in cells:
            database.execute(f"INSERT INTO t VALUES ({mark})", [cell])
        yield lambda query: [row[0] for row in database.execute(query).fetchall()]


def _connect_to_postgres():
    if not (address := os.environ.get("TREELEARN_POSTGRES")):
        pytest.skip("TREELEARN_POSTGRES names no server")
    options = "-c jit=off -c timezone=Asia/Tokyo"
    return psycopg.connect(address, options=options, client_encoding="utf8")


def _postgres_type(column):
    kind = pd.api.types.infer_dtype(column)
    if getattr(column.dtype, "tz", None):
        return "timestamptz"
    if kind == "bytes":
        return "bytea"
    return kind if kind in ("date", "time") else _POSTGRES_TYPES.get(column.dtype.kind, "text")


def run_graph(graph, X):
    """Check an ONNX graph, run it on X, and return its outputs by name.

    X is a dict of inputs, or a table, which is then converted by hand as the manual describes.
    """
    onnx.checker.check_model(graph, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    session, feed = onnxruntime.InferenceSession(graph.SerializeToString()), {}
    for each in session.get_inputs():
        column = X[each.name] if isinstance(X, pd.DataFrame | dict) else X
        if isinstance(X, dict):
            feed[each.name] = column
        elif each.type == "tensor(string)":
            feed[each.name] = column.astype(object).fillna("(missing)").to_numpy()
        elif column.dtype.kind == "M":
            feed[each.name] = (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        else:
            feed[each.name] = np.asarray(column.astype(float))
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))
