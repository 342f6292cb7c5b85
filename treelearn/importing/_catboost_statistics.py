"""Turn CatBoost's CTRs into derived columns.

Each projection first becomes a `HashedLookup`, which predicts exactly but knows no category by its
name. If every category can be named, `NamedCategories` restates it as an ordinary `Lookup`, which
text can list and SQL and ONNX can read.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.category_hashes import hash_numbers
from treelearn._data.city_hash import hash_texts
from treelearn._data.encodings import CategoricalEncoding
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.readers.sources import Source
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable
from treelearn._model.features.hashed_lookups import (
    HashedLookup,
    HashedPart,
    UnlistedLookup,
    unhash_keys,
)
from treelearn._model.features.lookups import (
    MAX_COMBINATIONS,
    Categories,
    Lookup,
    Part,
    count_combinations,
)
from treelearn._model.validation import require
from treelearn.importing._catboost_parts import CatBoostParts, CountTable, Ctr, Projection
from treelearn.importing._columns import match_exactly
from treelearn.importing._values import (
    Floats,
    Integers,
    UnsupportedModelError,
    last_at_most,
    to_float32,
)

# A real model has a few statistics for each stored count, one for each prior.
_MAX_STATISTICS_PER_COUNT = 64
# Without the training table, naming all keys may try this many combinations. With it, naming those
# of each projection may.
_MAX_TRIED = 20_000_000
_TOO_MANY = "its combinations of categories are too many to list. Leave X out"


class UnnamedError(Exception):
    """The model knows a category, or a combination of categories, for which no name was found."""


def build_hashed_lookups(parts: CatBoostParts) -> tuple[list[HashedLookup], Integers]:
    """Return a lookup for each projection, and the position of each CTR among their columns."""
    groups = defaultdict(list)
    for index, ctr in enumerate(parts.ctrs):
        groups[ctr.projection].append(index)
    lookups, used = [], set[object]()
    for projection, indices in groups.items():
        ctrs = [parts.ctrs[index] for index in indices]
        tables = {ctr.table: parts.tables[ctr.table] for ctr in ctrs}
        keys = np.unique(np.concatenate([each.keys.view(np.int64) for each in tables.values()]))
        n_counts = sum(each.counts.size for each in tables.values())
        is_bounded = len(ctrs) * len(keys) <= _MAX_STATISTICS_PER_COUNT * n_counts
        require(is_bounded and used.isdisjoint(tables), "the tables of counts")
        used.update(tables)
        running = {name: each.counts.cumsum(axis=1) for name, each in tables.items()}
        statistics = np.array(
            [_compute_ctr(ctr, tables[ctr.table], running[ctr.table], keys) for ctr in ctrs]
        )
        names = tuple(f"{ctr.kind} CTR" for ctr in ctrs)
        lookups.append(HashedLookup(_list_parts(projection, parts), keys, statistics, names))
    return lookups, np.argsort([index for indices in groups.values() for index in indices])


def build_one_hot(column: int, hashed: int) -> HashedLookup:
    """Return a derived column that is 1 if a column has this hash, and otherwise 0."""
    part = HashedPart(column, "equal", float(hashed))
    # A test that fails has the key 0.
    return HashedLookup((part,), np.zeros(1, np.int64), np.array([[0, 1]], np.float32), ("flag",))


def _list_parts(projection: Projection, parts: CatBoostParts) -> tuple[HashedPart, ...]:
    indices = [*projection.categories, *(at for at, _ in projection.borders + projection.one_hots)]
    require(projection.categories and min(indices) >= 0, "a projection")
    found = [HashedPart(parts.categorical[at].column) for at in projection.categories]
    for at, border in projection.borders:
        feature, threshold = parts.numeric[at], float(last_at_most(to_float32([border]))[0])
        test = "above_or_missing" if feature.missing_is_high else "above"
        found.append(HashedPart(feature.column, test, threshold))
    for at, hashed in projection.one_hots:
        found.append(HashedPart(parts.categorical[at].column, "equal", float(hashed)))
    return tuple(found)


def _compute_ctr(
    ctr: Ctr, table: CountTable, running: Floats, keys: Integers
) -> NDArray[np.float32]:
    """Return a CTR's value for each key and then for an unknown one, in CatBoost's float32.

    `running` has the cumulative sums of each row of the table's counts.
    """
    sums, totals = np.zeros((2, len(keys) + 1))
    known, counts = keys.searchsorted(table.keys.view(np.int64)), table.counts
    totals[known] = running[:, -1]
    if ctr.kind == "Borders":
        sums[known] = running[:, -1] - running[:, ctr.target_border * (counts.shape[1] > 2)]
    elif ctr.kind == "Buckets":
        sums[known] = counts[:, ctr.target_border]
    elif ctr.kind in ("Counter", "FeatureFreq"):
        sums[known], totals[:] = counts[:, 0], table.denominator
    elif ctr.kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        sums[known], totals[known] = counts.T
    else:
        raise UnsupportedModelError(f"it has category statistics of the unknown type {ctr.kind!r}")
    prior_sum, prior_count, shift, scale = to_float32(
        [ctr.prior_sum, ctr.prior_count, ctr.shift, ctr.scale]
    )
    with np.errstate(all="ignore"):
        means = (to_float32(sums) + prior_sum) / (to_float32(totals) + prior_count)
        # NaN is above no border.
        return np.fmax((means + shift) * scale, -np.finfo(np.float32).max)


@dataclass
class NamedCategories:
    """The names of a model's categories, with the hash of each."""

    encodings: dict[int, CategoricalEncoding]
    hashes: dict[int, Floats]
    #: If the training table is known, this has the codes of each of its categorical columns.
    rows: Mapping[int, NDArray[np.int32]]

    @classmethod
    def from_table(cls, table: Source, schema: Schema) -> Self:
        """Learn the categories of the hashed columns from the training table."""
        named = cls({}, {}, rows := {})
        for column in _list_hashed(schema):
            with schema.naming_column(column):
                cells = infer_cell_types(table.column(column))
                encoding = CategoricalEncoding.learn(cells)
                named._add(column, match_exactly(encoding))
                rows[column] = encoding.encode(cells)
        return named

    @classmethod
    def from_texts(cls, texts: Sequence[str], schema: Schema, lookups: list[HashedLookup]) -> Self:
        """Divide one list of names among the columns. A column has them all if it cannot tell."""
        named, texts = cls({}, {}, {}), sorted(set(texts))
        hashes, columns = hash_texts(texts), _list_hashed(schema)
        if len(texts) * len(columns) > _MAX_TRIED:
            raise UnnamedError
        known = {
            each.sources[0]: unhash_keys(each.keys)
            for each in lookups
            if each.parts == (HashedPart(each.sources[0]),)
        }
        combined = {part.column for each in lookups for part in each.parts if part.test == "hash"}
        tested = defaultdict(list)
        for part in {part for each in lookups for part in each.parts if part.test == "equal"}:
            tested[part.column].append(part.operand)
        for column in columns:
            own = np.r_[known.get(column, hashes if column in combined else []), tested[column]]
            own_texts = tuple(texts[at] for at in np.flatnonzero(np.isin(hashes, own)))
            # Matching loosely lets a column of integers find the texts that spell them.
            is_numbers = all(text.removeprefix("-").isdecimal() for text in own_texts)
            no_numbers = np.empty(0, np.complex128)
            named._add(
                column, CategoricalEncoding("empty", None, no_numbers, own_texts, None, is_numbers)
            )
        return named

    def _add(self, column: int, encoding: CategoricalEncoding) -> None:
        order = np.arange(len(encoding), dtype=np.int32)
        self.encodings[column] = replace(encoding, declared_order=order, is_undecided=False)
        self.hashes[column] = np.r_[hash_numbers(encoding.numbers), hash_texts(encoding.texts)]

    def find_codes(self, column: int, hashed: float) -> Integers:
        """Return the codes of the categories that have a hash."""
        if not len(codes := np.flatnonzero(self.hashes[column] == hashed)):
            raise UnnamedError
        return codes

    def restate(self, lookups: Sequence[HashedLookup]) -> list[Lookup]:
        """Return the lookups by name that give the same statistics."""
        # The user's own table is trusted, but a file must not be able to take any amount of time.
        allowance = math.inf if self.rows else _MAX_TRIED
        n_alike, named = Counter(each.sources for each in lookups), []
        for hashed in lookups:
            parts, values = zip(*(self._code(hashed, at) for at in hashed.sources), strict=True)
            codes = self._list_candidates(hashed, parts, min(allowance, _MAX_TRIED))
            allowance -= codes.shape[1]
            columns = {p.column: v[c] for p, v, c in zip(parts, values, codes, strict=True)}
            table = DenseTable(codes.shape[1], max(columns) + 1, None, columns)
            found, unknown = hashed.find(table), len(hashed.keys)
            if not np.bincount(found, minlength=unknown + 1)[:-1].all():
                raise UnnamedError
            keys = None
            if len(parts) > 1:
                keys = np.ravel_multi_index(tuple(codes), [part.n_codes for part in parts])
                keys, found = keys[found < unknown].astype(np.int64), found[found < unknown]
            if (allowance := allowance - len(found) * hashed.n_columns) < 0:
                raise UnnamedError
            statistics = hashed.statistics.take(np.append(found, unknown), axis=1)
            cls = Lookup if n_alike[hashed.sources] == 1 else UnlistedLookup
            named.append(cls(Categories(parts, keys), statistics, None))
        return named

    def _code(self, hashed: HashedLookup, column: int) -> tuple[Part, Floats]:
        """Return how a lookup codes a column, and a value or a hash that has each of its codes."""
        operands = [part.operand for part in hashed.parts if part.column == column]
        if column not in self.hashes:
            edges = np.unique(operands)
            return Part(column, len(edges) + 2, edges), np.r_[np.nan, edges, np.inf]
        for part in hashed.parts:
            if part.column == column and part.test == "equal":
                self.find_codes(column, part.operand)
        return Part(column, len(self.hashes[column]) + 1), np.r_[np.nan, self.hashes[column]]

    def _list_candidates(
        self, hashed: HashedLookup, parts: Sequence[Part], limit: float
    ) -> Integers:
        """Return combinations of codes, one in each column, among which are all that have a key.

        The categories are combined as in the training rows, if those are known. Each is paired with
        every outcome of the tests, since rows that training lacked may have the same key.
        """
        if count_combinations(parts) > MAX_COMBINATIONS:
            raise UnnamedError(_TOO_MANY)
        by_row = [at for at, part in enumerate(parts) if HashedPart(part.column) in hashed.parts]
        by_row = by_row if self.rows and len(by_row) > 1 else []
        seen = self._list_seen([parts[at] for at in by_row]) if by_row else np.empty((0, 1), int)
        others = [at for at in range(len(parts)) if at not in by_row]
        shape = [seen.shape[1], *(parts[at].n_codes for at in others)]
        if math.prod(shape) > limit:
            raise UnnamedError(_TOO_MANY)
        grid = np.indices(shape).reshape(len(shape), -1)
        codes = np.empty((len(parts), grid.shape[1]), np.int64)
        codes[by_row], codes[others] = seen[:, grid[0]], grid[1:]
        return codes

    def _list_seen(self, parts: Sequence[Part]) -> Integers:
        """Return the distinct combinations in the training rows, and all with the same hashes."""
        shape = [part.n_codes for part in parts]
        codes = np.array([self.rows[part.column] + 1 for part in parts])
        for at, part in enumerate(parts):
            hashes = np.r_[np.nan, self.hashes[part.column]]
            ordered = np.sort(hashes)
            for shared in np.unique(ordered[1:][ordered[1:] == ordered[:-1]]):
                twins = np.flatnonzero(hashes == shared)
                copies = codes[:, np.isin(codes[at], twins)].repeat(len(twins), axis=1)
                copies[at] = np.resize(twins, copies.shape[1])
                codes = np.hstack([codes, copies])
        distinct = np.unique(np.ravel_multi_index(tuple(codes), shape))
        return np.array(np.unravel_index(distinct, shape))


def _list_hashed(schema: Schema) -> list[int]:
    return [column for column, encoding in schema.encodings.items() if encoding.kind == "hash"]
