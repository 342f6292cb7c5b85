"""Translate terms into one SQL query.

The query is a chain of *steps*, each of which is a common table expression that selects from the
one before it. A term that is used twice, or nested too deeply, is *kept*: it becomes a column of a
step, and later steps refer to it by name. Each step passes on only the columns that later ones
need.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from treelearn._data.errors import InputError
from treelearn._data.schema import Schema
from treelearn._model.pipelines.evaluation import UNKNOWN_CATEGORY
from treelearn._model.terms import Term, sort_topologically
from treelearn.export.sql._cells import CELLS
from treelearn.export.sql._dialects import Dialect
from treelearn.export.sql._sql_columns import SqlColumn
from treelearn.export.sql._sql_tables import TreeTables
from treelearn.export.sql._sql_words import WORD_READERS

_INFIXES = {
    "add": " + ",
    "subtract": " - ",
    "multiply": " * ",
    "divide": " / ",
    "all": " AND ",
    "any": " OR ",
    "greater": " > ",
    "at_least": " >= ",
    "equal": " = ",
}
_FUNCTIONS = {
    "floor": "floor({})",
    "sqrt": "sqrt({})",
    "log": "ln({})",
    "integer": "CAST({} AS INTEGER)",
    "category": "(NULLIF({}, 0) - 1)",
}
# Engines limit a function's arguments, and the height of a chain of operators.
_MAX_OPERANDS = 20
_MAX_NEW_COLUMNS, _MAX_JOINS = 500, 16
# PostgreSQL raises an error where exp underflows.
_LEAST_EXPONENT = -600.0


@dataclass(slots=True)
class _Expression:
    """The SQL of one term."""

    text: str
    #: How deeply the text nests. It is 0 for the name of a column.
    nesting: int
    #: The first step that may use the expression.
    step: int
    #: The columns that the text names.
    reads: frozenset[str]
    #: The values of a ``tuple`` term.
    items: Sequence["_Expression"] = ()


@dataclass(slots=True)
class _Step:
    """One common table expression of the query."""

    #: This maps the name of each column that the step computes to its SQL.
    columns: dict[str, str] = field(default_factory=dict)
    joins: list[str] = field(default_factory=list)
    #: The step needs these columns of the step before it.
    reads: set[str] = field(default_factory=set)


class QueryBuilder:
    """A builder of one query over the user's table."""

    def __init__(self, schema: Schema, dialect: Dialect, table: Sequence[str]) -> None:
        self.dialect, self.source = dialect, ".".join(map(dialect.identifier, table))
        self.schema, self.words = schema, WORD_READERS[dialect.name](dialect)
        #: These are the thresholds with which the query compares each of the table's columns.
        self.thresholds: dict[int, list[float]] = defaultdict(list)
        self.column: Callable[[int], SqlColumn] = cache(
            lambda at: SqlColumn(schema, at, dialect, self.thresholds[at])
        )
        # The prefix keeps the name of a step or of a lookup table from hiding the user's table.
        self.prefix = "z_" if table[-1].lower().startswith(("step", "lookup")) else ""
        self.steps, self.tables = [_Step()], list[str]()
        # Step 0 reads the user's table. The steps before `first_open` take no more columns.
        self.first_open, self.n_columns = 1, 0

    def write(self, outputs: Mapping[str, Term], kept: Sequence[str]) -> str:
        """Return the query for the named outputs. `kept` names table columns to return as well."""
        terms = sort_topologically(list(outputs.values()))
        check_size(len(terms), self.dialect)
        for term in terms:
            if term.op in ("at_most", "above") and term.args[0].op == "input":
                self.thresholds[term.args[0].data].append(term.data)
        n_uses = Counter([*outputs.values(), *(arg for term in terms for arg in term.args)])
        expressions: dict[Term, _Expression] = {}
        for term in terms:
            result = self._translate(term, [expressions[arg] for arg in term.args])
            is_shared = n_uses[term] > 1 and not term.is_cheap
            is_deep = result.nesting > self.dialect.max_nesting and not term.is_cheap
            if result.nesting and (is_shared or is_deep or term.is_kept):
                result = self._keep(result)
            expressions[term] = result
            for arg in term.args:
                n_uses[arg] -= 1
                if not n_uses[arg]:
                    del expressions[arg]
        shown = {
            name: self._keep_input(f"k{at}", "t." + self.dialect.identifier(name))
            for at, name in enumerate(kept)
        }
        return self._assemble(shown | {name: expressions[term] for name, term in outputs.items()})

    def _assemble(self, outputs: Mapping[str, _Expression]) -> str:
        """Join the steps into a statement, working backwards to find what each must pass on."""
        needed = set[str]().union(*(each.reads for each in outputs.values()))
        order, last_step = "", f"{self.prefix}step{len(self.steps) - 1}"
        if self.tables:  # A join may return rows in any order.
            self._keep_input("place", "row_number() OVER ()")
            # A bare name would mean the output of that name, if there is one.
            needed, order = needed | {"place"}, f" ORDER BY {last_step}.place"
        clauses = []
        for number, step in reversed(list(enumerate(self.steps))):
            passed = sorted(needed - step.columns.keys())
            columns = [*passed, *(f"{text} AS {name}" for name, text in step.columns.items())]
            self._check_columns(len(columns) + 2 * len(step.joins))
            source = f"{self.prefix}step{number - 1}" if number else f"{self.source} AS t"
            select = _select(columns or ["0 AS zero"], " ".join([source, *step.joins]))
            clauses.append(
                f"{self.prefix}step{number} AS ({select}{self.dialect.optimizer_barrier})"
            )
            needed = {*passed, *step.reads}
        self._check_columns(len(outputs))
        columns = [
            f"{each.text} AS {self.dialect.identifier(name)}" for name, each in outputs.items()
        ]
        last = _select(columns, last_step)
        return "WITH " + ",\n".join([*self.tables, *reversed(clauses)]) + f"\n{last}{order}"

    def _check_columns(self, count: int) -> None:
        if count > self.dialect.max_columns:
            raise InputError(
                f"This model needs {count:,} columns at once, but {self.dialect.name} allows "
                f"{self.dialect.max_columns:,}. Export one with fewer columns or classes."
            )

    def _keep_input(self, name: str, text: str) -> _Expression:
        """Add a column to the first step, and return a reference to it."""
        self.steps[0].columns[name] = text
        return _Expression(name, 0, 1, frozenset([name]))

    def _keep(
        self, value: _Expression, name: str | None = None, join: str | None = None
    ) -> _Expression:
        """Add a column to the earliest step that can take it, and return a reference to it."""
        number = max(value.step, self.first_open)
        self.steps += [_Step() for _ in range(number + 1 - len(self.steps))]
        step, name = self.steps[number], name or f"v{self.n_columns}"
        step.columns[name], self.n_columns = value.text, self.n_columns + 1
        step.reads |= value.reads
        step.joins += [join] if join else []
        if len(step.columns) >= _MAX_NEW_COLUMNS or len(step.joins) >= _MAX_JOINS:
            self.first_open = number + 1
        return _Expression(name, 0, number + 1, frozenset([name]))

    def _join(
        self, key: _Expression, pairs: str, default: Any, name: str | None = None
    ) -> _Expression:
        """Look up a key by joining the query `pairs`, and return a reference to the result."""
        table = f"{self.prefix}lookup{len(self.tables)}"
        self.tables.append(f"{table}(k, v) AS MATERIALIZED ({pairs})")
        found = _Expression(f"COALESCE({table}.v, {default})", 1, key.step, key.reads)
        return self._keep(found, name, f"LEFT JOIN {table} ON {table}.k = {key.text}")

    def _translate(self, term: Term, args: list[_Expression]) -> _Expression:
        """Return the SQL of a term, given that of its arguments."""
        if term.op == "input":
            return self._read(self.column(term.data))
        if term.op == "column":
            return args[0]
        if term.op == "tuple":
            return _Expression("", 0, 0, frozenset(), [self._keep(arg) for arg in args])
        if term.op == "words":
            return self._split_words(term.data)
        if term.op == "phrase_sums":
            return self._sum_phrases(args[0], *term.data)
        if term.op == "trees":
            return self._sum_trees(term.data, args)
        if term.op == "item" and args[0].items:
            return args[0].items[term.data]
        if term.op == "find":
            keys, results, default = term.data
            return self._join(self._keep(args[0]), self.dialect.pairs(keys, results), default)
        return self._translate_inline(term, args)

    def _translate_inline(self, term: Term, args: list[_Expression]) -> _Expression:
        """Return the SQL of a term that is an expression of its arguments, and needs no step."""
        texts, nesting, step, reads = [], 0, 1, frozenset[str]()
        for arg in args:
            texts.append(arg.text)
            nesting, step = max(nesting, arg.nesting + 1), max(step, arg.step)
            # Most terms read the same columns as one of their arguments, and reuse its set.
            if not arg.reads <= reads:
                reads = reads | arg.reads if reads else arg.reads
        if term.op == "sql":
            (pieces, depth), text_of = term.data, dict(zip(term.args, texts, strict=True))
            return _Expression(
                "".join(map(text_of.get, pieces, pieces)), nesting + depth - 1, step, reads
            )
        while len(texts) > _MAX_OPERANDS and term.op not in ("case", "key"):
            starts = range(0, len(texts), _MAX_OPERANDS)
            texts = [self._combine(term, texts[at : at + _MAX_OPERANDS]) for at in starts]
            nesting += 1
        return _Expression(self._combine(term, texts), nesting, step, reads)

    def _read(self, column: SqlColumn) -> _Expression:
        """Read one of the table's columns, and return a reference to it."""
        first, *later = column.stages
        kept = [self._keep_input(name, text) for name, text in first.items()]

        def after_kept(text: str) -> _Expression:
            reads = frozenset(each.text for each in kept)
            return _Expression(text, 1, max(each.step for each in kept), reads)

        for stage in later:
            kept += [self._keep(after_kept(text), name) for name, text in stage.items()]
        if not column.is_joined:
            return kept[-1]
        pairs = self.dialect.values([f"({key}, {code})" for key, code in column.results.items()])
        return self._join(after_kept(column.key), pairs, column.default, column.alias)

    def _sum_trees(self, tables: TreeTables, operands: list[_Expression]) -> _Expression:
        """Return references to the sums of some trees that are written as tables."""

        def keep(text: str, *read: _Expression) -> _Expression:
            reads = frozenset[str]().union(*(each.reads for each in read))
            step = max((each.step for each in read), default=1)
            return self._keep(_Expression(text, 1, step, reads))

        operands = [self._keep(each) if each.nesting else each for each in operands]
        bits = keep(tables.write_bits([each.text for each in operands]), *operands)
        # The tables are columns, since DuckDB would rebuild a constant in each call of a lambda.
        # They get steps of their own, since a join could copy them for every row.
        self.first_open = len(self.steps)
        entries, *values = self._keep_lists(tables)
        groups = [
            keep(each, entries, bits) for each in tables.write_leaves(entries.text, bits.text)
        ]
        sums = [
            keep(f"list_sum(list_select({each.text}, {leaves.text}))", each, leaves)
            for leaves in groups
            for each in values
        ]
        self.first_open = len(self.steps)
        return _Expression("", 0, 0, frozenset(), sums)

    def _keep_lists(self, tables: TreeTables) -> list[_Expression]:
        """Add the lists of some trees to a step, and return references to them."""
        lists, join = tables.write_lists(), None
        texts = [template.format(text) for text, template in lists]
        if tables.is_long:
            # The planner would decode a constant, but it does not decode a column.
            name = f"{self.prefix}lookup{len(self.tables)}"
            spelled = ", ".join(f"{text} AS w{at}" for at, (text, _) in enumerate(lists))
            decoded = [f"{each.format(f'w{at}')} AS d{at}" for at, (_, each) in enumerate(lists)]
            self.tables.append(f"{name}_text AS MATERIALIZED (SELECT {spelled})")
            self.tables.append(f"{name} AS MATERIALIZED ({_select(decoded, f'{name}_text')})")
            texts, join = [f"{name}.d{at}" for at in range(len(lists))], f"CROSS JOIN {name}"
        columns = {f"v{at}": text for at, text in enumerate(texts, self.n_columns)}
        self.n_columns += len(columns)
        self.steps.append(_Step(columns, [join] if join else []))
        return [_Expression(name, 0, len(self.steps), frozenset([name])) for name in columns]

    def _split_words(self, index: int) -> _Expression:
        """Read one of the table's columns of free text, and return a reference to its words."""
        text = self._keep_input(f"text{index}", self.words.read(self.schema, index))
        return self._keep(replace(text, text=self.words.split(text.text)))

    def _sum_phrases(self, words: _Expression, phrases: Sequence[str], weights: Any) -> _Expression:
        """Return a reference to the array of a text's sums of weights."""
        name = f"{self.prefix}lookup{len(self.tables)}"
        table, sums = self.words.sum_phrases(words.text, phrases, weights, name)
        self.tables.append(table)
        return self._keep(replace(words, text=sums))

    def _combine(self, term: Term, texts: list[str]) -> str:
        """Return the text of a term's operation on the texts of its arguments."""
        op, dialect = term.op, self.dialect
        if op in _INFIXES:
            return f"({_INFIXES[op].join(texts)})"
        if op in _FUNCTIONS:
            return _FUNCTIONS[op].format(*texts)
        if op in ("has_phrase", "count_words", "item"):
            return self.words.write(op, texts[0], term.data)
        if op in ("greatest", "least"):
            return f"{getattr(dialect, op)}({', '.join(texts)})" if texts[1:] else texts[0]
        if op == "case":
            choices = "".join(map("\n  WHEN {} THEN {}".format, texts[:-1:2], texts[1::2]))
            return f"CASE{choices if len(texts) > 3 else choices[2:]} ELSE {texts[-1]} END"
        if op in ("number", "label"):
            return self._write_constant(term)
        if op == "exp":
            return f"exp({dialect.greatest}({texts[0]}, {dialect.number(_LEAST_EXPONENT)}))"
        if op in ("rank", "checked", "key"):
            return self._write_code(term, texts)
        if op == "nan_as_missing":
            return dialect.nan_as_null(texts[0])
        if op == "pick":
            return dialect.pick(term.data, texts[0], is_exact=term.is_exact)
        return self._write_test(term, texts[0])

    def _write_code(self, term: Term, texts: list[str]) -> str:
        """Return the text of a ``rank``, ``checked`` or ``key`` term, which is an integer."""
        dialect = self.dialect
        if term.op == "rank":
            edges = enumerate(map(dialect.threshold, term.data.tolist()))
            choices = "".join(f" WHEN {texts[0]} < {edge} THEN {at}" for at, edge in edges)
            return f"CASE{choices} ELSE {len(term.data)} END"
        if term.op == "checked":
            reason = f"CASE WHEN {texts[1]} THEN {dialect.text(UNKNOWN_CATEGORY)} END"
            cells = CELLS[dialect.name](dialect, "", term.data, skips_strays=False)
            return f"COALESCE({cells.refuse(reason, 'INTEGER')}, {texts[0]})"
        key = f"CAST({texts[0]} AS BIGINT)"
        for digit, n_codes in zip(texts[1:], term.data[1:], strict=True):
            key = f"({key} * {n_codes} + {digit})"
        return key

    def _write_constant(self, term: Term) -> str:
        value = term.data
        if term.op == "label" and isinstance(value, float):
            return f"CAST({self.dialect.threshold(value)} AS {self.dialect.double})"
        if isinstance(value, str):
            return self.dialect.text(value)
        if isinstance(value, float) and math.isnan(value):
            return f"CAST(NULL AS {self.dialect.double})"
        write = self.dialect.exact_number if term.is_exact else self.dialect.number
        return write(value) if isinstance(value, float) else str(value).upper()

    def _write_test(self, term: Term, text: str) -> str:
        """Return the text of a predicate on one column, or of a categorical column's code."""
        op, operand = term.op, term.args[0]
        if op == "missing" or (op == "outside" and not term.data):
            return f"{text} IS NULL" if op == "missing" else f"{text} IS NOT NULL"
        if op in ("at_most", "above"):
            is_own = operand.op == "input"
            write = self.column(operand.data).write_threshold if is_own else self.dialect.threshold
            return f"{text} {'>' if op == 'above' else '<='} {write(term.data)}"
        # A category that a pipeline computes is held as its code.
        column = self.column(operand.data) if operand.op == "input" else None
        if op == "code":
            return column.write_code() if column else f"COALESCE({text} + 1, 0)"
        categories = column.write_categories(term.data) if column else list(map(str, term.data))
        if len(categories) == 1:
            return f"{text} {'=' if op == 'among' else '<>'} {categories[0]}"
        return "NOT " * (op == "outside") + self.dialect.is_in(text, categories)


def check_size(n_terms: int, dialect: Dialect) -> None:
    """Raise an InputError if a query of this many terms is too large for the engine."""
    if n_terms > dialect.max_terms:
        raise InputError(
            f"This model is too large for {dialect.name}: it needs {n_terms:,} terms or more, and "
            f"the limit is {dialect.max_terms:,}. Use fewer or smaller trees, or export_onnx."
        )


def _select(columns: Sequence[str], source: str) -> str:
    return "SELECT\n " + ",\n ".join(columns) + f"\nFROM {source}"
