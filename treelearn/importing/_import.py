"""`import_model`, which finds the reader for a fitted model or for a file."""

import copy
import io
import json
import os
import re
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from treelearn._data.errors import InputError, show
from treelearn._data.readers.sources import Source, open_source
from treelearn._model.fitted import unwrap
from treelearn.importing import _from_catboost, _from_lightgbm, _from_sklearn, _from_xgboost
from treelearn.importing._builder import ForeignModel, build_estimator
from treelearn.importing._catboost_json import read_catboost_json
from treelearn.importing._cbm import CBM_MAGIC, read_cbm
from treelearn.importing._estimators import Imported
from treelearn.importing._from_sklearn_hist import HIST_BOOSTERS, read_hist_booster
from treelearn.importing._ubjson import decode_ubjson
from treelearn.importing._values import UnsupportedModelError

MAX_FILE_BYTES = 1 << 30
# A file's format is recognised from this many of its first bytes.
_HEAD_BYTES = 256
_FORMATS = "XGBoost's JSON and UBJSON, LightGBM's text, and CatBoost's .cbm and JSON"
# A damaged file makes the readers raise one of these.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)
# For the package and the name of a class, this is the reader of that class and its subclasses.
_READERS = {
    ("xgboost", "Booster"): _from_xgboost.read_fitted,
    ("xgboost", "XGBModel"): _from_xgboost.read_fitted,
    ("lightgbm", "Booster"): _from_lightgbm.read_fitted,
    ("lightgbm", "LGBMModel"): _from_lightgbm.read_fitted,
    ("catboost", "CatBoost"): _from_catboost.read_fitted,
}


def import_model(fitted_or_path: Any, *, X: Any = None) -> Any:
    """Import a model of XGBoost, LightGBM, CatBoost or scikit-learn.

    The result reaches the same leaves as the original, and its predictions agree within rounding.
    A model for which that cannot be done is refused with a ``ValueError``, as is a damaged file.

    Parameters
    ----------
    fitted_or_path : fitted model, str, path or bytes
        A ``Booster`` or a scikit-learn wrapper of XGBoost or LightGBM, a CatBoost model, or one of
        scikit-learn's trees, forests and gradient boosters. It may be the best estimator of a
        search, or the last step of a ``Pipeline``. Or else it is the path or the contents of a file
        that ``save_model`` wrote, which is read without its library and runs no code.
    X : table, default=None
        The training table, which supplies the names of categories where the model lacks them.
        CatBoost stores only their hashes, so its models need this to be exported, or to show the
        names. Any other model that needs it says so.

    Returns
    -------
    ImportedClassifier or ImportedRegressor
        A fitted estimator, which every function for reading and shipping a model takes. For a
        ``Pipeline``, this is a pipeline with the same transformers and the imported last step.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> from treelearn import import_model
    >>> X, y = load_iris(return_X_y=True)
    >>> original = HistGradientBoostingClassifier(max_iter=5).fit(X, y)
    >>> model = import_model(original)
    >>> model
    <ImportedClassifier of 15 trees from scikit-learn>
    >>> bool((model.predict(X) == original.predict(X)).all())
    True
    """
    if isinstance(fitted_or_path, str) and re.match(r'tree\r?\n|\{\s*"', fitted_or_path):
        raise InputError(
            "A str is taken as a path, but this one holds a model. Pass it as bytes: text.encode()."
        )
    is_path = isinstance(fitted_or_path, str | os.PathLike)
    fitted = fitted_or_path if is_path else unwrap(fitted_or_path)[0]
    if isinstance(fitted, Pipeline):
        return _import_pipeline(fitted, X)
    table = None if X is None else open_source(X)
    name = repr(os.fspath(fitted)) if is_path else f"this {type(fitted).__name__}"
    try:
        if is_path:
            with open(fitted, "rb") as file:
                return _import_file(file, os.fstat(file.fileno()).st_size, table)
        if isinstance(fitted, bytes | bytearray):
            name = "these bytes"
            return _import_file(io.BytesIO(fitted), len(fitted), table)
        return build_estimator(_read_fitted(fitted, table))
    except UnsupportedModelError as error:
        raise ValueError(f"Cannot import {name}: {error}.") from error.__cause__


