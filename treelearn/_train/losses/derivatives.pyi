from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._runtime.thread_pool import ThreadPool

class Kernel(IntEnum):
    SQUARED_ERROR = ...
    ABSOLUTE_ERROR = ...
    QUANTILE = ...
    HUBER = ...
    TWEEDIE = ...
    EXPONENTIAL = ...
    LOGISTIC = ...
    SOFTMAX = ...

def differentiate(
    kernel: Kernel,
    parameter: float,
    scores: NDArray[np.float64],
    targets: NDArray[Any],
    weights: NDArray[np.float64] | None,
    gradient_unit: float,
    gradients: NDArray[np.float32],
    hessians: NDArray[np.float32],
    thread_pool: ThreadPool,
    needs_loss: bool = True,
    error_unit: float = 1,
) -> float: ...
