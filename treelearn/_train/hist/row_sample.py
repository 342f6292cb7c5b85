"""The rows from which one round's trees are grown."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class RowSample:
    """A sample of the training rows. Each array has an element for every row of the table."""

    #: This is 1 for a row that is out of bag, and so takes no part in choosing the splits.
    is_left_out: NDArray[np.uint8]
    #: If the rows were not equally likely to be drawn, these are their probabilities. The search
    #: divides the derivatives by them, which keeps its sums unbiased.
    probabilities: NDArray[np.float32] | None = None
    #: This is 1 for a row that cross-validation holds out. Such a row is always out of bag.
    is_held: NDArray[np.uint8] | None = None
    #: If this is true, the sample only chooses the splits, and the leaves' values come from all the
    #: training rows. That costs little, and removes most of the noise of sampling.
    refits_leaves: bool = False
