"""Input past a stated limit is refused using little memory, and input at the limit is accepted.

test_index_arithmetic.py checks that nothing overflows within the limits.
"""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from mixed_tables import MAKERS, make_small
from own_process import MIB, in_own_process, room_for
from sklearn.base import is_classifier

import treelearn as tl
from treelearn._data import encodings, limits
from treelearn._train.hist import bins


@contextmanager
def refused(things):
    with room_for(64 * MIB), pytest.raises(ValueError, match=f"{things}, but the limit is"):
        yield


def blank_tables(*shape):
    """Return a dense and a sparse table of zeros, which take no memory unless they are copied."""
    return np.broadcast_to(np.float32(0), shape), sp.coo_array(shape)


@in_own_process
def test_past_each_limit():
    labels = np.arange(limits.MAX_CLASSES + 1)
    # A table with so many categories or bins takes gigabytes itself.
    encodings.MAX_CATEGORIES = bins.MAX_BINS = 1000
    for make in MAKERS.values():
        for X in blank_tables(limits.MAX_ROWS + 1, 1):
            with refused("2,000,000,001 rows"):
                make().fit(X, np.broadcast_to(0, X.shape[0]))
        for X in blank_tables(2, limits.MAX_COLUMNS + 1):
            with refused("100,000,001 columns"):
                make().fit(X, [0, 1])
        with refused("1,001 categories"):
            make().fit(labels[:1001, None].astype(str), labels[:1001] % 2)
        if is_classifier(make()):
            with refused("100,001 classes"):
                make().fit(labels[:, None], labels)
    for name in ("HistGBDTRegressor", "GBDTRegressor", "RGFRegressor"):
        with refused("bins"):
            MAKERS[name]().fit(labels[1:].reshape(1000, 100), labels[:1000])
    with refused("cells for a row"):
        tl.MultiGrainedScanner(15_000).fit(np.eye(2, 30_000), [0, 1])
    wide = pd.DataFrame(labels[:8000].reshape(1000, 8).astype(str), columns=list("abcdefgh"))
    with refused("possible combinations"):
        tl.CatEncoder(combinations=[list(wide)]).fit(wide, labels[:1000] % 2)


@in_own_process
def test_at_each_limit():
    """The input passes validation, and the fit then asks for more memory than there is.

    A size that had wrapped around would ask for too little, or raise another error.
    """
    for name in MAKERS:
        model = make_small(name)
        problems = [(X, [0, 1]) for X in blank_tables(2, limits.MAX_COLUMNS)]
        if not is_classifier(model):
            y = np.broadcast_to(0.5, limits.MAX_ROWS)
            problems += [(X, y) for X in blank_tables(limits.MAX_ROWS, 1)]
        for X, y in problems:
            with room_for(64 * MIB), pytest.raises(MemoryError):
                model.fit(X, y)
