import numpy as np
from numpy.typing import NDArray

from treelearn._train.multiway.grower import Grower
from treelearn._train.multiway.row_cursor import RowCursor
from treelearn._train.multiway.settings import MultiwaySettings

class Pruner:
    def __init__(self, grower: Grower, settings: MultiwaySettings) -> None: ...
    def prune(self, rows: NDArray[np.bool_], weights: NDArray[np.float64]) -> None: ...

def prune_on_holdout(
    cursor: RowCursor, rows: NDArray[np.bool_], weights: NDArray[np.float64]
) -> None: ...
def gather_classes(classes: NDArray[np.int32]) -> NDArray[np.int32]: ...
