from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks
from treelearn._data.table import Table

def add_targets(fingerprints: NDArray[np.uint64], targets: NDArray[Any]) -> NDArray[np.uint64]: ...
def fingerprint_ranks(ranks: Ranks, columns: NDArray[np.int32]) -> NDArray[np.uint64]: ...
def fingerprint_cells(table: Table, columns: NDArray[np.int32]) -> NDArray[np.uint64]: ...
