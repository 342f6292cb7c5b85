"""Gradient boosting on tables that are spread over a Dask cluster."""

from treelearn._extras import import_extra

for _module in ("distributed", "dask.array"):
    import_extra(_module, "dask")

from treelearn.dask._estimators import (  # noqa: E402
    DaskHistGBDTClassifier,
    DaskHistGBDTRegressor,
)

__all__ = ["DaskHistGBDTClassifier", "DaskHistGBDTRegressor"]

DaskHistGBDTClassifier.__module__ = DaskHistGBDTRegressor.__module__ = __name__
