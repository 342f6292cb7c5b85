"""Fast decision trees and tree ensembles that fit raw tables.

This module gathers the public names. The estimators are defined in `tree`, `ensemble` and
`preprocessing`, on the base class in `_base`. An estimator reads its table with `_data`, learns
with `_train`, and keeps a `_model`, which `export`, `inspection` and `_storage` read.
``doc/architecture.rst`` is the place to start.
"""

import copyreg as _copyreg
from typing import Any as _Any

__version__ = "0.2.0"

try:
    from treelearn._runtime import thread_pool as _thread_pool  # noqa: F401
except ImportError as error:
    raise ImportError(
        "treelearn's compiled modules are not built. In the root of the checkout, run: "
        "python -m pip install -e ."
    ) from error

from treelearn import measures as measures
from treelearn import metrics as metrics
from treelearn._base import register_public_classes as _register_public_classes
from treelearn._model.pipelines.frozen import FrozenPipeline
from treelearn._storage.files import load, save
from treelearn.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from treelearn.ensemble._deep import DeepForestClassifier, DeepForestRegressor
from treelearn.ensemble._exact import GBDTClassifier, GBDTRegressor
from treelearn.ensemble._forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from treelearn.ensemble._hist import HistGBDTClassifier, HistGBDTRegressor
from treelearn.ensemble._isolation import IsolationForest
from treelearn.ensemble._quantile_forest import QuantileForestRegressor
from treelearn.ensemble._ranker import HistGBDTRanker
from treelearn.ensemble._rgf import RGFClassifier, RGFRegressor
from treelearn.ensemble._survival import HistGBDTSurvival
from treelearn.ensemble._survival_forest import RandomSurvivalForest
from treelearn.export._row import RowPredictor
from treelearn.export._sklearn import to_sklearn
from treelearn.export.onnx._onnx import export_onnx, onnx_inputs
from treelearn.export.plot._dependence import plot_dependence
from treelearn.export.plot._graphviz import export_graphviz
from treelearn.export.plot._plots import plot_importances, plot_tree
from treelearn.export.sql._sql import export_sql
from treelearn.export.text._description import describe
from treelearn.export.text._text import export_rules, export_text
from treelearn.importing._estimators import ImportedClassifier, ImportedRegressor
from treelearn.importing._import import import_model
from treelearn.inspection._shap import shap_values
from treelearn.preprocessing._encoder import CatEncoder
from treelearn.preprocessing._scanner import MultiGrainedScanner
from treelearn.tree._c45 import C45Classifier
from treelearn.tree._c50 import C50Classifier
from treelearn.tree._cart import CARTClassifier, CARTRegressor
from treelearn.tree._id3 import ID3Classifier
from treelearn.tree._optimal import OptimalTreeClassifier

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "C45Classifier",
    "C50Classifier",
    "CARTClassifier",
    "CARTRegressor",
    "CatEncoder",
    "DeepForestClassifier",
    "DeepForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "FrozenPipeline",
    "GBDTClassifier",
    "GBDTRegressor",
    "HistGBDTClassifier",
    "HistGBDTRanker",
    "HistGBDTRegressor",
    "HistGBDTSurvival",
    "ID3Classifier",
    "ImportedClassifier",
    "ImportedRegressor",
    "IsolationForest",
    "MultiGrainedScanner",
    "OptimalTreeClassifier",
    "QuantileForestRegressor",
    "RGFClassifier",
    "RGFRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "RowPredictor",
    "describe",
    "export_graphviz",
    "export_onnx",
    "export_rules",
    "export_sql",
    "export_text",
    "import_model",
    "load",
    "onnx_inputs",
    "plot_dependence",
    "plot_importances",
    "plot_tree",
    "save",
    "shap_values",
    "to_sklearn",
]


# Pickles name the next two functions in place of classes, whose modules are private and may move.
# Neither function may ever be renamed or moved.
def _new_estimator(name: str) -> _Any:
    """Return a blank estimator of a public class, to which pickle then gives its state."""
    return object.__new__(globals()[name])


def _new_row_predictor(model: _Any) -> RowPredictor:
    return RowPredictor(model)


_register_public_classes(__name__, [globals()[name] for name in __all__])
_copyreg.pickle(RowPredictor, lambda predictor: (_new_row_predictor, predictor.__reduce__()[1]))
