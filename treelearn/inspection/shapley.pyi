import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool

def credit_players(
    forest: Forest,
    table: Table,
    columns: NDArray[np.int32],
    players: NDArray[np.intp],
    n_outputs: int,
    thread_pool: ThreadPool,
) -> NDArray[np.float64]: ...
