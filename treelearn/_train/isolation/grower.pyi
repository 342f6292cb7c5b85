import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._train.isolation.growing import IsolationContext

class IsolationGrower:
    def __init__(self, table: Table, context: IsolationContext) -> None: ...
    def grow(
        self,
        rows: NDArray[np.int64],
        columns: NDArray[np.int32],
        choices: NDArray[np.float64],
        min_rarity: float,
        seed: int,
    ) -> None: ...
    def to_forest(self) -> Forest: ...
