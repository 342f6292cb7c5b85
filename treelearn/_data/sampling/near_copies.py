"""Group the near-copies in a table, such as the repeated measurements of a subject.

Near-copies are far closer to each other than to any other row, in all but a few columns. Those few
may hold a row number or a time. `near_copy_screening` decides from a few rows if a table has
near-copies, and only then are all its rows compared.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from treelearn._data.sampling.near_copy_screening import Screening, limit_group_sizes, screen
from treelearn._data.sampling.neighbours import Neighbours, Rows, SortedRows
from treelearn._data.sampling.sketches import Sketch, sketch_rows
from treelearn._data.training import TrainingData

_MIN_ROWS = 100
# A large table is first screened on a sample of this many rows times the root of its number of
# rows. Such a sample holds the same number of pairs of near-copies, however large the table is.
_SAMPLE_FACTOR = 40
# Linking stops after this many orders, or when an order adds less than this fraction of the links.
_MAX_ORDERS, _MIN_NEW_FRACTION = 8, 0.02
_BATCH_ROWS = 1024


def group_near_copies(data: TrainingData) -> Rows | None:
    """Return a group number for each row, or None if the table shows no near-copies."""
    n_rows, rng = data.table.n_rows, np.random.default_rng(0)
    if n_rows < _MIN_ROWS:
        return None
    if 2 * (n_sampled := _SAMPLE_FACTOR * math.isqrt(n_rows)) < n_rows:
        sample = data.take(np.sort(rng.choice(n_rows, n_sampled, replace=False)))
        if not screen(sample, sketch_rows(sample), rng, n_sampled / n_rows):
            return None
    sketch = sketch_rows(data)
    screening = screen(data, sketch, rng)
    if screening and (is_free := _find_free_columns(sketch, screening.hits)).any():
        # The other columns must show the near-copies on their own, and they do so more sharply.
        sketch = sketch[~is_free]
        screening = screen(data, sketch, rng)
    if not screening:
        return None
    return _link(data, sketch, screening, rng)


def _find_free_columns(sketch: Sketch, hits: Neighbours) -> NDArray[np.bool_]:
    """Return a mask of the columns in which close rows differ half as much as unrelated rows."""
    own, partners = sketch[:, hits.rows], sketch[:, hits.partners]
    unrelated = np.roll(partners, len(hits) // 2, axis=1)
    close, far = np.quantile(np.abs([own - partners, own - unrelated]), 0.75, axis=2)
    return close > far / 2


def _link(data: TrainingData, sketch: Sketch, screening: Screening, rng: Generator) -> Rows:
    """Link pairs of rows of which each is close to the other, and return the connected groups.

    One order separates some near-copies, so the search is repeated in others.
    """
    n_rows = n_groups = sketch.shape[1]
    groups = np.arange(n_rows)
    batches = np.split(np.arange(n_rows), range(_BATCH_ROWS, n_rows, _BATCH_ROWS))
    max_distance = np.median(screening.neighbours.outsider_distances)
    for _ in range(_MAX_ORDERS):
        order = SortedRows.draw(sketch, rng)
        found = Neighbours.concatenate(
            [order.find_neighbours(batch, screening.n_ignored) for batch in batches]
        )
        radii = np.empty(n_rows, np.float32)
        radii[found.rows] = found.radii.clip(max=max_distance)
        is_mutual = found.partner_distances <= np.minimum(radii[found.rows], radii[found.partners])
        ends = groups[found.rows[is_mutual]], groups[found.partners[is_mutual]]
        links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(n_groups, n_groups))
        merged = connected_components(links, directed=False)[1][groups]
        # Where the new links would make a group too large, the earlier groups stay as they are.
        merged = np.where(_find_large_groups(data, merged)[merged], n_groups + groups, merged)
        distinct, groups = np.unique(merged, return_inverse=True)
        n_before, n_groups = n_groups, len(distinct)
        if n_before - n_groups <= _MIN_NEW_FRACTION * min(n_groups, n_rows - n_groups):
            break
    return groups


def _find_large_groups(data: TrainingData, groups: Rows) -> NDArray[np.bool_]:
    """Return a mask of the groups that hold too much of the table, or too much of one class."""
    limits = limit_group_sizes(data)
    classes = data.targets[:, 0].astype(np.intp) if data.labels else 0
    _, part_of, sizes = np.unique(
        classes * len(groups) + groups, return_inverse=True, return_counts=True
    )
    return (np.bincount(groups) > limits.max()) | (np.bincount(groups, sizes[part_of] > limits) > 0)
