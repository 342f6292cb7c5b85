"""Read the parts of a CatBoost model from its default format, ``.cbm``.

After the magic bytes comes a FlatBuffers document with the features and the trees. If the model has
CTRs, the number of their tables follows, and then a document for each. Every document is preceded
by its size. The numbers of the fields below are their positions in CatBoost's schema.
"""

from collections.abc import Hashable, Iterator

import numpy as np

from treelearn._model.validation import require
from treelearn.importing._catboost_parts import (
    EMPTY_KEY,
    CatBoostParts,
    CatBoostTree,
    CountTable,
    Ctr,
    Feature,
    Projection,
    expand_oblivious,
    refuse_other_features,
)
from treelearn.importing._flatbuffers import Buffer, FlatTable
from treelearn.importing._values import Floats, Integers, UnsupportedModelError

CBM_MAGIC = b"CBM1"
_VERSION = "FlabuffersModel_v1"
# These are the fields of the table that holds the trees.
_N_OUTPUTS, _TESTS, _SIZES, _STARTS, _CATEGORICAL, _NUMERIC, _ONE_HOTS, _CTRS = range(8)
_VALUES, _WEIGHTS, _STEPS, _VALUE_OF_NODE, _TEXTS, _ESTIMATED, _SCALE, _BIAS = range(8, 16)
_BIASES, _EMBEDDINGS = 16, 18
_MEANS = ("BinarizedTargetMeanValue", "FloatTargetMeanValue")
_CTR_KINDS = ("Borders", "Buckets", *_MEANS, "Counter", "FeatureFreq")
_MISSING_IS_HIGH = 2
_SLOT = np.dtype([("key", "<u8"), ("row", "<u4")])


def read_cbm(data: bytes) -> CatBoostParts:
    stream = _Stream(memoryview(data)[len(CBM_MAGIC) :])
    core = stream.read_document()
    if (version := core.text(0)) != _VERSION:
        raise UnsupportedModelError(f"its format has the unknown version {version[:40]!r}")
    trees = core.table(1)
    refuse_other_features(trees.tables(_TEXTS), trees.tables(_EMBEDDINGS))
    ctrs = list(map(_read_ctr, trees.tables(_CTRS)))
    n_tables = stream.read_size() if ctrs else 0
    biases = trees.array(_BIASES, "<f8")
    return CatBoostParts(
        {each.text(0): each.text(1) for each in core.tables(2)},
        list(map(_read_numeric, trees.tables(_NUMERIC))),
        [Feature(each.number(1, "i", -1), each.text(2)) for each in trees.tables(_CATEGORICAL)],
        [(each.number(0, "i", -1), each.array(1, "<i4")) for each in trees.tables(_ONE_HOTS)],
        ctrs,
        dict(_read_table(stream.read_document()) for _ in range(n_tables)),
        list(_read_trees(trees)),
        trees.number(_SCALE, "d", 1.0),
        biases if len(biases) else np.array([trees.number(_BIAS, "d", 0.0)]),
    )


class _Stream:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, n_bytes: int) -> memoryview:
        if n_bytes > len(self.rest):
            raise ValueError("it is truncated")
        taken, self.rest = self.rest[:n_bytes], self.rest[n_bytes:]
        return taken

    def read_size(self) -> int:
        return int.from_bytes(self.take(4), "little")

    def read_document(self) -> FlatTable:
        return Buffer(self.take(self.read_size())).root()


def _read_numeric(stored: FlatTable) -> Feature:
    column, borders = stored.number(2, "i", -1), stored.array(3, "<f4")
    return Feature(column, stored.text(4), borders, stored.number(5, "B") == _MISSING_IS_HIGH)


def _read_identity(stored: FlatTable) -> tuple[Projection, str, int]:
    """Return what selects a table of counts: a projection, a kind, and a binning of the target."""
    parts = stored.table(0)
    projection = Projection(
        tuple(parts.array(0, "<i4").tolist()),
        tuple(parts.array(1, "<i4,<f4").tolist()),
        tuple(parts.array(2, "<i4,<i4").tolist()),
    )
    return projection, _CTR_KINDS[stored.number(1, "B")], stored.number(2, "i")


