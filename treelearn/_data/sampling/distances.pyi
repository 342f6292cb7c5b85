import numpy as np
from numpy.typing import NDArray

def measure_distances(
    sketch: NDArray[np.float32],
    rows: NDArray[np.intp],
    starts: NDArray[np.intp],
    width: int,
    n_ignored: int,
) -> NDArray[np.float32]: ...
