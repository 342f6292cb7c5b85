"""Turn scikit-learn's fitted scalers, imputer and encoders into steps.

A scaler's steps do the same operations in the same order as its ``transform``. A value may lie
exactly on a tree's threshold, so even the last bit must agree.
"""

import copy
import math
from functools import cache
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from treelearn._data.errors import InputError
from treelearn._data.readers.scalars import is_missing
from treelearn._model.pipelines.columns import NONE_ADVICE
from treelearn._model.pipelines.steps import (
    Arithmetic,
    CategoryEncoding,
    Codebook,
    Imputation,
    Step,
)

SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
ENCODERS = (OneHotEncoder, OrdinalEncoder)
#: An operation is an operator of `Arithmetic` and its constants.
Operation = tuple[str, Any]
_ROUNDING: Operation = "round", 24
_INVERSE_OPERATORS = {
    "add": "subtract",
    "subtract": "add",
    "multiply": "divide",
    "divide": "multiply",
}


def make_arithmetic(operator: str, operands: Any) -> Step:
    """Return the step for an operator with one constant, or with one for each column."""
    return Arithmetic(operator, np.array(operands, np.float64, ndmin=1))


def convert_encoder(step: Any) -> Step:
    """Return the step for one of `ENCODERS`."""
    return CategoryEncoding([_make_codebook(step, at) for at in range(step.n_features_in_)])


def list_scalings(scaler: Any, *, is_sparse: bool) -> list[Operation]:
    """Return the operations of one of `SCALERS`, given whether its input is sparse."""
    operations = _list_operations(scaler)
    if is_sparse:
        # scikit-learn multiplies a sparse matrix by the reciprocal of the scale.
        operations = [("multiply", 1 / x) if op == "divide" else (op, x) for op, x in operations]
    if getattr(scaler, "clip", False):
        low, high = getattr(scaler, "feature_range", (-1, 1))
        operations += [("maximum", low), ("minimum", high)]
    return operations


def saw_float32(scaler: Any) -> bool | None:
    """Return whether a scaler was fitted on float32, or None if its attributes do not show it."""
    for name in ("min_", "max_abs_", "center_"):
        if (constants := getattr(scaler, name, None)) is not None:
            return constants.dtype == np.float32
    return None


def in_float32(operations: list[Operation], *, rounds_constants: bool) -> list[Operation]:
    """Return the operations with their input and each of their results rounded to float32.

    Rounding the float64 result of one operation gives the same as computing it in float32.
    """
    rounded = [_ROUNDING]
    for operator, constants in operations:
        rounded += [(operator, np.float32(constants) if rounds_constants else constants), _ROUNDING]
    return rounded


@cache
def standard_scaler_rounds_constants() -> bool:
    """Return whether ``StandardScaler`` rounds its constants for dense float32, as 1.6 does not."""
    X = np.sqrt(np.arange(50, dtype=np.float32))[:, None]
    scaler = StandardScaler().set_output(transform="default").fit(X)
    expected = (X - np.float32(scaler.mean_)) / np.float32(scaler.scale_)
    return np.array_equal(scaler.transform(X), expected)


def invert_scaler(scaler: Any) -> list[Step]:
    """Return the steps of a scaler's ``inverse_transform``."""
    operations = reversed(_list_operations(scaler))
    return [make_arithmetic(_INVERSE_OPERATORS[op], operands) for op, operands in operations]


def _list_operations(scaler: Any) -> list[Operation]:
    if isinstance(scaler, MinMaxScaler):
        return [("multiply", scaler.scale_), ("add", scaler.min_)]
    centre = getattr(scaler, "center_", None)
    if isinstance(scaler, StandardScaler) and scaler.with_mean:
        centre = scaler.mean_
    operations = [("subtract", centre), ("divide", scaler.scale_)]
    return [(op, operands) for op, operands in operations if operands is not None]


