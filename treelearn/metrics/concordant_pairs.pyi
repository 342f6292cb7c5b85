import numpy as np
from numpy.typing import NDArray

def weigh_pairs(
    events: NDArray[np.uint8],
    times: NDArray[np.float64],
    weights: NDArray[np.float64],
    first_tied: NDArray[np.intp],
    ranks: NDArray[np.intp],
    first_higher: NDArray[np.intp],
) -> tuple[float, float]: ...
