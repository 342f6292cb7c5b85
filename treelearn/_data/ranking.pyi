import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks import Ranks
from treelearn._data.table import Table
from treelearn._runtime.team import Team

def fill_ranks(
    ranks: Ranks,
    table: Table,
    weights: NDArray[np.float64] | None,
    max_bins: int,
    favours_tails: bool,
    team: Team,
) -> None: ...
