import numpy as np
from numpy.typing import NDArray

from treelearn._grow.multiway.columns import Columns
from treelearn._grow.multiway.descent import Descent
from treelearn._grow.multiway.settings import MultiwaySettings

class Grower:
    def __init__(self, descent: Descent, columns: Columns, settings: MultiwaySettings) -> None: ...
    def grow(self, rows: NDArray[np.bool_], weights: NDArray[np.float64]) -> None: ...
