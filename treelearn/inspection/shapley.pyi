import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._runtime.team import Team

def credit_players(
    forest: Forest,
    table: Table,
    columns: NDArray[np.int32],
    players: NDArray[np.intp],
    n_outputs: int,
    team: Team,
) -> NDArray[np.float64]: ...
