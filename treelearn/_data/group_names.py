"""Find the columns that only name the user's groups, and keep a model from learning them.

A model that is fitted with ``groups`` is meant for new groups, whose ids it has never seen. Splits
on an id would only fit the noise of the known ones.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import CategoricalEncoding, NumericEncoding
from treelearn._data.order_usefulness import TargetMoments
from treelearn._data.ordering import are_serial_numbers
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.readers.sources import open_source
from treelearn._data.table import SparseTable
from treelearn._data.training import TrainingData

# Names may coincide, so this fraction of the rows may have one that several groups have.
_MAX_COINCIDING_FRACTION = 0.02
# A trend explains this fraction of the variance of the groups' mean targets, and its slope is this
# many standard errors from 0.
_MIN_TREND_FRACTION, _MIN_TREND_SCORE = 0.5, 4
# A step or a curve shows in the correlation of neighbouring groups' means. That must exceed the
# same fraction, and be this many standard errors above 0.
_MIN_NEIGHBOUR_SCORE = 2.5


def ignore_group_names(
    data: TrainingData, X: Any, constrained: Collection[int], *, as_categories: bool
) -> TrainingData:
    """Return freshly read data in which each column that only names the group is empty.

    With `as_categories`, such a column is categorical instead, even if it holds numbers.
    """
    if not (found := find_group_names(data, constrained)):
        return data
    source, encodings = open_source(X), dict(data.schema.encodings)
    source = source if data.kept_rows is None else source.take(data.kept_rows.astype(np.intp))
    for index in found:
        encodings[index] = NumericEncoding("empty")
        if as_categories:
            encodings[index] = CategoricalEncoding.learn(infer_cell_types(source.column(index)))
    schema = replace(data.schema, encodings=dict(sorted(encodings.items())))
    return replace(data, schema=schema, table=schema.encode(source))


def find_group_names(data: TrainingData, constrained: Collection[int]) -> list[int]:
    """Return the columns that only name the group, apart from those with a monotonic constraint.

    Such a column has categories that no two groups have in common, or it numbers the groups.
    """
    if data.groups is None:
        return []
    _, first_rows, groups = np.unique(data.groups, return_index=True, return_inverse=True)
    if len(first_rows) == 1:
        return []
    data, found = replace(data, groups=groups), []
    for index in _list_candidates(data, np.bincount(groups).max()):
        values = data.table.column(index)
        if data.schema.n_categories[index] >= 0:
            is_name = _are_within_groups(values, groups)
        else:
            ids = values[first_rows]
            is_name = np.array_equal(ids[groups], values) and _number_the_groups(ids, data)
        found += [index] if is_name and index not in constrained else []
    return found


def _list_candidates(data: TrainingData, n_in_largest_group: int) -> Iterable[int]:
    """Return the columns that hold no dates or times, and are not mostly absent entries."""
    table, is_candidate = data.table, np.ones(data.table.n_columns, bool)
    if isinstance(table, SparseTable):
        n_entries = np.diff(table.matrix.tocsc().indptr)
        is_candidate = n_entries >= table.n_rows - n_in_largest_group
    for index, encoding in data.schema.encodings.items():
        if isinstance(encoding, NumericEncoding):
            is_candidate[index] &= encoding.kind == "number"
    return np.flatnonzero(is_candidate).tolist()


def _are_within_groups(values: NDArray[np.float64], groups: NDArray[np.intp]) -> bool:
    """Return whether nearly every row has a category that occurs in its own group alone."""
    codes = np.nan_to_num(values + 1).astype(np.intp)
    some_group = np.zeros(codes.max() + 1, np.intp)
    some_group[codes] = groups
    is_in_several = np.bincount(codes, groups != some_group[codes]) > 0
    return bool(is_in_several[codes].mean() <= _MAX_COINCIDING_FRACTION)


def _number_the_groups(ids: NDArray[np.float64], data: TrainingData) -> bool:
    """Return whether a number for each group is an id, and not an amount such as its size.

    Ids are distinct whole numbers that rise with the sorted group ids, or are nearly consecutive.
    They are kept if the target follows them closely, as it may if the groups are years.
    """
    if not np.isfinite(ids).all() or (ids % 1).any() or len(np.unique(ids)) < len(ids):
        return False
    if not ((np.diff(ids) > 0).all() or are_serial_numbers(ids, np.ones(1))):
        return False
    assert data.groups is not None
    n_classes = data.labels.n_classes if data.labels else ()
    means = TargetMoments.of(data.groups, len(ids), data.targets, n_classes, data.counts).means
    means = means[np.argsort(ids)] - means.mean(axis=0)
    means /= np.abs(means).max() or 1
    total, line = np.square(means).sum(), np.linspace(-1, 1, len(ids))
    correlation = (means[1:] * means[:-1]).sum() / (total or 1)
    if correlation > max(_MIN_TREND_FRACTION, _MIN_NEIGHBOUR_SCORE / np.sqrt(len(ids))):
        return False
    explained = np.square(line @ means).sum() / (line @ line)
    least = max(_MIN_TREND_FRACTION, _MIN_TREND_SCORE**2 / (_MIN_TREND_SCORE**2 + len(ids) - 2))
    return bool(explained <= (least + 1e-9) * total)
