"""Turn scikit-learn's fitted pipelines and wrappers into a `PipelineModel`.

Only their public attributes are read. Classes are matched exactly, because a subclass may predict
in another way.
"""

import copy
import math
from collections import UserList
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import sklearn
from scipy.special import exp10
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import check_is_fitted

from treelearn._data.column_labels import ColumnLabels
from treelearn._data.errors import InputError
from treelearn._model.features.lookups import LookupModel
from treelearn._model.fitted import Fitted, unwrap
from treelearn._model.pipelines.model import PipelineModel
from treelearn._model.pipelines.precision import Undecided, find_float32_steps
from treelearn._model.pipelines.steps import Branches, Step, TargetEncoding
from treelearn._model.pipelines.transformers import (
    ENCODERS,
    SCALERS,
    Operation,
    convert_encoder,
    convert_imputer,
    in_float32,
    invert_scaler,
    list_scalings,
    make_arithmetic,
    saw_float32,
    standard_scaler_rounds_constants,
)
from treelearn._model.pipelines.wrappers import (
    Averaged,
    CurveCalibrated,
    Final,
    Isotonic,
    Predictor,
    Rescored,
    Sigmoid,
    TemperatureCalibrated,
    Thresholded,
    Transformed,
    TransformedTarget,
)
from treelearn._model.terms import Term

#: For each function that may undo the transform of a target, the operations that compute it.
_INVERSES: dict[Any, list[tuple[str, float]]] = {
    None: [],
    np.exp: [("exp", 1)],
    np.expm1: [("exp", 1), ("subtract", 1)],
    np.exp2: [("exp", math.log(2))],
    exp10: [("exp", math.log(10))],
}
_TRANSFORMERS = (*SCALERS, SimpleImputer, *ENCODERS)

# From version 1.10 on, scikit-learn calibrates a function of the probabilities, which depends on
# the method. Earlier versions calibrate the decision function wherever there is one.
_CALIBRATES_PROBABILITIES = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
_CALIBRATED_FUNCTIONS = {"isotonic": "identity", "sigmoid": "logit", "temperature": "log"}


def find_pipeline(model: Any, job: str) -> PipelineModel | None:
    """Return the model of a pipeline or a wrapper, or None for anything else.

    A search stands for its best estimator. `job` names the caller in an error.
    """
    model = unwrap(model)[0]
    if isinstance(found := getattr(model, "_pipeline", None), PipelineModel):
        return found
    return convert(model, job) if type(model) in _CONVERTERS else None


def convert(model: Any, job: str) -> PipelineModel:
    """Return the model of a pipeline, a wrapper or one of treelearn's estimators."""
    converter = _Converter(job, None)
    draft = converter.convert(model)
    if not converter.n_undecided:
        return draft
    return _Converter(job, find_float32_steps(draft, converter.scaled)).convert(model)


