"""Pair the partitions of X, y, the weights and the groups by position, and read one of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from narwhals.dependencies import get_pandas

from treelearn._data.errors import InputError
from treelearn._data.labels import Labels
from treelearn._data.ranks.ranks import starts_of
from treelearn._data.readers.containers import as_array, as_frame, is_library_vector
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable
from treelearn._data.targets import check_y_given, open_vectors, read_finite_numbers
from treelearn._data.training import TrainingData, read_training_data
from treelearn._data.weights import Weights, divide_weights, read_sample_weights
from treelearn.dask._groups import read_group_keys
from treelearn.dask._order import (
    check_index,
    check_index_hashes,
    check_shuffles,
    hash_index,
    have_common_source,
    is_lazy_frame,
)

#: A partition holds X, y, the sample weights and the groups of the same rows. Each is a delayed
#: value, except that None, or one number for the weights, is repeated in every partition.
Partition = tuple[Any, Any, Any, Any]
#: This takes delayed values, and returns their results.
Compute = Callable[[list[Delayed]], Sequence[Any]]


def pair_partitions(
    X: Any, y: Any, sample_weight: Any, groups: Any, compute: Compute
) -> list[Partition]:
    """Divide y, the sample weights and the groups into the same partitions as X.

    Two data frames with equally many partitions are assumed to be divided alike, which saves a pass
    to count their rows.
    """
    check_y_given(y)
    tables, lengths = list_partitions(X, "X")
    paired = [tables]
    for name, other in (("y", y), ("sample_weight", sample_weight), ("groups", groups)):
        if other is None or np.isscalar(other):
            paired.append([other] * len(tables))
            continue
        pieces, own_lengths = list_partitions(other, name)
        if is_lazy_frame(X) and hasattr(other, "iloc") and not is_lazy_frame(other):
            hashes = compute(list(map(dask.delayed(hash_index), tables)))
            check_index_hashes(hashes, other, name)
            lengths = [int(each[0]) for each in hashes]
        check_shuffles(X, other, name)
        are_frames = is_lazy_frame(X) and is_lazy_frame(other)
        if needs_repartition := len(pieces) != len(tables) or not are_frames:
            lengths = lengths or _compute_lengths(tables, compute)
            own_lengths = own_lengths or _compute_lengths(pieces, compute)
            pieces = _repartition(pieces, own_lengths, lengths, name)
        if are_frames and (needs_repartition or not have_common_source(X, other)):
            pairs = zip(tables, pieces, strict=True)
            pieces = [dask.delayed(check_index)(*pair, name, needs_repartition) for pair in pairs]
        paired.append(pieces)
    return list(zip(*paired, strict=True))


def list_partitions(data: Any, name: str) -> tuple[list[Any], list[int] | None]:
    """Return the partitions of one argument of fit, and their lengths if those are known."""
    if isinstance(data, dask.array.Array):
        if data.ndim not in (1, 2):
            raise ValueError(f"{name} must have one or two dimensions, but has {data.ndim}.")
        data = data.rechunk({1: -1}) if data.ndim == 2 else data
        pieces = data.to_delayed(optimize_graph=False).ravel().tolist()
        return pieces, None if np.isnan(data.shape[0]) else list(data.chunks[0])
    if not dask.is_dask_collection(data):
        if not is_library_vector(data) and as_frame(data) is None:
            data = as_array(data, name)
        return [data], [len(data)]
    if not hasattr(data, "map_partitions") or not hasattr(data, "index"):
        raise InputError(f"{name} must be a Dask array or data frame, not {type(data).__name__}.")
    # Optimising would merge the partitions of X and of y differently, and read each file twice.
    return data.to_delayed(optimize_graph=False), None


def _compute_lengths(pieces: list[Delayed], compute: Compute) -> list[int]:
    return list(compute(list(map(dask.delayed(_count_rows), pieces))))


def _count_rows(piece: Any) -> int:
    return piece.shape[0]


def _repartition(pieces: list[Any], lengths: list[int], wanted: list[int], name: str) -> list[Any]:
    """Turn pieces that have the given lengths into delayed pieces of the wanted lengths."""
    if sum(lengths) != sum(wanted):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {sum(wanted)} "
            f"rows, but {name} has {sum(lengths)}."
        )
    starts, result = starts_of(np.array(lengths)), []
    cut = dask.delayed(_slice_rows) if isinstance(pieces[0], Delayed) else _slice_rows
    for start, stop in pairwise(starts_of(np.array(wanted)).tolist()):
        first = min(int(starts.searchsorted(start, "right")) - 1, len(pieces) - 1)
        last = max(int(starts.searchsorted(stop)), first + 1)
        slices = [
            cut(pieces[at], max(start - int(starts[at]), 0), stop - int(starts[at]))
            for at in range(first, last)
        ]
        result.append(dask.delayed(_concatenate)(*slices))
    return result


def _slice_rows(piece: Any, start: int, stop: int) -> Any:
    return getattr(piece, "iloc", piece)[start:stop]


def _concatenate(*slices: Any) -> Any:
    if len(slices) == 1:
        return slices[0]
    return get_pandas().concat(slices) if hasattr(slices[0], "iloc") else np.concatenate(slices)


@dataclass(frozen=True)
class PartitionReader:
    """The settings with which every worker reads its partitions."""

    categorical_features: Any
    is_classifier: bool
    #: These are None until they have been learned from the whole table.
    schema: Schema | None = None
    labels: Labels | None = None
    #: If the sample weights have been found to be relative, this one has a size of 1.
    unit: float | None = None
    #: Heavier sample weights are lowered to this.
    max_weight: float = np.inf

    def as_sizes(self, weights: Weights) -> Weights:
        """Return the sizes that sample weights, or sums of them, stand for."""
        return weights if self.unit is None else divide_weights(weights, self.unit)

    def read(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData | None:
        """Read one partition, or return None if it has no rows of positive weight."""
        n_rows, weights = X.shape[0], None
        for name, other in (("y", y), ("sample_weight", sample_weight), ("groups", groups)):
            if other is not None and not np.isscalar(other) and len(other) != n_rows:
                raise ValueError(
                    f"A partition of X has {n_rows:,} rows, but that of {name} has "
                    f"{len(other):,}. Select both from one data frame."
                )
        if not n_rows or _is_all_zero(sample_weight):
            return None
        if sample_weight is not None:
            weights = read_sample_weights(sample_weight, n_rows)
        data = read_training_data(
            X,
            y,
            None if weights is None else np.sign(weights),
            categorical_features=self.categorical_features,
            is_classifier=self.is_classifier,
            multi_output=True,
            schema=self.schema,
            labels=self.labels,
        )
        if self.is_classifier and data.targets.shape[1] > 1:
            raise InputError(
                "A multi-label y cannot be distributed. Fit a classifier to each of its columns."
            )
        if not isinstance(data.table, DenseTable):
            raise InputError("Sparse partitions cannot be distributed. Make them dense.")
        if weights is not None:
            weights = self.as_sizes(np.minimum(weights[weights > 0], self.max_weight))
        keys = None if groups is None else read_group_keys(groups, data)
        return replace(data, sizes=weights, weights=weights, groups=keys)


def _is_all_zero(sample_weight: Any) -> bool:
    if sample_weight is None or np.isscalar(sample_weight):
        return False
    vectors, _ = open_vectors(sample_weight, "sample_weight")
    return not read_finite_numbers(vectors[0], "sample_weight").any()
