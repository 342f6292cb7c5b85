"""Reduce a table to a few standardized columns, in which similar rows lie close together.

The result is a count sketch (Charikar et al., 2002): each column of the table is added, with a
random sign, to one column of the sketch. Distances stay about the same, and a column in which two
rows differ affects only one column of the sketch.
"""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.column_blocks import ColumnBlock, read_column_blocks
from treelearn._data.training import TrainingData

#: The shape is (n_columns, n_rows).
Sketch = NDArray[np.float32]

_MAX_COLUMNS = 16
# Values are rounded to whole steps. Their sums are then exact, and the same for a sparse table.
_STEPS_PER_DEVIATION = 2**16
# The multiples of this number, less their whole parts, spread evenly from 0 to 1.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def sketch_rows(data: TrainingData) -> Sketch:
    """Return the sketch of a table. Constant columns are left out."""
    n_rows, n_varying = data.table.n_rows, 0
    signs = np.random.default_rng(0).choice([-1, 1], data.table.n_columns)
    sums = np.zeros((_MAX_COLUMNS, n_rows + 1))
    for block in read_column_blocks(data.table):
        lengths = block.lengths
        steps = _standardize(block, data.schema.n_categories[block.columns] >= 0)
        is_varying = np.logical_or.reduceat(steps, block.starts)
        # The last place of each sum takes what all the rows have in common.
        common = steps[block.starts]
        steps -= common.repeat(lengths)
        steps[block.starts] = common
        places = (n_varying + is_varying.cumsum() - 1) % _MAX_COLUMNS * (n_rows + 1)
        steps *= signs[block.columns].repeat(lengths)
        np.add.at(sums.ravel(), places.repeat(lengths) + block.rows, steps)
        n_varying += int(is_varying.sum())
    return (sums[:n_varying, :-1] + sums[:n_varying, -1:]).astype(np.float32)


def _standardize(block: ColumnBlock, is_categorical: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return each entry's steps from its column's mean. A missing or infinite one has none."""
    starts, lengths, values = block.starts, block.lengths, block.values
    counts = block.count_cells() * np.isfinite(values)
    values = np.where(counts, values, 0)
    if is_categorical.any():
        is_code = is_categorical.repeat(lengths)
        values[is_code] = np.modf(values[is_code] * _GOLDEN_RATIO)[0]
    n_known = np.add.reduceat(counts, starts).clip(min=1)

    def average(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.add.reduceat(amounts * counts, starts) / n_known

    # This keeps the squares from overflowing, and makes the mean of a constant column exact.
    largest = np.maximum.reduceat(np.abs(values), starts)
    values /= np.where(largest, largest, 1).repeat(lengths)
    offsets = np.where(counts, values - average(values).repeat(lengths), 0)
    deviations = np.sqrt(average(np.square(offsets)))
    scales = _STEPS_PER_DEVIATION / np.where(deviations, deviations, 1)
    return np.rint(offsets * scales.repeat(lengths))
