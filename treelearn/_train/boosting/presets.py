"""The trees that HistGBDT grows where its parameters leave the choice to it."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any

from treelearn._data.training import TrainingData
from treelearn._train.losses.losses import Loss


@dataclass(frozen=True, slots=True)
class TreeParams:
    """The values of the parameters of the same names."""

    grow_policy: str
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: float
    l2_regularization: float
    max_features: Any
    min_child_weight: float = 1e-3


def _oblivious(depth: int, l2: float, share: float) -> TreeParams:
    return TreeParams("oblivious", depth, None, 1, l2, share)


def _leafwise(n_leaves: int, size: int, l2: float, share: float) -> TreeParams:
    return TreeParams("leafwise", None, n_leaves, size, l2, share)


#: Rounds take the shapes of one of these in turn.
MIXES = {
    "smooth": (_oblivious(6, 1, 0.4),),
    "usual": (_oblivious(6, 1, 0.4), _oblivious(6, 1, 0.4), _leafwise(16, 5, 3, 0.3)),
    "deep": (_oblivious(8, 1, 0.4), _leafwise(127, 5, 1, 0.3)),
}
PILOT = _leafwise(16, 20, 1, 1.0)
_PLAIN_LEAVES, _PLAIN_DEPTH, _MAX_OBLIVIOUS_DEPTH = 31, 6, 16
# A plain leaf has this size, unless that leaves room for too few.
_USUAL_LEAF_SIZE, _FEWEST_LEAVES = 20, 20
# An oblivious tree reads every column at every leaf, which is too slow in a wider table.
_MAX_OBLIVIOUS_COLUMNS = 1000
# A mix grows as deep as it is allowed, up to this.
_MAX_MIXED_DEPTH = 10
# A tuned leaf has room for so many rows beyond its quantile.
_TAIL_ROWS = 2


def choose_shapes(
    mix: str | None, parameters: Mapping[str, Any], data: TrainingData, loss: Loss
) -> list[TreeParams]:
    """Those of a mix, or else the plain one, with every parameter that is not "auto" obeyed."""
    size = max(min(_USUAL_LEAF_SIZE, int(data.total_size / _FEWEST_LEAVES)), 1)
    policy = parameters["grow_policy"]
    if mix is None:
        shapes = [_leafwise(_PLAIN_LEAVES, size, 0, 1.0)]
        shapes = [_oblivious(_PLAIN_DEPTH, 0, 1.0)] if policy == "oblivious" else shapes
    elif policy == "auto" and data.schema.n_columns <= _MAX_OBLIVIOUS_COLUMNS:
        shapes = list(MIXES[mix])
    else:
        shapes = [MIXES[mix][0 if policy == "oblivious" else -1]]
    if mix and (quantile := loss.leaf_quantile) and quantile != 0.5:
        size = int(min(_TAIL_ROWS / min(quantile, 1 - quantile), data.total_size / _FEWEST_LEAVES))
        shapes = [replace(s, min_samples_leaf=max(s.min_samples_leaf, size)) for s in shapes]
    if mix and isinstance(depth := parameters["max_depth"], Integral):
        most = 2 ** min(int(depth), _MAX_MIXED_DEPTH)
        shapes = [replace(s, max_leaf_nodes=s.max_leaf_nodes and most) for s in shapes]
    return [_obey(shape, parameters, loss.hessian_unit) for shape in shapes]


def _obey(shape: TreeParams, parameters: Mapping[str, Any], hessian_unit: float) -> TreeParams:
    given = {name: parameters[name] for name in asdict(shape) if parameters[name] != "auto"}
    shape = replace(
        shape,
        l2_regularization=shape.l2_regularization * hessian_unit,
        min_child_weight=shape.min_child_weight * hessian_unit,
    )
    own_depth, shape = shape.max_depth, replace(shape, **given)
    if shape.grow_policy != "oblivious":
        return shape
    # Its leaves double with each level, so it takes the least depth that any limit allows.
    limits = [given.get("max_depth"), shape.max_leaf_nodes and int(math.log2(shape.max_leaf_nodes))]
    if "grow_policy" not in given:
        limits.append(_MAX_MIXED_DEPTH if any(limits) else own_depth)
    elif not (any(limits) or "max_depth" in given):
        limits.append(own_depth)
    return replace(shape, max_depth=min(filter(None, limits), default=_MAX_OBLIVIOUS_DEPTH))
