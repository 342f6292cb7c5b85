import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool

def explain_features(
    forest: Forest,
    table: Table,
    columns: NDArray[np.int32],
    features: NDArray[np.intp],
    n_outputs: int,
    thread_pool: ThreadPool,
    *,
    interactions: bool = False,
    background: NDArray[np.float64] | None = None,
) -> NDArray[np.float64]: ...
