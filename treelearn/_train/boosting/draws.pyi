import numpy as np
from numpy.typing import NDArray

from treelearn._runtime.thread_pool import ThreadPool

def draw_by_gradient(
    gradients: NDArray[np.float32],
    hessians: NDArray[np.float32],
    steps: NDArray[np.float32],
    weights: NDArray[np.float64] | None,
    factor: float,
    limits: tuple[float, float],
    seed: int,
    thread_pool: ThreadPool,
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]: ...
def draw_uniformly(
    n_rows: int, fraction: float, seed: int, thread_pool: ThreadPool
) -> NDArray[np.uint8]: ...
