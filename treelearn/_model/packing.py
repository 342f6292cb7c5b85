"""Store an array in few bytes, without loss. A packed array is a dict of smaller ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LOW_HALF = np.uint64(0xFFFFFFFF)
# Whether a table of distinct items would pay is judged from so many of them.
_SAMPLE_SIZE = 20_000


def shorten(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to the 21 bits of precision that the high half of a float64 holds."""
    rounded = ((values.view(np.uint64) + np.uint64(1 << 31)) & ~_LOW_HALF).view(np.float64)
    return np.where(np.isfinite(values), rounded, values)


def pack(array: NDArray[Any]) -> Any:
    """Items are the array's elements, or its rows if it has two dimensions."""
    if len(array) < 2:
        return array
    bits = array.view(f"u{array.itemsize}")
    if (bits == bits[0]).all():
        return {"form": "repeated", "item": array[:1].copy(), "count": len(array)}
    with np.errstate(invalid="ignore"):
        if array.min() >= -(2**31) and array.max() < 2**31:
            ends = int(array.min()), int(array.max())
            narrow = array.astype(np.result_type(*map(np.min_scalar_type, ends)))
            if (
                np.array_equal(narrow.astype(array.dtype).view(bits.dtype), bits)
                and array.ndim == 1
            ):
                return {"form": "narrow", "items": narrow, "dtype": array.dtype.name}
    if array.dtype != np.float64:
        return array
    if array.ndim == 1 and not (bits & _LOW_HALF).any():
        return {"form": "halves", "items": (bits >> np.uint64(32)).astype(np.uint32)}
    return _tabulate(array, bits.reshape(len(array), -1))


def _tabulate(array: NDArray[np.float64], bits: NDArray[Any]) -> Any:
    salts = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) * 2 + 1
    keys = (bits ^ (bits >> np.uint64(32))) @ salts
    sample = keys[:: len(keys) // _SAMPLE_SIZE + 1]
    if len(np.unique(sample)) > 0.99 * len(sample):
        return array
    distinct, codes = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), np.intp)
    examples[codes] = np.arange(len(codes))
    table, codes = array[examples], codes.astype(np.min_scalar_type(len(distinct) - 1))
    # Two rows may have one key, however unlikely that is.
    if table.nbytes + codes.nbytes >= array.nbytes or (bits[examples][codes] != bits).any():
        return array
    return {"form": "table", "items": table, "codes": codes}


def unpack(packed: Any) -> NDArray[Any]:
    if isinstance(packed, np.ndarray):
        return packed
    if packed["form"] == "repeated":
        return packed["item"].repeat(packed["count"], axis=0)
    if packed["form"] == "narrow":
        return packed["items"].astype(packed["dtype"])
    if packed["form"] == "halves":
        return (packed["items"].astype(np.uint64) << np.uint64(32)).view(np.float64)
    return packed["items"][packed["codes"]]
