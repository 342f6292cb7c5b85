from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from treelearn._train.optimal.features import Entries

class DataView:
    n_rows: int
    n_entries: int
    @staticmethod
    def of_features(
        weights: NDArray[np.int64],
        labels: NDArray[np.int32],
        n_classes: int,
        features: Sequence[Entries],
    ) -> DataView: ...
    def take(self, mask: NDArray[np.bool_]) -> DataView: ...
