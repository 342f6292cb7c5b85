from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from treelearn._train.optimal.features import Entries
from treelearn._train.optimal.objective import Objective

class DataView:
    n_rows: int
    n_entries: int
    @staticmethod
    def of_features(objective: Objective, features: Sequence[Entries]) -> DataView: ...
    def take(self, mask: NDArray[np.bool_]) -> DataView: ...
