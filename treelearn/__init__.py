"""Fast decision trees and tree ensembles that fit raw tables."""

__version__ = "0.1.0"

try:
    from treelearn._runtime import thread_pool as _thread_pool  # noqa: F401
except ImportError as error:
    raise ImportError(
        "treelearn's compiled modules are not built. In the root of the checkout, run: "
        "python -m pip install -e ."
    ) from error

from treelearn import measures as measures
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
from treelearn.ensemble._rgf import RGFClassifier, RGFRegressor
from treelearn.export._row import RowPredictor
from treelearn.export.onnx._onnx import export_onnx
from treelearn.export.plot._graphviz import export_graphviz
from treelearn.export.plot._plots import plot_importances, plot_tree
from treelearn.export.sql._sql import export_sql
from treelearn.export.text._description import describe
from treelearn.export.text._text import export_rules, export_text
from treelearn.inspection._shap import shap_values
from treelearn.preprocessing._encoder import CatEncoder
from treelearn.preprocessing._scanner import MultiGrainedScanner
from treelearn.tree._c45 import C45Classifier
from treelearn.tree._c50 import C50Classifier
from treelearn.tree._cart import CARTClassifier, CARTRegressor
from treelearn.tree._id3 import ID3Classifier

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
    "GBDTClassifier",
    "GBDTRegressor",
    "HistGBDTClassifier",
    "HistGBDTRegressor",
    "ID3Classifier",
    "MultiGrainedScanner",
    "RGFClassifier",
    "RGFRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RowPredictor",
    "describe",
    "export_graphviz",
    "export_onnx",
    "export_rules",
    "export_sql",
    "export_text",
    "load",
    "plot_importances",
    "plot_tree",
    "save",
    "shap_values",
]

# Pickles name a class by its module. This one is public, and so will never move.
for _name in __all__:
    globals()[_name].__module__ = __name__
