from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def hash_texts(texts: Sequence[str]) -> NDArray[np.int32]: ...
def hash_integers(integers: NDArray[np.int64]) -> NDArray[np.int32]: ...