class _Converter:
    """The converter of one model, which notes what its first step knows of the table.

    The scalers that keep no record of their type are numbered, and `float32_steps` lists those
    that computed in float32. If it is None, an `Undecided` step follows each of them instead.
    """

    def __init__(self, job: str, float32_steps: Collection[int] | None) -> None:
        self.job, self.float32_steps = job, float32_steps
        self.n_undecided, self.scaled = 0, dict[Term, int]()
        self.table: tuple[int, ColumnLabels] | None = None
        #: Whether the last step that was converted returns a sparse matrix.
        self.is_sparse = False
        #: Whether it is known to return float32.
        self.is_float32 = False

    def convert(self, model: Any) -> PipelineModel:
        predictor = self.convert_predictor(model)
        assert self.table is not None
        return PipelineModel(type(unwrap(model)[0]).__name__, *self.table, predictor)

    def convert_predictor(self, model: Any) -> Predictor:
        model = unwrap(model)[0]
        if type(model) in _CONVERTERS:
            was_sparse, predictor = self.is_sparse, _CONVERTERS[type(model)](self, model)
            self.is_sparse = was_sparse
            return predictor
        if isinstance(found := getattr(model, "_pipeline", None), PipelineModel):
            self.table = self.table or (found.n_columns, found.column_labels)
            return found.predictor
        if not hasattr(model, "_fitted_model"):
            raise InputError(
                f"{self.job} cannot take the {type(model).__name__} in this model. The estimator "
                "that predicts must be one of treelearn's, which may be inside a search or a "
                f"{_list_names(_CONVERTERS)}."
            )
        fitted = Fitted.of(model)
        fitted.check_flat(self.job, takes_quantiles=True)
        return Final(self._copy(fitted))

    def _copy(self, fitted: Fitted) -> Any:
        self.table = self.table or (fitted.schema.n_columns, fitted.schema.labels)
        return fitted.copy_estimator()

    def convert_pipeline(self, pipeline: Pipeline) -> Predictor:
        steps = self._convert_steps(pipeline.steps[:-1])
        return Transformed(self.convert_predictor(pipeline.steps[-1][1]), steps)

    def convert_calibration(self, model: CalibratedClassifierCV) -> Predictor:
        check_is_fitted(model)
        classes, members = np.array(model.classes_), list[Predictor]()
        for each in model.calibrated_classifiers_:
            inner = self.convert_predictor(each.estimator)
            if _CALIBRATES_PROBABILITIES:
                inner = Rescored(inner, _CALIBRATED_FUNCTIONS[each.method])
            if each.method == "temperature":
                beta = float(each.calibrators[0].beta_)
                members.append(TemperatureCalibrated(inner, classes, beta))
                continue
            curves = [_convert_curve(curve, each.method) for curve in each.calibrators]
            # A fold may lack a class, and has one curve if it has two classes.
            positions = [classes.tolist().index(label) for label in each.estimator.classes_]
            positions = [1] if len(classes) == 2 else positions[: len(curves)]
            members.append(CurveCalibrated(inner, classes, curves, positions))
        return Averaged(members) if len(members) > 1 else members[0]

    def convert_fixed_threshold(self, model: FixedThresholdClassifier) -> Predictor:
        inner = self.convert_predictor(getattr(model, "estimator_", model.estimator))
        uses_decision = model.response_method == "decision_function"
        threshold = 0.5 * (not uses_decision) if model.threshold == "auto" else model.threshold
        return self._add_threshold(model, inner, threshold, model.pos_label)

    def convert_tuned_threshold(self, model: TunedThresholdClassifierCV) -> Predictor:
        check_is_fitted(model, "estimator_")
        inner = self.convert_predictor(model.estimator_)
        # The scorer keeps its positive class private, but a copy that every row passes predicts it.
        probe = copy.copy(model)
        probe.estimator_ = DummyClassifier().fit([[0], [0]], model.classes_)
        probe.response_method, probe.best_threshold_ = "predict_proba", -np.inf
        return self._add_threshold(model, inner, model.best_threshold_, probe.predict([[0]])[0])

    def _add_threshold(
        self, model: Any, inner: Predictor, threshold: float, label: Any
    ) -> Predictor:
        if inner.labels is None or inner.labels.n_classes != (2,):
            raise InputError(f"A {type(model).__name__} needs a classifier of two classes.")
        classes = inner.labels.classes[0].tolist()
        if label is not None and label not in classes:
            raise InputError(f"pos_label={label!r} is not one of the classes, {classes}.")
        uses_decision = model.response_method == "decision_function"
        if uses_decision and not hasattr(model, "decision_function"):
            raise InputError(f"The classifier in this {type(model).__name__} has no decisions.")
        positive = 1 if label is None else classes.index(label)
        return Thresholded(inner, float(threshold), positive, uses_decision)

    def convert_target(self, model: TransformedTargetRegressor) -> Predictor:
        check_is_fitted(model)
        inner = self.convert_predictor(model.regressor_)
        # The shape of y is private, but a copy around a constant regressor shows it.
        probe = copy.copy(model)
        probe.regressor_ = DummyRegressor().fit([[0]], [0])
        probe.transformer_ = FunctionTransformer()
        is_2d = np.ndim(probe.predict([[0]])) == 2
        return TransformedTarget(inner, self._invert(model.transformer_), is_2d)

    def _invert(self, transformer: Any) -> list[Step]:
        """Return the steps of a transformer's ``inverse_transform``."""
        kind = type(transformer)
        if kind is Pipeline:
            parts = [each for _, each in transformer.steps if each not in (None, "passthrough")]
            return [step for each in reversed(parts) for step in self._invert(each)]
        if kind in SCALERS:
            return invert_scaler(transformer)
        name = kind.__name__
        if kind is FunctionTransformer:
            if transformer.inverse_func in _INVERSES and not transformer.inv_kw_args:
                return [make_arithmetic(*each) for each in _INVERSES[transformer.inverse_func]]
            name = f"inverse_func={getattr(transformer.inverse_func, '__name__', 'a function')}"
        raise InputError(
            f"{self.job} cannot take a TransformedTargetRegressor with {name}. It takes the "
            "inverse functions numpy.exp, numpy.expm1, numpy.exp2 and scipy.special.exp10, and a "
            f"{_list_names(SCALERS)}."
        )

    def _convert_steps(self, named: list[tuple[str, Any]]) -> list[Step]:
        return [step for name, each in named for step in self._convert_step(name, each)]

    def _convert_step(self, name: str, step: Any) -> list[Step]:
        step = unwrap(step)[0]
        kind = type(step)
        if step is None or kind is str or (kind is FunctionTransformer and step.func is None):
            return []
        if kind is Pipeline:
            return self._convert_steps(step.steps)
        if hasattr(step, "_fitted_model") and isinstance(Fitted.of(step).model, LookupModel):
            return [TargetEncoding(self._copy(Fitted.of(step)))]
        if kind is not ColumnTransformer and kind not in _TRANSFORMERS:
            raise InputError(
                f"{self.job} cannot take the step {name!r}, which is a {kind.__name__}. A step "
                f"must be a CatEncoder, {_list_names([ColumnTransformer, *_TRANSFORMERS])}."
            )
        check_is_fitted(step)
        names = getattr(step, "feature_names_in_", None)
        self.table = self.table or (step.n_features_in_, None if names is None else tuple(names))
        if kind is ColumnTransformer:
            return [self._convert_branches(step)]
        if kind in SCALERS:
            rounds = kind is StandardScaler and standard_scaler_rounds_constants()
            operations = list_scalings(step, is_sparse=self.is_sparse)
            return self._scale(operations, saw_float32(step), rounds and not self.is_sparse)
        self.is_sparse = getattr(step, "sparse_output", self.is_sparse)
        self.is_float32 = self.is_float32 and kind is SimpleImputer
        return [convert_imputer(step) if kind is SimpleImputer else convert_encoder(step)]

    def _scale(
        self, operations: list[Operation], is_float32: bool | None, rounds_constants: bool
    ) -> list[Step]:
        """Return the steps for some operations. `is_float32` is None if that is not recorded."""
        last: list[Step] = []
        if is_float32 is None and operations and operations[-1][0] in ("multiply", "divide"):
            self.n_undecided += 1
            if self.float32_steps is None:
                scales = np.array(operations[-1][1], np.float64)
                last = [Undecided(self.n_undecided, scales, self.scaled)]
            is_float32 = self.n_undecided in (self.float32_steps or ())
        self.is_float32 = bool(is_float32)
        if is_float32:
            operations = in_float32(operations, rounds_constants=rounds_constants)
        return [*(make_arithmetic(*each) for each in operations), *last]

    def _convert_branches(self, step: ColumnTransformer) -> Step:
        selections, branches, was_sparse = [], [], self.is_sparse
        for name, transformer, columns in step.transformers_:
            if transformer == "drop" or not (selection := _locate(step, columns)):
                continue
            self.is_sparse, self.is_float32 = was_sparse, False
            steps = self._convert_step(name, transformer)
            if (weight := (step.transformer_weights or {}).get(name)) is not None:
                steps += self._scale([("multiply", weight)], self.is_float32, rounds_constants=True)
            selections.append(selection)
            branches.append(steps)
        self.is_sparse, self.is_float32 = step.sparse_output_, False
        return Branches(selections, branches)


