"""Pair the partitions of X, y and the weights by position, and read one of them."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from narwhals.dependencies import get_pandas

from treelearn._data.errors import InputError
from treelearn._data.ranks.ranks import starts_of
from treelearn._data.readers.containers import as_array, as_frame, is_library_vector
from treelearn._data.table import DenseTable
from treelearn._data.targets import open_vectors, read_finite_numbers
from treelearn._data.training import TrainingData, read_training_data
from treelearn._data.weights import read_sample_weights
from treelearn.dask._order import check_index, check_shuffles, have_one_source, is_lazy_frame

#: X, y and the weights of the same rows. Each is delayed, or else the same for all partitions.
Partition = tuple[Any, Any, Any]


def pair_partitions(X: Any, y: Any, sample_weight: Any) -> list[Partition]:
    """Cut the others as X is. Data frames of equally many partitions are taken to be alike."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    tables, lengths = list_pieces(X, "X")
    paired = [tables]
    for name, other in (("y", y), ("sample_weight", sample_weight)):
        if other is None or np.isscalar(other):
            paired.append([other] * len(tables))
            continue
        pieces, own = list_pieces(other, name)
        check_shuffles(X, other, name)
        are_frames = is_lazy_frame(X) and is_lazy_frame(other)
        if needs_recut := len(pieces) != len(tables) or not are_frames:
            lengths = lengths or _measure(tables)
            pieces = _recut(pieces, own or _measure(pieces), lengths, name)
        if are_frames and (needs_recut or not have_one_source(X, other)):
            pairs = zip(tables, pieces, strict=True)
            pieces = [dask.delayed(check_index)(*pair, name, needs_recut) for pair in pairs]
        paired.append(pieces)
    return list(zip(*paired, strict=True))


def list_pieces(data: Any, name: str) -> tuple[list[Any], list[int] | None]:
    """The pieces, and their lengths if those are known."""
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


def _measure(pieces: list[Delayed]) -> list[int]:
    return list(dask.compute(*map(dask.delayed(_count_rows), pieces)))


def _count_rows(piece: Any) -> int:
    return piece.shape[0]


def _recut(pieces: list[Any], own: list[int], wanted: list[int], name: str) -> list[Any]:
    if sum(own) != sum(wanted):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {sum(wanted)} "
            f"rows, but {name} has {sum(own)}."
        )
    starts, recut = starts_of(np.array(own)), []
    cut = dask.delayed(_cut) if isinstance(pieces[0], Delayed) else _cut
    for start, stop in pairwise(starts_of(np.array(wanted)).tolist()):
        first = min(int(starts.searchsorted(start, "right")) - 1, len(pieces) - 1)
        last = max(int(starts.searchsorted(stop)), first + 1)
        slices = [
            cut(pieces[at], max(start - int(starts[at]), 0), stop - int(starts[at]))
            for at in range(first, last)
        ]
        recut.append(dask.delayed(_join)(*slices))
    return recut


def _cut(piece: Any, start: int, stop: int) -> Any:
    return getattr(piece, "iloc", piece)[start:stop]


def _join(*slices: Any) -> Any:
    if len(slices) == 1:
        return slices[0]
    return get_pandas().concat(slices) if hasattr(slices[0], "iloc") else np.concatenate(slices)


@dataclass(frozen=True)
class Reader:
    categorical_features: Any
    is_classifier: bool

    def read(self, X: Any, y: Any, sample_weight: Any, **known: Any) -> TrainingData | None:
        """Weights stay as they are given, since only the whole table can scale them."""
        n_rows, weights = X.shape[0], None
        for name, other in (("y", y), ("sample_weight", sample_weight)):
            if other is not None and not np.isscalar(other) and len(other) != n_rows:
                raise ValueError(
                    f"A partition of X has {n_rows:,} rows, but that of {name} has "
                    f"{len(other):,}. Select both from one data frame."
                )
        if not n_rows or _is_weightless(sample_weight):
            return None
        if sample_weight is not None:
            weights = read_sample_weights(sample_weight, n_rows)
        data = read_training_data(
            X,
            y,
            None if weights is None else np.sign(weights),
            categorical_features=self.categorical_features,
            is_classifier=self.is_classifier,
            multi_output=not self.is_classifier,
            **known,
        )
        if not isinstance(data.table, DenseTable):
            raise InputError("Sparse partitions cannot be distributed. Make them dense.")
        weights = None if weights is None else weights[weights > 0]
        return replace(data, sizes=weights, weights=weights)


def _is_weightless(sample_weight: Any) -> bool:
    if sample_weight is None or np.isscalar(sample_weight):
        return False
    vectors, _ = open_vectors(sample_weight, "sample_weight")
    return not read_finite_numbers(vectors[0], "sample_weight").any()
