"""Bring any scipy sparse input into a validated form, which kernels can index without checks."""

from typing import Any

import numpy as np
import scipy.sparse


def canonical(matrix: Any) -> Any:
    """Return a CSR or CSC array with valid, sorted and distinct indices.

    The result uses the input's memory if it can, but is always a new object: scipy's checks change
    the object they run on, and its cached flags go stale when a caller edits the indices.
    """
    try:
        if matrix.format == "coo":
            entries = (matrix.data, (matrix.row, matrix.col))
            matrix = scipy.sparse.coo_array(entries, shape=matrix.shape).tocsr()
        elif matrix.format == "bsr":
            matrix = _rebuild_and_check(matrix, scipy.sparse.bsr_array).tocsr()
        elif matrix.format != "csc":
            matrix = matrix.tocsr()
        is_csc = matrix.format == "csc"
        matrix = _rebuild_and_check(
            matrix, scipy.sparse.csc_array if is_csc else scipy.sparse.csr_array
        )
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _rebuild_and_check(matrix: Any, container: Any) -> Any:
    """Return a new `container` over the arrays of `matrix`, with every index validated."""
    parts = (matrix.data, matrix.indices, matrix.indptr)
    matrix = container(
        tuple(np.require(part, requirements=["C", "A"]) for part in parts), matrix.shape
    )
    # scipy skips this test when the last pointer is 0.
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise ValueError("indptr must not decrease")
    matrix.check_format(full_check=True)
    return matrix


def with_values(matrix: Any, values: Any) -> Any:
    """Return a CSR or CSC array that has the indices of `matrix` and the given values."""
    if values is matrix.data:
        return matrix
    return type(matrix)((values, matrix.indices, matrix.indptr), shape=matrix.shape)
