"""Choose the sums, products and ratios of numeric columns that explain a pilot's residuals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from treelearn._data.encodings import PLAIN, NumericEncoding
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.arithmetic import Arithmetic, read_operand
from treelearn._model.features.calendar_parts import DATE_KINDS
from treelearn._train.features.screening import Codes, ResidualScorer
from treelearn._train.losses.base import Floats, ScoredRows

_MAX_COLUMNS, _MAX_ROWS, _MIN_DISTINCT_VALUES = 12, 12_000, 5
_LEAST_Z_SCORE = 2.0
# A candidate is cut into ranges of about this many rows, within these limits on their number.
_ROWS_PER_RANGE, _MIN_RANGES, _MAX_RANGES = 40, 4, 16
# Two columns are added as they are if their spreads differ by at most the first factor, and are
# subtracted as they are up to the second. They are also scaled to equal spreads.
_SAME_SPREAD, _SIMILAR_SPREAD = 1.5, 5
# The factor of a sum stays within this range, so that the sum can neither overflow nor underflow.
_MAX_FACTOR = 1e100


@dataclass(frozen=True, slots=True)
class _Operand:
    column: int
    kind: str
    values: Floats
    #: This is the standard deviation of all but the most extreme values.
    spread: float
    #: This is the absolute value of the median.
    size: float
    has_one_sign: bool


def choose_arithmetic(pilot: ScoredRows, columns: Sequence[int]) -> list[Arithmetic]:
    """Screen the arithmetic of each pair among the first usable `columns`."""
    table, step = pilot.data.table, -(-pilot.data.table.n_rows // _MAX_ROWS)
    sample = table if step == 1 else table.take(np.arange(0, table.n_rows, step))
    operands = _read_operands(sample, pilot.data.schema, columns)
    n_ranges = int(np.clip(sample.n_rows // _ROWS_PER_RANGE, _MIN_RANGES, _MAX_RANGES))

    def code(candidate: Arithmetic) -> Codes:
        values = candidate.combine(*(operands[column].values for column in candidate.sources))
        return _cut_into_ranges(values, n_ranges)

    scorer = ResidualScorer(pilot, _LEAST_Z_SCORE, slice(None, None, step))
    pairs = combinations(operands.values(), 2)
    gains = {each: scorer.score(code(each)) for pair in pairs for each in _list_candidates(*pair)}
    return scorer.choose(gains, code)


def _read_operands(table: Table, schema: Schema, columns: Sequence[int]) -> dict[int, _Operand]:
    """Return the first columns that hold amounts or dates, and have more than a few values."""
    operands = dict[int, _Operand]()
    for column in columns:
        encoding = schema.encodings.get(column, PLAIN)
        # Any other encoding gives positions, on which arithmetic means nothing.
        if not isinstance(encoding, NumericEncoding) or len(encoding.pairs):
            continue
        values = read_operand(table.column(column))
        known = np.sort(values[~np.isnan(values)])
        if np.count_nonzero(np.diff(known)) + 1 >= _MIN_DISTINCT_VALUES:
            n_clipped = len(known) // 50
            spread = known.clip(known[n_clipped], known[-1 - n_clipped]).std() or known.std()
            size, has_one_sign = abs(known[len(known) // 2]), known[0] >= 0 or known[-1] <= 0
            operands[column] = _Operand(column, encoding.kind, values, spread, size, has_one_sign)
        if len(operands) == _MAX_COLUMNS:
            break
    return operands


def _list_candidates(first: _Operand, second: _Operand) -> Iterator[Arithmetic]:
    sources = first.column, second.column
    if {first.kind, second.kind} != {"number"}:
        # Times can only be subtracted. A date is comparable with a time that has no zone.
        kinds = {"datetime" if each.kind == "date" else each.kind for each in (first, second)}
        if len(kinds) == 1:
            is_reversed = first.kind in DATE_KINDS and np.nansum(first.values - second.values) < 0
            yield Arithmetic(sources[::-1] if is_reversed else sources, "+", -1.0)
        return
    ratio = float(np.clip(first.spread / second.spread, 1 / _MAX_FACTOR, _MAX_FACTOR))
    disparity = max(ratio, 1 / ratio)
    factor = 1.0 if disparity <= _SAME_SPREAD else float(f"{ratio:.2g}")
    for each in dict.fromkeys([factor, -factor] + [-1.0] * (disparity < _SIMILAR_SPREAD)):
        yield Arithmetic(sources, "+", each)
    yield Arithmetic(sources, "*")
    # A ratio leaps from one infinity to the other where its divisor changes sign. If either column
    # can divide, the larger does, since a fraction such as debt / income is the easier to read.
    if divisors := [each for each in (first, second) if each.has_one_sign]:
        divisor = max(divisors, key=lambda each: each.size)
        yield Arithmetic(sources if divisor is second else sources[::-1], "/")


def _cut_into_ranges(values: Floats, n_ranges: int) -> Codes:
    """Return each value's range, among ranges of about equal size. NaN is in the first."""
    ordered = np.sort(values[:: max(len(values) // 1000, 1)])
    edges = ordered[np.arange(1, n_ranges) * len(ordered) // n_ranges]
    return (values > edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.intp)
