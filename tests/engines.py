"""Run an exported query in a real SQL engine, or an exported graph in onnxruntime."""

import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from psycopg import sql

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
    if not (address := os.environ.get("TREELEARN_POSTGRES")):
        pytest.skip("TREELEARN_POSTGRES names no server")
    with psycopg.connect(address, options="-c jit=off", client_encoding="utf8") as database:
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


def _postgres_type(column):
    kind = pd.api.types.infer_dtype(column)
    if getattr(column.dtype, "tz", None):
        return "timestamptz"
    if kind == "bytes":
        return "bytea"
    return kind if kind in ("date", "time") else _POSTGRES_TYPES.get(column.dtype.kind, "text")


def run_graph(graph, X):
    """Check an ONNX graph, run it on X, and return its outputs by name."""
    onnx.checker.check_model(graph, full_check=True)
    session, feed = onnxruntime.InferenceSession(graph.SerializeToString()), {}
    for each in session.get_inputs():
        column = X[each.name] if isinstance(X, pd.DataFrame) else X
        if each.type == "tensor(string)":
            feed[each.name] = column.astype(object).fillna("(missing)").to_numpy()
        elif column.dtype.kind == "M":
            feed[each.name] = (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        else:
            feed[each.name] = np.asarray(column.astype(float))
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))
