"""List the rows that each tree of a forest drew, long after the table is gone.

A bag follows from the tree's seed and from the order of the rows' fingerprints. So a forest stores
that order once, in a *record* of plain values and packed arrays, and draws the bags again from it.
"""

from collections.abc import Iterable
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.training import TrainingData
from treelearn._model.packing import pack, unpack
from treelearn._train.bagging.bagging import BaggingContext
from treelearn._train.bagging.bags import Bags

_ARRAYS = "kept_rows", "order", "first_equal", "rates", "class_factors"


def record_samples(
    data: TrainingData, context: BaggingContext, earlier: dict[str, Any] | None, n_earlier: int
) -> dict[str, Any]:
    """Return the record from which `list_samples` draws the bags of `context` again.

    A warm start has `n_earlier` trees already, whose record is `earlier`. Unless they drew in the
    same way, the new record begins after them, at its "first_tree".
    """
    bags, sampler = context.bags, context.bags.sampler
    is_bootstrap = context.sampling == "bootstrap"
    is_random = is_bootstrap or bags.class_factors is not None
    arrays = (
        data.kept_rows,
        sampler.order if is_random else None,
        sampler.first_equal if is_random and not is_bootstrap else None,
        bags.rates if is_random else None,
        bags.class_factors,
    )
    record = {
        "first_tree": earlier["first_tree"] if earlier else 0,
        "n_rows": len(sampler.order),
        "n_distinct": sampler.n_distinct,
        "n_draws": bags.count_draws(context.max_samples) if is_bootstrap else None,
    }
    for key, array in zip(_ARRAYS, arrays, strict=True):
        record[key] = None if array is None else pack(array)
    if n_earlier and not (earlier and _digest(earlier) == _digest(record)):
        record["first_tree"] = n_earlier
    return record


def list_samples(record: dict[str, Any], seeds: Iterable[int]) -> list[NDArray[np.int32]]:
    """Return the input positions of the rows in each seed's bag, once for each draw."""
    kept_rows, order, first_equal, rates, class_factors = _unpack_arrays(record)
    rows = np.arange(record["n_rows"] if order is None else len(order), dtype=np.int32)
    rows = rows if kept_rows is None else kept_rows.astype(np.int32)
    if order is None:
        return [rows.copy() for _ in seeds]
    # The sizes decide only what a drawn row counts for, so the rates can stand in for them.
    sampler = BootstrapSampler(order, first_equal, record["n_distinct"])
    bags = Bags(sampler, rates, rates, class_factors)
    if record["n_draws"] is None:
        # The first of a set of equal rows has the size of them all.
        return [rows[np.asarray(bags.take_all(seed))[first_equal] > 0] for seed in seeds]
    return [rows.repeat(bags.draw_rows(record["n_draws"], seed).astype(np.intp)) for seed in seeds]


def _unpack_arrays(record: dict[str, Any]) -> list[Any]:
    return [None if record[key] is None else unpack(record[key]) for key in _ARRAYS]


def _digest(record: dict[str, Any]) -> list[str]:
    """Return hashes that are equal for records which draw the same bags."""
    contents = record["n_rows"], record["n_distinct"], record["n_draws"], *_unpack_arrays(record)
    return [joblib.hash(each) for each in contents]
