import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks
from treelearn._data.table import Table
from treelearn._runtime.thread_pool import ThreadPool

def fill_ranks(
    ranks: Ranks,
    table: Table,
    weights: NDArray[np.float64] | None,
    max_bins: int,
    refines_tails: bool,
    thread_pool: ThreadPool,
) -> None: ...