_CONVERTERS: dict[type, Callable[[_Converter, Any], Predictor]] = {
    Pipeline: _Converter.convert_pipeline,
    CalibratedClassifierCV: _Converter.convert_calibration,
    FixedThresholdClassifier: _Converter.convert_fixed_threshold,
    TunedThresholdClassifierCV: _Converter.convert_tuned_threshold,
    TransformedTargetRegressor: _Converter.convert_target,
}


def _convert_curve(curve: Any, method: str) -> Sigmoid | Isotonic:
    if method == "sigmoid":
        return Sigmoid(-float(curve.a_), -float(curve.b_))
    if method != "isotonic":
        raise InputError(f"A calibration with method={method!r} cannot be exported or saved.")
    return Isotonic(np.array(curve.X_thresholds_, float), np.array(curve.y_thresholds_, float))


def _locate(step: ColumnTransformer, columns: Any) -> list[int]:
    """Return the positions of the columns that a ``ColumnTransformer`` selects for a branch."""
    positions = np.arange(step.n_features_in_)
    position_of = {name: at for at, name in enumerate(getattr(step, "feature_names_in_", ()))}
    if isinstance(columns, slice):
        if isinstance(columns.start, str) or isinstance(columns.stop, str):
            # A slice of names includes its end.
            stop = None if columns.stop is None else position_of[columns.stop] + 1
            columns = slice(position_of.get(columns.start), stop, columns.step)
        return positions[columns].tolist()
    # scikit-learn 1.6 holds the remainder in a list that warns when it is indexed.
    columns = np.atleast_1d(columns.data if isinstance(columns, UserList) else columns).tolist()
    if not columns or isinstance(columns[0], str):
        return [position_of[name] for name in columns]
    return positions[columns].tolist()


def _list_names(classes: Any) -> str:
    *others, last = (cls.__name__ for cls in classes)
    return f"{', '.join(others)} or {last}"
