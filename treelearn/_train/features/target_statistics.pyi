import numpy as np
from numpy.typing import NDArray

def draw_order(n_rows: int, seed: int) -> NDArray[np.intp]: ...
def add_running_means(
    codes: NDArray[np.int32],
    targets: NDArray[np.float64],
    weights: NDArray[np.float64],
    prior: NDArray[np.float64],
    smoothing: float,
    n_codes: int,
    order: NDArray[np.intp],
    means: NDArray[np.float64],
) -> None: ...
