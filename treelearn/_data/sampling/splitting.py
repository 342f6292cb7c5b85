"""Set some training rows aside."""

import numpy as np

from treelearn._data.ranks.ranks import starts_of
from treelearn._data.training import TrainingData


def hold_out(data: TrainingData, share: float, seed: int) -> tuple[TrainingData, TrainingData]:
    """Split at random. Every class gives its share, and keeps at least one row for training."""
    n_rows = data.table.n_rows
    strata = np.zeros(n_rows, np.int32) if data.labels is None else data.targets[:, 0]
    order = np.random.RandomState(seed).permutation(n_rows)
    order = order[np.argsort(strata[order], kind="stable")]
    counts = np.bincount(strata)
    # Rounding the running total gives many small classes their share between them.
    n_held = np.diff(np.ceil(starts_of(counts) * share - 1e-9)).clip(max=counts - 1)
    is_held = np.empty(n_rows, bool)
    is_held[order] = np.arange(n_rows) < (starts_of(counts)[:-1] + n_held).repeat(counts)
    if not is_held.any():
        raise ValueError(
            f"There are too few rows (n_samples={n_rows}) to set validation_fraction={share} "
            "aside. Give X_val and y_val, or set early_stopping=False."
        )
    return data.take(np.flatnonzero(~is_held)), data.take(np.flatnonzero(is_held))
