"""Draw the rows that shape a round's trees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._train.losses.losses import ScoredRows

# The threshold only sets how many rows are drawn, so some rows are enough to find it.
_N_PROBES = 8192
# A leaf's step, as a share of a row's own. Anything from 0.1 to 1 measures alike.
_STEP = 0.5
# As a share of the mean chance, so that no row is ever scaled up without limit.
_LEAST_CHANCE = 0.01


@dataclass(frozen=True, slots=True)
class RowSampler:
    share: float
    by_gradient: bool

    def leave_out(self, rows: ScoredRows, seed: int) -> NDArray[np.uint8] | None:
        """Mark the rows that are not drawn. By gradient, the others' derivatives are scaled up."""
        if self.share >= 1:
            return None
        draws = np.random.default_rng(seed).random(rows.scores.shape[1], np.float32)
        if not self.by_gradient:
            return np.greater_equal(draws, self.share).view(np.uint8)
        chances = _find_chances(rows, self.share)
        rows.gradients /= chances
        rows.hessians /= chances
        return (draws >= chances).view(np.uint8)


def _find_chances(rows: ScoredRows, share: float) -> NDArray[np.float32]:
    """Minimal-variance sampling (Ibragimov and Gusev, 2019).

    A row's chance follows sqrt(g**2 + (s h)**2), where s is the size of a typical step, up to 1.
    """
    n_rows, weights = rows.scores.shape[1], rows.data.weights
    probes = np.linspace(0, n_rows - 1, min(n_rows, _N_PROBES)).astype(np.intp)
    needs = np.zeros(n_rows, np.float32)
    for gradients, hessians in zip(rows.gradients, rows.hessians, strict=True):
        slope, curvature = (
            np.abs(each[probes]).mean(dtype=float) + 1e-30 for each in (gradients, hessians)
        )
        needs += np.square(gradients)
        needs += np.square(hessians * np.float32(_STEP * slope / curvature))
    np.sqrt(needs, out=needs)
    if weights is not None:
        needs *= weights / weights.max()
    # With the k neediest rows certain, the others share the draws that are left.
    ordered = np.sort(needs[probes]).astype(float)
    n_left = share * len(ordered) - np.arange(len(ordered))[::-1]
    threshold = (ordered.cumsum()[n_left > 0] / n_left[n_left > 0]).min()
    if not threshold > 1e-30:
        return np.where(needs > 0, np.float32(1), np.float32(share))
    return np.clip(needs / np.float32(threshold), _LEAST_CHANCE * share, 1, out=needs)
