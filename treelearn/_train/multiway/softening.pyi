import numpy as np
from numpy.typing import NDArray

from treelearn._train.multiway.row_cursor import RowCursor

class Softener:
    def __init__(self, cursor: RowCursor) -> None: ...
    def soften(self, rows: NDArray[np.bool_], weights: NDArray[np.float64]) -> None: ...
