import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool

class TreePredictor:
    def __init__(
        self, forest: Forest, n_columns: int, probabilities: NDArray[np.float64] | None = None
    ) -> None: ...
    def add_values(
        self,
        table: Table,
        sums: NDArray[np.float64],
        thread_pool: ThreadPool,
        tree_mask: NDArray[np.bool_] | None = None,
    ) -> None: ...
    def sum_row(self, row: NDArray[np.float64], base: NDArray[np.float64]) -> list[float]: ...
    def find_leaves(self, table: Table, thread_pool: ThreadPool) -> NDArray[np.int64]: ...