def _read_ctr(stored: FlatTable) -> Ctr:
    ctr = stored.table(0)
    identity = _read_identity(ctr.table(0))
    return Ctr(
        *identity[:2],
        table=identity,
        target_border=ctr.number(1, "i"),
        prior_sum=ctr.number(2, "f", 0.0),
        prior_count=ctr.number(3, "f", 1.0),
        shift=ctr.number(4, "f", 0.0),
        scale=ctr.number(5, "f", 1.0),
        borders=stored.array(1, "<f4"),
    )


def _read_table(stored: FlatTable) -> tuple[Hashable, CountTable]:
    """Read a hash table from keys to rows, and the counts in those rows."""
    identity = _read_identity(stored.table(0))
    slots, raw = stored.array(1, np.uint8).view(_SLOT), stored.array(2, np.uint8)
    slots = slots[slots["key"] != EMPTY_KEY]
    if identity[1] in _MEANS:
        counts = np.column_stack([raw.view("<f4")[::2], raw.view("<i4")[1::2]])
    else:
        has_classes = identity[1] in ("Borders", "Buckets")
        counts = raw.view("<i4").reshape(-1, stored.number(4, "i") if has_classes else 1)
    require(len(slots) <= len(counts), "a table of counts")
    counts = counts[slots["row"]].astype(np.float64)
    return identity, CountTable(slots["key"], counts, stored.number(3, "i"))


def _read_trees(stored: FlatTable) -> Iterator[CatBoostTree]:
    tests, sizes = (stored.array(field, "<i4").astype(np.int64) for field in (_TESTS, _SIZES))
    require((sizes >= 0).all() and sizes.sum() == len(tests), "the sizes of the trees")
    require((n_outputs := stored.number(_N_OUTPUTS, "i")) > 0, "the number of outputs")
    values = stored.array(_VALUES, "<f8").reshape(-1, n_outputs)
    weights = stored.array(_WEIGHTS, "<f8")
    steps = stored.array(_STEPS, "<u4").view("<u2").reshape(-1, 2).astype(np.int64)
    leaf_of_node = stored.array(_VALUE_OF_NODE, "<u4").astype(np.int64) // n_outputs
    start, first_leaf = 0, 0
    for size in sizes.tolist():
        nodes = slice(start, start + size)
        n_leaves = int((steps[nodes] == 0).any(axis=1).sum()) if len(steps) else 1 << min(size, 32)
        leaves = slice(first_leaf, first_leaf + n_leaves)
        if len(steps):
            leaf = leaf_of_node[nodes] - first_leaf
            yield _follow_steps(tests[nodes], steps[nodes], leaf, values[leaves], weights[leaves])
        else:
            yield expand_oblivious(tests[nodes], values[leaves], weights[leaves])
        start, first_leaf = nodes.stop, leaves.stop


def _follow_steps(
    tests: Integers, steps: Integers, leaf: Integers, values: Floats, weights: Floats
) -> CatBoostTree:
    """Return a tree that is stored as the distance from each node on to its two children.

    A distance of 0 ends at the node's own value, so a node may be both a test and a leaf. Such a
    leaf gets a new node, after all the stored ones.
    """
    require(len(tests) == len(steps) == len(leaf), "the sizes of the trees")
    nodes, is_end = np.arange(len(tests))[:, None], steps == 0
    children = np.where(is_end, nodes + len(nodes), nodes + steps)
    children = np.r_[np.where(is_end.all(axis=1)[:, None], -1, children), np.full_like(steps, -1)]
    leaf = np.tile(leaf * is_end.any(axis=1), 2)
    left, right = children.T
    return CatBoostTree(left, right, np.tile(tests, 2), leaf, values, weights)
