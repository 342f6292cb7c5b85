from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.losses.queries import Queries

class QueryKernel(IntEnum):
    NDCG_ONLY = ...
    LAMBDAMART = ...
    SOFTMAX = ...
    SQUARED_ERROR = ...

def list_discounts(n_rows: int) -> NDArray[np.float64]: ...
def evaluate_queries(
    kernel: QueryKernel,
    queries: Queries,
    scores: NDArray[np.float64],
    cutoff: int,
    thread_pool: ThreadPool,
    gradients: NDArray[np.float32] | None = None,
    hessians: NDArray[np.float32] | None = None,
) -> NDArray[np.float64]: ...
