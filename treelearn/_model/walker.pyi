import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._runtime.team import Team

class Walker:
    def __init__(
        self, forest: Forest, n_columns: int, shares: NDArray[np.float64] | None = None
    ) -> None: ...
    def add_values(
        self,
        table: Table,
        sums: NDArray[np.float64],
        team: Team,
        asks: NDArray[np.bool_] | None = None,
    ) -> None: ...
    def sum_row(self, row: NDArray[np.float64], base: NDArray[np.float64]) -> list[float]: ...
    def find_leaves(self, table: Table, team: Team) -> NDArray[np.int64]: ...
