"""Compute the partial dependence of any predicting estimator, in the table's own values.

The partial dependence at a value is the mean prediction over the rows of a table, after a column
has been set to that value in all of them (Friedman, 2001). The estimator's own method predicts the
changed rows, so derived columns follow the change, and the kind of model does not matter.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from treelearn._data.decoding import decode_cell
from treelearn._data.encodings import PLAIN, CategoricalEncoding, NumericEncoding
from treelearn._data.errors import InputError
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable, Table
from treelearn._model.fitted import Fitted

Floats = NDArray[np.float64]

# The first of these methods that an estimator has is averaged. The words name what it returns.
_QUANTITY_OF_METHOD = {
    "predict_proba": "probability",
    "score_samples": "score",
    "decision_function": "score",
    "predict": "prediction",
}
# One call of the method gets about this many cells and outputs, which bounds the memory.
_CELLS_PER_CALL = 2_000_000


@dataclass(frozen=True)
class Grid:
    """The values to which one column is set. Each of them occurs in the table."""

    name: str
    #: These have the user's own types. Numbers, times and ordered categories are in ascending
    #: order, and other categories in descending order of their number of rows. If the table has
    #: missing cells or unseen categories in this column, the last value is None.
    values: list[Any]
    #: Whether the values are numbers or times, and not categories or booleans.
    is_numeric: bool
    #: Whether the order of the values has a meaning.
    is_ordered: bool
    #: For each value, the fraction of the table's rows that have it. In an ordered column, a row
    #: whose value is left out counts for the nearest one that is not.
    fractions: Floats
    #: The number of distinct values of the table that are left out.
    n_left_out: int
    #: For each value, a row of the table that has it.
    rows: NDArray[np.intp]


@dataclass(frozen=True)
class Dependence:
    """The result of `partial_dependence`."""

    grids: tuple[Grid, ...]
    #: This has an axis for each grid, and a last axis for the outputs.
    means: Floats
    #: What is averaged: "probability", "score" or "prediction".
    quantity: str
    #: The class, label, quantile or target of each output. The only output of a model that is no
    #: classifier has an empty name. Of two classes, only the second is an output.
    output_names: list[str]
    #: The means are over `n_rows` of the table's `n_table_rows` rows.
    n_rows: int
    n_table_rows: int


def partial_dependence(
    fitted: Fitted, table: Table, columns: Sequence[int], *, max_values: int, max_rows: int | None
) -> Dependence:
    """Return the mean prediction at each value of a column, or each pair of values of two.

    Parameters
    ----------
    fitted
        Any estimator that predicts. A classifier gives its probabilities, an outlier detector its
        ``score_samples``, and any other its ``predict``.
    table
        The rows, as ``fitted.estimator._read_table(X)`` returns them.
    columns
        The positions of the columns that are set.
    max_values
        The most values to try in each column, apart from a missing one. An ordered column that has
        more gets quantiles, and any other column its commonest categories.
    max_rows
        The most rows to average over. They are drawn from a larger table with a fixed seed.

    Raises
    ------
    InputError
        With the reason, for an estimator that cannot predict changed rows, and for a column that
        holds free text or that the model does not read.
    """
    method = _choose_method(fitted)
    grids = tuple(_make_grid(fitted.schema, table, column, max_values) for column in columns)
    sample = table
    if max_rows is not None and table.n_rows > max_rows:
        drawn = np.random.default_rng(0).choice(table.n_rows, max_rows, replace=False)
        sample = table.take(np.sort(drawn))
    sources = {column: table.take(grid.rows) for column, grid in zip(columns, grids, strict=True)}
    means = _average_predictions(getattr(fitted.estimator, method), sample, sources)
    names = _name_outputs(fitted, method, means.shape[-1])
    return Dependence(
        grids,
        means[..., list(names)],
        _QUANTITY_OF_METHOD[method],
        list(names.values()),
        sample.n_rows,
        table.n_rows,
    )


def _choose_method(fitted: Fitted) -> str:
    """Return the name of the method whose results are averaged, or raise an InputError."""
    method = next((name for name in _QUANTITY_OF_METHOD if hasattr(fitted.estimator, name)), None)
    if method is None:
        raise InputError(f"A {fitted.name} has no partial dependence, because it only transforms.")
    if fitted.learners:
        raise InputError(
            f"The partial dependence of this {fitted.name} cannot be computed here, because its "
            f"learners are estimators of their own ({fitted.learners[0]!r}). "
            "sklearn.inspection.partial_dependence takes any model."
        )
    return method


def _make_grid(schema: Schema, table: Table, column: int, max_values: int) -> Grid:
    encoding = schema.encodings.get(column, PLAIN)
    cells, listed, n_other_texts = table.column(column), np.arange(table.n_rows), 0
    if isinstance(table, DenseTable) and column in table.texts:
        # A free text that is no category has no code, but it has words, so it is not missing.
        is_other = np.isnan(cells) & (table.texts[column] != "")
        listed, n_other_texts = listed[~is_other], len(set(table.texts[column][is_other]))
    if not len(listed) or (isinstance(encoding, NumericEncoding) and encoding.kind == "empty"):
        cause = (
            "holds free text" if column in schema.text_columns else "was empty or ignored at fit"
        )
        raise InputError(
            f"Column {schema.column_label(column)} {cause}, so it has no values to compare."
        )
    is_ordered = not isinstance(encoding, CategoricalEncoding) and encoding.kind != "hash"
    distinct, rows, counts = np.unique(cells[listed], return_index=True, return_counts=True)
    n_known = len(distinct) - int(np.isnan(distinct[-1]))
    known_counts = counts[:n_known]
    if not is_ordered:
        kept = np.argsort(-known_counts, kind="stable")[:max_values]
        if (order := getattr(encoding, "declared_order", None)) is not None:
            # The code of unseen categories, if there is one, comes last.
            is_ordered, ranks = True, np.append(np.argsort(order), len(order))
            kept = kept[ranks[distinct[kept].astype(np.intp)].argsort()]
        kept_counts = known_counts[kept]
    else:
        kept = _pick_quantiles(distinct[:n_known], known_counts, max_values)
        starts = np.r_[0, (kept[:-1] + kept[1:]) // 2 + 1][: len(kept)]
        kept_counts = np.add.reduceat(known_counts, starts)
    kept = np.r_[kept, np.arange(n_known, len(distinct))]
    if not len(kept):
        raise InputError(f"Column {schema.column_label(column)} has only infinite values in X.")
    return Grid(
        schema.printed_name(column),
        [decode_cell(encoding, cell) for cell in distinct[kept].tolist()],
        isinstance(encoding, NumericEncoding) and encoding.kind not in ("boolean", "hash"),
        is_ordered,
        np.r_[kept_counts, counts[n_known:]] / table.n_rows,
        len(distinct) - len(kept) + n_other_texts,
        listed[rows[kept]],
    )


def _pick_quantiles(distinct: Floats, counts: NDArray[np.intp], n_wanted: int) -> NDArray[np.intp]:
    """Return the positions of at most `n_wanted` of the ascending values, none of them infinite.

    Half of the weight is on the rows and half on the distinct values, so that a column that is
    mostly one value still shows the others.
    """
    finite = np.flatnonzero(np.isfinite(distinct))
    if len(finite) <= n_wanted:
        return finite
    cumulative = np.cumsum(counts[finite] / counts[finite].sum() + 1 / len(finite)) / 2
    return finite[np.unique(cumulative.searchsorted((np.arange(n_wanted) + 0.5) / n_wanted))]


def _average_predictions(
    predict: Callable[[Table], Any], table: Table, sources: Mapping[int, Table]
) -> Floats:
    """Return the mean prediction for each way to give every column a cell of its source table."""

    def predict_outputs(rows: Table) -> Floats:
        found = predict(rows)
        return (np.hstack(found) if isinstance(found, list) else found).reshape(rows.n_rows, -1)

    shape = tuple(source.n_rows for source in sources.values())
    n_outputs = predict_outputs(table.take(np.arange(1))).shape[1]
    n_per_call = max(1, _CELLS_PER_CALL // (table.n_cells + table.n_rows * n_outputs))
    means = np.empty((math.prod(shape), n_outputs))
    for start in range(0, len(means), n_per_call):
        points = np.arange(start, min(start + n_per_call, len(means)))
        changed = table.take(np.tile(np.arange(table.n_rows), len(points)))
        for column, positions in zip(sources, np.unravel_index(points, shape), strict=True):
            changed = _copy_column(changed, column, sources[column], positions.repeat(table.n_rows))
        means[points] = predict_outputs(changed).reshape(len(points), -1, n_outputs).mean(axis=1)
    return means.reshape(*shape, n_outputs)


def _copy_column(table: Table, column: int, source: Table, rows: NDArray[np.intp]) -> Table:
    """Return the table with one column replaced by the cells that some rows of `source` have."""
    cells = source.column(column)[rows]
    if isinstance(table, DenseTable):
        texts = dict(table.texts)
        if isinstance(source, DenseTable) and column in texts:
            texts[column] = source.texts[column][rows]
        return replace(table, columns={**table.columns, column: cells}, texts=texts)
    entries = table.matrix.tocoo()
    is_kept = entries.col != column
    positions = (
        np.r_[entries.row[is_kept], np.arange(table.n_rows)],
        np.r_[entries.col[is_kept], np.full(table.n_rows, column)],
    )
    matrix = coo_array((np.r_[entries.data[is_kept], cells], positions), entries.shape)
    return replace(table, matrix=matrix.tocsr())


def _name_outputs(fitted: Fitted, method: str, n_outputs: int) -> dict[int, str]:
    """Return the name of each output that is shown, by its position in the method's result."""
    classes = fitted.classes
    if method == "predict_proba" and sum(map(len, classes)) == n_outputs:
        labelled = [
            (f"output {output}: " * (len(classes) > 1) + str(label), len(labels) != 2 or at == 1)
            for output, labels in enumerate(classes)
            for at, label in enumerate(labels)
        ]
        return {at: name for at, (name, is_shown) in enumerate(labelled) if is_shown}
    if n_outputs == 1:
        return {0: ""}
    if classes:
        prefix = "label " * (len(classes) > 1)
        return dict(enumerate(f"{prefix}{label}" for label in fitted.estimator.classes_))
    quantiles = np.ravel(getattr(fitted.estimator, "quantile", ()))
    if len(quantiles) == n_outputs:
        return dict(enumerate(f"quantile {each:g}" for each in quantiles))
    return {at: f"output {at}" for at in range(n_outputs)}
