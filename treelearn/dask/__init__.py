"""Gradient boosting on tables that are spread over a Dask cluster.

Start at `_estimators`, whose ``fit`` summarises the partitions (`_summary`), decides how the whole
table is read (`_layout`), and then boosts (`_training`). The rows stay on the workers, where an
actor (`_actor`) holds them as shards. `_coordinator` places the shards and recovers lost ones, and
`_cluster` keeps the workers and limits the wait for them.
"""

from treelearn._base import register_public_classes as _register_public_classes
from treelearn._extras import import_extra

for _module in ("distributed", "dask.array"):
    import_extra(_module, "dask")

from treelearn.dask._estimators import (  # noqa: E402
    DaskHistGBDTClassifier,
    DaskHistGBDTRegressor,
)

__all__ = ["DaskHistGBDTClassifier", "DaskHistGBDTRegressor"]


# Pickles name this function, so it may never be renamed or moved.
def _new_estimator(name: str) -> object:
    """Return a blank estimator of a public class, to which pickle then gives its state."""
    return object.__new__(globals()[name])


_register_public_classes(__name__, [DaskHistGBDTClassifier, DaskHistGBDTRegressor])
