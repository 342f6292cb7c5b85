import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.base import ScoredRows

def draw_signs(n_outputs: int, seed: int) -> NDArray[np.float32]: ...
def project(
    values: NDArray[np.float32], factors: NDArray[np.float32], sums: NDArray[np.float32]
) -> None: ...
def fit_vectors(
    tree: Forest,
    leaf_of: NDArray[np.uint32],
    rows: ScoredRows,
    settings: HistSettings,
    thread_pool: ThreadPool,
) -> NDArray[np.float64]: ...
