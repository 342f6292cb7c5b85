"""Export a model as a SQL query."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN
from treelearn._data.errors import InputError, show
from treelearn._data.names import class_suffixes
from treelearn._data.parameters import Boolean, OneOf, check_argument
from treelearn._data.schema import Schema
from treelearn._model.branches import Branches
from treelearn._model.fitted import Fitted
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.links import IDENTITY
from treelearn._model.model import Model
from treelearn._model.pipelines.model import PipelineModel
from treelearn._model.pipelines.wrappers import Output
from treelearn._model.predict.patterns import find_patterns
from treelearn._model.terms import InputTerm, Term, apply, case, total
from treelearn._model.votes import choose_classes
from treelearn.export.expression._formula import (
    build_formula,
    list_plain_labels,
    read_model,
    trace_model,
)
from treelearn.export.expression._tree_terms import Columns, in_region, is_ranked, list_columns
from treelearn.export.sql._dialects import DIALECTS, Dialect
from treelearn.export.sql._query import QueryBuilder, check_size
from treelearn.export.sql._sql_tables import TreeTables
from treelearn.export.sql._sql_trees import CaseWriter

# After this many trees the running sum becomes a column, so that theirs can be dropped.
_TREES_PER_SUM = 200


def export_sql(
    model: Any,
    table: str | Sequence[str] = "t",
    dialect: str = "sqlite",
    *,
    probabilities: bool = False,
    keep: Sequence[str] = (),
) -> str:
    """Write a query that predicts for every row of a database table.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor but a deep forest. It may be inside a search, a
        ``Pipeline`` or one of the wrappers that :ref:`pipelines` lists.
    table : str or tuple of str, default="t"
        The name of a table or view, or its parts, as in ``("sales", "orders")``. Its columns have
        the labels that ``fit`` saw, as text. If it saw none, or only the positions that pandas
        gives by default, they are ``x0``, ``x1`` and so on.
    dialect : {"sqlite", "duckdb", "postgresql"}, default="sqlite"
        The database engine that will run the query.
    probabilities : bool, default=False
        Add a column ``probability_<label>`` for each class.
    keep : list of str, default=()
        Columns of the table to return as well, such as its key.

    Returns
    -------
    str
        One ``SELECT`` statement with the column ``prediction``, or ``prediction_0`` and so on for
        several outputs. An isolation forest adds ``score``, which is its ``score_samples``.

    Examples
    --------
    >>> import sqlite3
    >>> from treelearn import CARTClassifier, export_sql
    >>> model = CARTClassifier().fit([["free"], ["pro"]], ["leaves", "stays"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE users AS SELECT 7 AS id, 'pro' AS x0")
    >>> database.execute(export_sql(model, "users", keep=["id"])).fetchall()
    [(7, 'stays')]
    """
    check_argument("dialect", dialect, OneOf(*DIALECTS))
    check_argument("probabilities", probabilities, Boolean())
    fitted, engine = read_model(model, "export_sql"), DIALECTS[dialect]
    table, keep = _read_names("table", table), _read_names("keep", keep)
    if not table:
        raise InputError("table must have a name.")
    if probabilities and not fitted.labels:
        raise InputError(f"A {fitted.name} has no probabilities.")
    schema, outputs = _list_outputs(fitted, engine, probabilities=probabilities)
    if schema.labels:
        names = map(schema.printed_name, range(schema.n_columns))
        # A pipeline may read a column several times.
        _check_distinct(list(dict(zip(schema.labels, names, strict=True)).values()), engine)
    _check_distinct([*keep, *outputs], engine)
    return QueryBuilder(schema, engine, table).write(outputs, keep)


def _read_names(parameter: str, names: Any) -> list[str]:
    """Return a parameter that is one name or several as a list of names."""
    listed = [names] if isinstance(names, str) or not np.iterable(names) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise InputError(
            f"{parameter} must be a name or a list of names. Got {show(names)} instead."
        )
    return listed


def _check_distinct(names: Sequence[str], dialect: Dialect) -> None:
    """Raise an InputError if the engine would take two of the names for the same."""
    first_with: dict[Any, int] = {}
    for at, name in enumerate(names):
        if (first := first_with.setdefault(dialect.fold_name(name), at)) != at:
            raise InputError(
                f"{dialect.name} takes {show(names[first])} and {show(name)} for one name."
            )


def _list_outputs(
    fitted: Fitted | PipelineModel, dialect: Dialect, *, probabilities: bool
) -> tuple[Schema, dict[str, Term]]:
    """Return the schema of the inputs, and the term of each column of the result, by name."""
    model: Any = fitted.model if isinstance(fitted, Fitted) else None
    labels = [
        [
            Term("label", data=label, is_cheap=True)
            for label in list_plain_labels(classes, dialect.integers)
        ]
        for classes in fitted.classes
    ]
    if len(labels) == 1 and _is_one_plain_tree(model) and not probabilities:
        check_size(2 * len(model.forest.kind), dialect)
        chosen = choose_classes(model.forest.value, model.costs, model.tie_priors)[0]
        writer = CaseWriter(list_columns(model.schema, model.derived), dialect.max_nesting)
        prediction = writer.write(model.forest, lambda at: labels[0][chosen[at]])
        return model.schema, {"prediction": prediction}
    (schema, formula), outputs = trace_model(fitted, partial(_estimate, dialect)), {}
    for at, output in enumerate(formula):
        number, prediction = f"_{at}" * (len(formula) > 1), output.prediction
        if labels:
            choices = (
                (apply("equal", prediction, k), each) for k, each in enumerate(labels[at][:-1])
            )
            prediction = case(choices, labels[at][-1])
        outputs[f"prediction{number}"] = prediction
        if output.score:
            outputs["score"] = output.score
        if probabilities:
            names = (f"probability{number}{end}" for end in class_suffixes(fitted.classes[at]))
            outputs |= zip(names, output.probabilities, strict=True)
    return schema, outputs


def _estimate(dialect: Dialect, fitted: Fitted, own: Sequence[InputTerm] | None) -> list[Output]:
    """Return the terms of one estimator's outputs."""
    model = fitted.model
    if isinstance(model, Model) and model.forest.has_fractional_rows:
        check_size(4 * len(model.forest.kind), dialect)
        _check_soft_columns(model)
    return build_formula(fitted, own, partial(_add_trees, dialect, model.schema))


def _check_soft_columns(model: Model) -> None:
    """Raise an InputError if a soft threshold is on a column that the model holds as ranks."""
    for column in np.unique(model.forest.column[model.forest.kind == NodeKind.SOFT]).tolist():
        if is_ranked(model.schema.encodings.get(column, PLAIN)):
            raise InputError(
                f"Cannot export column {model.schema.column_label(column)}. Its values differ by "
                "less than a double can tell, so its soft thresholds blend by rank among the "
                "training values, which the query does not hold. Subtract an offset from the "
                "column, or fit with soft_thresholds=False."
            )


def _is_one_plain_tree(model: Any) -> bool:
    """Return whether each leaf decides the class, so that the query can put labels in leaves."""
    is_one = isinstance(model, Model) and model.forest.n_trees == 1 and model.link is IDENTITY
    return is_one and model.combine == "sum" and not model.forest.has_fractional_rows


def _add_trees(
    dialect: Dialect, schema: Schema, forest: Forest, columns: Columns, n_outputs: int
) -> list[Term]:
    """Return the sum of the trees for each output.

    An oblivious tree has the same test in every node of a depth, so it is written as an array that
    the results of its tests index. Nested ``CASE`` expressions make the query 2.5 times as long (20
    oblivious trees of depth 6, for SQLite).
    """
    if dialect.takes_tree_tables and (tables := TreeTables.of(forest, schema)):
        return list(map(total, tables.sum_terms(columns, n_outputs)))
    is_binary = (forest.n_children <= 2).all() and forest.missing_child.min() >= 0
    patterns = find_patterns(forest) if is_binary and forest.n_trees > 1 else None
    is_oblivious = patterns.is_oblivious if patterns else np.zeros(forest.n_trees, bool)
    check_size(2 * int(forest.n_nodes[~is_oblivious].sum()), dialect)
    sums: list[list[Term]] = [[] for _ in range(n_outputs)]
    roots, writer = forest.roots(), CaseWriter(columns, dialect.max_nesting)
    for number, tree in enumerate(forest.split(1)):
        if patterns and is_oblivious[number]:
            tests = patterns.tests[slice(*patterns.tests.searchsorted(roots[number : number + 2]))]
            pattern = _find_pattern(tree, (tests - roots[number]).tolist(), columns)
            leaves = patterns.nodes[slice(*patterns.start[number : number + 2])]
            values = [Term("pick", (pattern,), each) for each in forest.value[leaves].T]
        elif tree.value.shape[1] == 1:
            values = [writer.write(tree, tree.value[:, 0].tolist().__getitem__)]
        else:
            distinct, entries = _find_distinct_rows(tree.value * tree.can_end[:, None])
            entry = writer.write(tree, entries.tolist().__getitem__)
            values = [Term("pick", (entry,), each) for each in distinct.T]
        for output, value in enumerate(values, int(tree.first_output[0])):
            sums[output].append(value)
        if (number + 1) % _TREES_PER_SUM == 0:
            running_sums = Term("tuple", tuple(map(total, sums)))
            sums = [[Term("item", (running_sums,), at)] for at in range(n_outputs)]
    return list(map(total, sums))


def _find_distinct_rows(
    values: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return the distinct rows of a matrix, and each row's position among them.

    This is 5 times as fast as ``np.unique`` along an axis (2,000 rows of 3 values).
    """
    order = np.lexsort(values.T)
    is_new = np.r_[True, (values[order[1:]] != values[order[:-1]]).any(axis=1)]
    positions = np.empty_like(order)
    positions[order] = is_new.cumsum() - 1
    return values[order[is_new]], positions


def _find_pattern(tree: Forest, tests: list[int], columns: Columns) -> Term:
    """Return the integer whose bits say which of an oblivious tree's tests send a row right."""
    branches, bits = Branches(tree), []
    for bit, node in enumerate(tests):
        column = columns(branches.column[node])
        rights = [
            (in_region(region, column), 1 << bit)
            for child, region in branches.of(node)
            if child == 1
        ]
        bits.append(case(rights, 0))
    return total(bits)
