import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._model.lanes import Lanes
from treelearn._runtime.team import Team

class BytewisePredictor:
    columns: NDArray[np.int32]
    def __init__(self, forest: Forest, lanes: Lanes) -> None: ...
    def add_values(self, table: Table, sums: NDArray[np.float64], team: Team) -> None: ...
