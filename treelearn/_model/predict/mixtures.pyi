from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._runtime.thread_pool import ThreadPool

def accumulate_runs(
    starts: NDArray[np.int64], amounts: NDArray[np.float64]
) -> NDArray[np.float64]: ...
def find_survival_drops(
    starts: NDArray[np.int64], hazards: NDArray[np.float64]
) -> NDArray[np.float64]: ...

class LeafMixtures:
    def __init__(self, leaf_rows: Any) -> None: ...
    def find_quantiles(
        self,
        first_leaf: NDArray[np.integer],
        leaves: NDArray[np.integer],
        fractions: NDArray[np.float64] | None,
        quantiles: NDArray[np.float64],
        thread_pool: ThreadPool,
    ) -> NDArray[np.float64]: ...
    def rank_own_targets(self, first_node: int, stop_node: int) -> NDArray[np.float64]: ...
