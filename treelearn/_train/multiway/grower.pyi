import numpy as np
from numpy.typing import NDArray

from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.row_cursor import RowCursor
from treelearn._train.multiway.settings import MultiwaySettings

class Grower:
    def __init__(
        self, cursor: RowCursor, columns: Columns, settings: MultiwaySettings, dispersion: float
    ) -> None: ...
    def grow(self, rows: NDArray[np.bool_], weights: NDArray[np.float64]) -> None: ...
