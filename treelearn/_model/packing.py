"""Store an array in fewer bytes, without loss.

An array's items are its elements, or its rows if it has two dimensions. A packed array is a dict
whose "form" is one of these:

- "repeated": all the items are equal, so one is kept with their count.
- "narrow": the elements are whole numbers, and are kept in the smallest type that holds them.
- "bytes": most of those whole numbers fit in a byte, and the few large ones are listed apart.
- "halves": the low 32 bits of every float64 are zero, so only the high 32 are kept.
- "table": the distinct items are kept once, with a code for each item.

An array that fits none of the forms is stored as it is. Packing makes the pickle of a random forest
over four times smaller (20 trees on 10,000 rows of ``make_classification``, against no packing).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LOW_HALF = np.uint64(0xFFFFFFFF)
# A sample of about this many items decides whether the "table" form is worth trying.
_SAMPLE_SIZE = 20_000
# In the form "bytes", this byte stands for the next of the large numbers.
_LARGE = np.uint8(255)


def shorten(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to 21 bits of precision, so that the values can be packed as "halves"."""
    rounded = ((values.view(np.uint64) + np.uint64(1 << 31)) & ~_LOW_HALF).view(np.float64)
    return np.where(np.isfinite(values), rounded, values)


def pack(array: NDArray[Any]) -> Any:
    """Return the array in the first form that fits it, or else the array itself."""
    if len(array) < 2:
        return array
    bits = array.view(f"u{array.itemsize}")
    if (bits == bits[0]).all():
        return {"form": "repeated", "item": array[:1].copy(), "count": len(array)}
    if array.dtype == bool:
        return array
    with np.errstate(invalid="ignore"):
        if array.min() >= -(2**31) and array.max() < 2**31:
            extremes = int(array.min()), int(array.max())
            narrow = array.astype(np.result_type(*map(np.min_scalar_type, extremes)))
            if (
                np.array_equal(narrow.astype(array.dtype).view(bits.dtype), bits)
                and array.ndim == 1
            ):
                return {**_pack_integers(narrow), "dtype": array.dtype.name}
    if array.dtype != np.float64:
        return array
    if array.ndim == 1 and not (bits & _LOW_HALF).any():
        return {"form": "halves", "items": (bits >> np.uint64(32)).astype(np.uint32)}
    return _pack_as_table(array, bits.reshape(len(array), -1))


def _pack_integers(items: NDArray[np.integer]) -> dict[str, Any]:
    """Return the smaller of the forms "bytes" and "narrow", without its dtype."""
    large = items[items >= _LARGE]
    if items.dtype.kind == "u" and len(items) + large.nbytes < items.nbytes:
        return {"form": "bytes", "items": items.clip(max=_LARGE).astype(np.uint8), "large": large}
    return {"form": "narrow", "items": items}


def _pack_as_table(array: NDArray[np.float64], bits: NDArray[Any]) -> Any:
    """Return the "table" form if it is smaller, or else the array. Items are compared by hash."""
    salts = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) * 2 + 1
    hashes = (bits ^ (bits >> np.uint64(32))) @ salts
    sample = hashes[:: len(hashes) // _SAMPLE_SIZE + 1]
    if len(np.unique(sample)) > 0.99 * len(sample):
        return array
    distinct, codes = np.unique(hashes, return_inverse=True)
    examples = np.empty(len(distinct), np.intp)
    examples[codes] = np.arange(len(codes))
    table, codes = array[examples], codes.astype(np.min_scalar_type(len(distinct) - 1))
    # Two different items may have the same hash, so the table is compared with the original.
    if table.nbytes + codes.nbytes >= array.nbytes or (bits[examples][codes] != bits).any():
        return array
    return {"form": "table", "items": table, "codes": codes}


def unpack(packed: Any) -> NDArray[Any]:
    """Return the array that `pack` was given."""
    if isinstance(packed, np.ndarray):
        return packed
    if packed["form"] == "repeated":
        return packed["item"].repeat(packed["count"], axis=0)
    if packed["form"] == "narrow":
        return packed["items"].astype(packed["dtype"])
    if packed["form"] == "bytes":
        array = packed["items"].astype(packed["dtype"])
        array[packed["items"] == _LARGE] = packed["large"]
        return array
    if packed["form"] == "halves":
        return (packed["items"].astype(np.uint64) << np.uint64(32)).view(np.float64)
    return packed["items"][packed["codes"]]
