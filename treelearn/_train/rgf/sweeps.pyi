from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from treelearn._train.losses.base import ScoredRows
from treelearn._train.rgf.grower import GreedySettings
from treelearn._train.rgf.trees import GrowingTree

def correct_leaves(
    trees: Sequence[GrowingTree],
    rows: ScoredRows,
    update_gradients: Callable[[], object],
    settings: GreedySettings,
) -> None: ...
def restore_scores(trees: Sequence[GrowingTree], rows: ScoredRows) -> None: ...
def move_rows(
    moved: NDArray[np.uint32],
    child: int,
    step: float,
    leaf_of: NDArray[np.unsignedinteger],
    scores: NDArray[np.float64],
) -> None: ...
