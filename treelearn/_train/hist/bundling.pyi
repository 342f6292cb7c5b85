import numpy as np
from numpy.typing import NDArray

from treelearn._train.hist.bundles import SparseBins

N_OPEN_BUNDLES: int
MAX_CODES: int

def first_fit(
    sparse_bins: SparseBins, n_codes: NDArray[np.int64], columns: NDArray[np.intp], n_rows: int
) -> NDArray[np.intp]: ...
def code_bundle(
    sparse_bins: SparseBins,
    bin_start: NDArray[np.int64],
    default_bin: NDArray[np.int32],
    columns: NDArray[np.intp],
    codes: NDArray[np.uint8],
) -> NDArray[np.uint32]: ...
def combine_codes(
    first: NDArray[np.uint8], second: NDArray[np.uint8], n_second: int, max_codes: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]] | None: ...