def convert_imputer(imputer: SimpleImputer) -> Step:
    statistics = _list_fills(imputer)
    indicated = [] if imputer.indicator_ is None else imputer.indicator_.features_.tolist()
    for at in indicated:
        if statistics[at] is None and is_missing(imputer.missing_values):
            raise InputError(
                f"The SimpleImputer marks NaN, but not None, in its column "
                f"{_name_column(imputer, at)!r}. {NONE_ADVICE}"
            )
    # A column without values has the statistic NaN. The most frequent value may be None.
    is_empty = [each is not None and is_missing(each) for each in statistics]
    return Imputation(
        None if is_missing(imputer.missing_values) else imputer.missing_values,
        [None if is_missing(each) else each for each in statistics],
        [at for at, each in enumerate(is_empty) if imputer.keep_empty_features or not each],
        indicated,
    )


def _list_fills(imputer: SimpleImputer) -> list[Any]:
    """Return the statistics as ``transform`` inserts them, which may be rounded to float32."""
    statistics = imputer.statistics_.tolist()
    if not all(isinstance(each, float) for each in statistics):
        return statistics
    probe = copy.deepcopy(imputer).set_output(transform="default")
    vars(probe).pop("feature_names_in_", None)
    probe.set_params(missing_values=np.nan, add_indicator=False, keep_empty_features=True)
    is_empty = np.isnan(statistics)
    probe.statistics_ = np.where(is_empty, 0.0, statistics)
    fills = probe.transform(np.full((1, len(statistics)), np.nan))[0]
    return np.where(is_empty, np.nan, fills).tolist()


def _name_column(step: Any, index: int) -> str | int:
    return getattr(step, "feature_names_in_", range(step.n_features_in_))[index]


def _make_codebook(encoder: Any, index: int) -> Codebook:
    categories = encoder.categories_[index]
    is_none = np.array([each is None for each in categories])
    is_absent = np.array(list(map(is_missing, categories)))
    is_rare = _find_infrequent(encoder, index)
    if isinstance(encoder, OneHotEncoder):
        results, unknown, n_outputs = _list_one_hot_results(encoder, index, is_rare)
    else:
        (results, unknown), n_outputs = _list_codes(encoder, is_rare, is_absent & ~is_none), None
    if len(missing := np.unique(results[is_absent])) > 1:
        name = _name_column(encoder, index)
        raise InputError(
            f"The {type(encoder).__name__} has None and NaN as two categories of its column "
            f"{name!r}, but an export has one missing value. Turn one into the other before fit."
        )
    return Codebook(
        categories[~is_absent],
        results[~is_absent],
        float(missing[0]) if len(missing) else unknown,
        unknown,
        bool(is_none.any()),
        n_outputs,
    )


def _find_infrequent(encoder: Any, index: int) -> np.ndarray:
    """Return a mask of the categories that the encoder merges into one."""
    categories = encoder.categories_[index]
    by_column = getattr(encoder, "infrequent_categories_", None)
    if by_column is None or by_column[index] is None:
        return np.zeros(len(categories), bool)

    def as_key(cell: Any) -> Any:
        return math.nan if cell is not None and is_missing(cell) else cell

    rare = set(map(as_key, by_column[index]))
    return np.array([as_key(each) in rare for each in categories])


def _list_one_hot_results(
    encoder: OneHotEncoder, index: int, is_rare: np.ndarray
) -> tuple[np.ndarray, float | None, int]:
    """Return the result of each category and of an unknown one, and the number of outputs."""
    results = np.where(is_rare, (~is_rare).sum(), (~is_rare).cumsum() - 1).astype(np.float64)
    if encoder.drop_idx_ is not None and encoder.drop_idx_[index] is not None:
        dropped = results[encoder.drop_idx_[index]]
        results = np.where(results == dropped, -1, results - (results > dropped))
    unknown = None if encoder.handle_unknown == "error" else -1.0
    if encoder.handle_unknown in ("infrequent_if_exist", "warn") and is_rare.any():
        unknown = float(results[is_rare][0])
    return results, unknown, int(results.max()) + 1


def _list_codes(
    encoder: OrdinalEncoder, is_rare: np.ndarray, is_nan: np.ndarray
) -> tuple[np.ndarray, float | None]:
    """Return the ordinal code of each category, and that of an unknown one."""
    is_frequent = ~is_rare & ~is_nan
    results = np.where(is_rare, is_frequent.sum(), is_frequent.cumsum() - 1).astype(np.float64)
    results[is_nan] = encoder.encoded_missing_value
    return results, None if encoder.handle_unknown == "error" else float(encoder.unknown_value)
