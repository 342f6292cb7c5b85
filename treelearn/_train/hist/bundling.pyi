import numpy as np
from numpy.typing import NDArray

from treelearn._train.hist.bundles import Listing

N_OPEN_BUNDLES: int
MAX_CODES: int

def fit_first(
    listing: Listing, n_codes: NDArray[np.int64], columns: NDArray[np.intp], n_rows: int
) -> NDArray[np.intp]: ...
def code_bundle(
    listing: Listing,
    bin_start: NDArray[np.int64],
    common: NDArray[np.int32],
    columns: NDArray[np.intp],
    codes: NDArray[np.uint8],
) -> NDArray[np.uint32]: ...
