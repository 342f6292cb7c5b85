import numpy as np
from numpy.typing import NDArray

from treelearn._train.losses.base import ScoredRows
from treelearn._train.rgf.grower import GreedySettings

def correct_leaves(
    leaf_of: NDArray[np.unsignedinteger],
    leaves: NDArray[np.intp],
    values: NDArray[np.float64],
    matrix: NDArray[np.float64],
    rows: ScoredRows,
    settings: GreedySettings,
) -> None: ...
