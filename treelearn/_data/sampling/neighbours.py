"""Find each row's *close rows*: those that are far nearer to it than all the others.

Rows are sorted so that similar ones come together, and each is compared only with a window of rows
around it, as in the sorted neighbourhood method (Hernandez and Stolfo, 1995). Its close rows are
those before a *gap*: a jump in its sorted distances that is unlikely to be chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from treelearn._data.sampling.distances import measure_distances
from treelearn._data.sampling.sketches import Sketch

Rows = NDArray[np.intp]
#: All distances are squared.
Distances = NDArray[np.float32]

_WINDOW_ROWS, _MAX_CLOSE_ROWS = 256, 80
_KEY_BITS = 32
# A gap is at least this surprising, and the distance grows by at least this factor across it.
_MIN_SURPRISE, _MIN_GAP_RATIO = 2.5, 1.35
# Among discrete rows, a change of one value is no gap. It alters two columns if it is one-hot.
_MIN_DIFFERENT_COLUMNS = 3


@dataclass(frozen=True, slots=True)
class Neighbours:
    """The neighbours of some rows. Every array has an entry for each of `rows`."""

    rows: Rows
    #: This is the negative logarithm of the chance of the row's gap, or 0 if it has none.
    surprises: NDArray[np.float64]
    n_close: Rows
    #: This is the distance of the farthest close row, or -1 if there is none.
    radii: Distances
    #: This is the first close row in the sorted order, so most rows of a group name the same one.
    partners: Rows
    partner_distances: Distances
    #: This is the nearest row that is not close.
    outsiders: Rows
    outsider_distances: Distances

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = (field.name for field in fields(cls))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


@dataclass(frozen=True, slots=True)
class SortedRows:
    """A sketch whose rows are sorted so that similar ones come together."""

    sketch: Sketch
    #: This is the row of the table at each position.
    order: Rows

    @classmethod
    def draw(cls, sketch: Sketch, rng: Generator) -> Self:
        """Sort the rows by the results of a series of random threshold tests."""
        n_columns, n_rows = sketch.shape
        keys = np.zeros(n_rows, np.uint32)
        tested = np.resize(rng.permutation(n_columns), _KEY_BITS)
        for column, row in zip(tested, rng.integers(0, n_rows, _KEY_BITS), strict=True):
            keys <<= 1
            keys |= sketch[column] > sketch[column, row]
        order = np.argsort(keys, kind="stable")
        return cls(sketch.take(order, axis=1), order)

    def find_neighbours(self, positions: Rows, n_ignored: int) -> Neighbours:
        """Return the neighbours of the rows at some positions.

        A distance ignores the `n_ignored` columns in which its two rows differ most.
        """
        n_columns, n_rows = self.sketch.shape
        width, each = min(_WINDOW_ROWS, n_rows), np.arange(len(positions))
        starts = (positions - width // 2).clip(0, n_rows - width)
        distances = measure_distances(self.sketch, positions, starts, width, n_ignored)
        distances[each, positions - starts] = np.inf
        ascending = np.sort(distances)
        n_close, surprises = _choose_gaps(ascending)
        outsiders = starts + (distances == ascending[each, n_close, None]).argmax(axis=1)
        n_different = (self.sketch[:, positions] != self.sketch[:, outsiders]).sum(axis=0)
        is_step = n_different < min(n_ignored + _MIN_DIFFERENT_COLUMNS, n_columns)
        n_close[is_step] = surprises[is_step] = 0
        radii = np.where(n_close, ascending[each, n_close - 1], -1)
        partners = (distances <= radii[:, None]).argmax(axis=1)
        return Neighbours(
            rows=self.order[positions],
            surprises=surprises,
            n_close=n_close,
            radii=radii,
            partners=self.order[starts + partners],
            partner_distances=distances[each, partners],
            outsiders=self.order[outsiders],
            outsider_distances=ascending[each, n_close],
        )


def _choose_gaps(ascending: Distances) -> tuple[Rows, NDArray[np.float64]]:
    """Return how many of each row's sorted distances lie before its widest gap, and the surprise.

    Suppose that the number of rows within a distance grows as some power of it, the dimension. The
    distance then grows by a factor f after the k-th row with the chance ``f ** (-k * dimension)``.
    The dimension is estimated from the rows beyond the gap.
    """
    n_outer = ascending.shape[1] * 3 // 4
    n_inner = min(_MAX_CLOSE_ROWS, n_outer // 2)
    rows, last = np.nonzero(ascending[:, 1 : n_inner + 1] > _MIN_GAP_RATIO * ascending[:, :n_inner])
    # Equal rows count as one step apart, which is the least distance that a sketch can show.
    before, after, outer = (
        np.log(ascending[rows, at].clip(min=1), dtype=np.float64)
        for at in (last, last + 1, n_outer)
    )
    dimensions = np.log(n_outer / (last + 2)) / (outer - after).clip(min=0.01)
    surprises = (last + 1) * dimensions * (after - before)
    gaps = np.flatnonzero(surprises >= _MIN_SURPRISE)
    gaps = gaps[np.argsort((before - after)[gaps], kind="stable")]
    found, widest = np.unique(rows[gaps], return_index=True)
    n_close, chosen_surprises = np.zeros(len(ascending), np.intp), np.zeros(len(ascending))
    n_close[found], chosen_surprises[found] = last[gaps[widest]] + 1, surprises[gaps[widest]]
    return n_close, chosen_surprises
