from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks
from treelearn._model.compact_forest import CompactForest
from treelearn._model.forest import Forest
from treelearn._train.cart.settings import CartSettings

def grow_tree(
    ranks: Ranks,
    targets: NDArray[Any],
    weights: NDArray[np.float64] | None,
    sizes: NDArray[np.float64] | None,
    rows: NDArray[np.integer],
    settings: CartSettings,
    seed: int,
    counts: NDArray[np.float64] | None = None,
    n_merged: NDArray[np.int32] | None = None,
) -> Forest: ...
def grow_compact_forest(
    ranks: Ranks,
    targets: NDArray[Any],
    weights: NDArray[np.float64] | None,
    sizes: NDArray[np.float64] | None,
    rows: NDArray[np.integer],
    settings: CartSettings,
    seed: int,
) -> CompactForest: ...
