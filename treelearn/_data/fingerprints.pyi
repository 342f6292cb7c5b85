import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks import Ranks

def fingerprint_rows(
    ranks: Ranks, columns: NDArray[np.int32], targets: NDArray[np.float64]
) -> NDArray[np.uint64]: ...
