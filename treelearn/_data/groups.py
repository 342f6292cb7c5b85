"""Read the ``groups`` argument of ``fit``, which names the group of each row."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import CategoricalEncoding
from treelearn._data.errors import InputError
from treelearn._data.order_usefulness import TargetMoments
from treelearn._data.readers.containers import read_vector, take_rows
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.targets import check_none_missing, open_vectors


def read_groups(
    groups: Any, n_rows: int, kept_rows: NDArray[Any] | None = None
) -> NDArray[np.intp]:
    """Return a code from 0 for the group of each kept row. The ids may have any type."""
    if _holds_tuples(groups):
        parts = open_vectors(list(groups), "groups", n_rows)[0]
        codes = [read_group_ids(part, n_rows, kept_rows)[1] for part in parts]
        return np.unique(np.transpose(codes), axis=0, return_inverse=True)[1].ravel()
    return read_group_ids(groups, n_rows, kept_rows)[1]


def _holds_tuples(groups: Any) -> bool:
    is_object_vector = str(getattr(groups, "dtype", "")) == "object" and groups.ndim == 1
    is_sequence = is_object_vector or isinstance(groups, list | tuple)
    return is_sequence and len(groups) > 0 and all(isinstance(each, tuple) for each in groups)


def read_group_ids(
    groups: Any, n_rows: int, kept_rows: NDArray[Any] | None
) -> tuple[CategoricalEncoding, NDArray[np.intp]]:
    """Return the distinct ids of the kept rows, and each row's code among them."""
    if isinstance(groups, str):
        raise InputError(
            f"groups must hold an id for each row, as X[{groups!r}] would, not a name."
        )
    vectors, _ = open_vectors(groups, "groups", n_rows)
    if len(vectors) > 1:
        raise InputError(f"groups must be one column of ids, but it has {len(vectors)} columns.")
    vector = vectors[0] if kept_rows is None else take_rows(vectors[0], kept_rows)
    try:
        cells = infer_cell_types(read_vector(vector))
        ids = CategoricalEncoding.learn(cells)
        codes = ids.encode(cells)
    except InputError as error:
        raise InputError(f"Cannot read groups. {error}") from None
    check_none_missing(codes < 0, "groups")
    return ids, codes.astype(np.intp)


def check_several_groups(groups: NDArray[np.intp] | None) -> None:
    """Refuse to split rows that are all in one group."""
    if groups is not None and (groups == groups[0]).all():
        raise InputError(
            "This fit holds out whole groups to validate itself, so it needs at least 2 groups, "
            "but groups has only 1."
        )


def summarise_by_group(
    groups: NDArray[np.intp] | None,
    codes: NDArray[np.integer],
    n_values: int,
    targets: NDArray[Any],
    n_classes: tuple[int, ...],
    counts: NDArray[np.float64] | None,
) -> TargetMoments:
    """Return `TargetMoments.of` the rows, but count those of one group and value as one.

    A group's rows repeat its own effect on the target, and so are not independent evidence.
    """
    if groups is None:
        return TargetMoments.of(codes, n_values, targets, n_classes, counts)
    keys, key_of = np.unique(groups * (n_values + 1) + codes + 1, return_inverse=True)
    moments = TargetMoments.of(key_of, len(keys), targets, n_classes, counts)
    moments = replace(moments, counts=np.ones(len(keys)), squares=0 * moments.squares)
    return moments.pool(keys % (n_values + 1) - 1, n_values)
