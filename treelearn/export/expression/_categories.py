"""List the numbers that match each category, for an engine that can only test for equality."""

import numpy as np

from treelearn._data.encodings import CategoricalEncoding
from treelearn._data.readers.columns import Numbers


def list_number_codes(categories: CategoricalEncoding) -> tuple[dict[float, int], dict[float, int]]:
    """Return two maps to the codes of categories that are numbers or times.

    The first is for a value as it is. The second is for a value after rounding it to float32.
    """
    known = categories.pairs.real
    codes = {value: code for code, value in enumerate(known.tolist())}
    if categories.kind != "number":
        return codes, {}
    with np.errstate(over="ignore"):
        rounded = known.astype(np.float32).astype(np.float64)
    rounded = rounded[rounded != np.floor(rounded)]

    def match(values: np.ndarray) -> dict[float, int]:
        found = categories.encode(Numbers(values))
        is_known = (found >= 0) & (found < len(categories))
        return dict(zip(rounded[is_known].tolist(), found[is_known].tolist(), strict=True))

    # Testing the next double shows whether every value that rounds to this float32 matches.
    return match(rounded) | codes, match(np.nextafter(rounded, np.inf))
