"""The kernel that looks up keys agrees with Python's integers and dicts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treelearn._model.features.key_lookup import look_up
from treelearn._model.features.keys import KeyIndex


def compute_key(parts, row):
    key = 0
    for cells, factor, missing, first, edges in parts:
        if np.isnan(cell := cells[row]):
            key += factor * missing
        else:
            key += factor * (first + int(cell if edges is None else (edges < cell).sum()))
    return key % 2**64


def with_missing(rng, cells):
    return np.where(rng.random(len(cells)) < 0.1, np.nan, cells)


@pytest.mark.parametrize("n_rows", [1, 64, 1101])
@pytest.mark.parametrize(("stored", "written"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
def test_hashed_keys(n_rows, stored, written):
    rng = np.random.default_rng(n_rows)
    factors, hashes = (
        rng.integers(2**64, size=3, dtype="u8").tolist(),
        rng.integers(-(2**31), 2**31, 60),
    )
    numbers = rng.choice([-np.inf, -1, 0, 0.5, 2, np.inf], n_rows)
    parts = [
        (with_missing(rng, rng.choice(hashes, n_rows)), factors[0], 2**32, 0, None),
        (with_missing(rng, numbers), factors[1], 0, 1, np.array([-1, 0.5])),
        (with_missing(rng, numbers), factors[2], 1, 0, np.empty(0)),
    ]
    keys = [compute_key(parts, row) for row in range(n_rows)]
    known = list(dict.fromkeys(keys[1::4]))
    index, table = KeyIndex(len(known)), rng.normal(size=(2, len(known) + 1)).astype(stored)
    index.add(np.array(known, np.uint64).view(np.int64))
    look_up(parts, index, table, columns := np.empty((2, n_rows), written))
    entries = [known.index(key) if key in known else -1 for key in keys]
    assert_array_equal(columns, table[:, entries])


def test_a_key_without_an_index_is_a_position():
    cells, table = np.array([2, np.nan, 0, 7]), np.array([[10.0, 11, 12, 13, 99]])
    look_up([(cells, 1, 0, 1, None)], None, table, columns := np.empty((1, 4)))
    assert columns.tolist() == [[13, 10, 11, 99]]
