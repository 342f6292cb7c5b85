import numpy as np
from numpy.typing import NDArray

def choose_points(
    is_last: NDArray[np.uint8], weights: NDArray[np.float64] | None, n_points: int
) -> tuple[NDArray[np.intp], NDArray[np.float64]]: ...