def _import_pipeline(pipeline: Any, X: Any) -> Any:
    *transformers, (name, last) = pipeline.steps
    table = pipeline[:-1].transform(X) if transformers and X is not None else X
    imported = copy.copy(pipeline)
    imported.steps = [*copy.deepcopy(transformers), (name, import_model(last, X=table))]
    return imported


def _read_fitted(fitted: Any, table: Source | None) -> ForeignModel:
    for cls in type(fitted).__mro__:
        if reader := _READERS.get((cls.__module__.partition(".")[0], cls.__name__)):
            if isinstance(fitted, BaseEstimator):
                check_is_fitted(fitted)
            return reader(fitted, table)
    for classes, read in (
        (_from_sklearn.TREES + _from_sklearn.FORESTS, _from_sklearn.read_forest),
        (_from_sklearn.BOOSTERS, _from_sklearn.read_booster),
        (HIST_BOOSTERS, read_hist_booster),
    ):
        if isinstance(fitted, classes):
            check_is_fitted(fitted)
            return read(fitted)
    raise InputError(
        "import_model takes a fitted model of XGBoost, LightGBM or CatBoost, the path of its file, "
        f"or a tree, forest or gradient booster of scikit-learn. Got {show(fitted)}."
    )


def _import_file(file: BinaryIO, n_bytes: int, table: Source | None) -> Imported:
    """Import a file of `n_bytes`. A pipe has no size, so the read is limited too."""
    data = file.read(_HEAD_BYTES)
    read = _choose_reader(data)
    if n_bytes > MAX_FILE_BYTES or len(data := data + file.read(MAX_FILE_BYTES)) > MAX_FILE_BYTES:
        raise UnsupportedModelError(f"it is too large. The limit is {MAX_FILE_BYTES >> 30} GiB")
    try:
        # Damaged numbers may overflow, which the checks of the finished model then find.
        with np.errstate(all="ignore"):
            return build_estimator(read(data, table))
    except UnsupportedModelError:
        raise
    except RecursionError:
        raise UnsupportedModelError("it is nested too deeply") from None
    except _DAMAGE as error:
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        if isinstance(error, KeyError):
            cause = f"it lacks {error}"
        raise UnsupportedModelError(
            f"it is not a valid model: {cause[:300].rstrip('.')}"
        ) from error


def _choose_reader(head: bytes) -> Callable[[bytes, Source | None], ForeignModel]:
    """Return the reader for a file, whose format is found from its content and not its name."""
    if head.startswith(CBM_MAGIC):
        return lambda data, table: _from_catboost.read_parts(read_cbm(data), table)
    if re.match(rb"tree\r?\n", head):
        return lambda data, table: _from_lightgbm.read_text(data.decode(), table)
    if re.match(rb"\{[iUIlL$#]", head):
        return lambda data, table: _from_xgboost.read_document(decode_ubjson(data), table)
    if re.match(rb"\s*\{", head):
        return _read_json
    if head.startswith(b"\x80"):
        raise UnsupportedModelError(
            "it is a pickle, which could run code. If you trust it, load it and pass the model"
        )
    if head.startswith(b"\x89treelearn"):
        raise UnsupportedModelError("it is a treelearn model, which treelearn.load reads")
    raise UnsupportedModelError(f"it is in none of the known formats, which are {_FORMATS}")


def _read_json(data: bytes, table: Source | None) -> ForeignModel:
    document = json.loads(data)
    if "learner" in document:
        return _from_xgboost.read_document(document, table)
    if "features_info" in document:
        return _from_catboost.read_parts(read_catboost_json(document), table)
    if "tree_info" in document:
        raise UnsupportedModelError("it is LightGBM's dump_model. Write it with save_model")
    raise UnsupportedModelError("its JSON is neither XGBoost's nor CatBoost's save_model")
