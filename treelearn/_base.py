"""The base classes of the estimators.

They read tables, undo a fit that fails, and turn an estimator into the state that pickles and saved
files hold. ``doc/format.rst`` specifies that state.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from treelearn._data.directions import find_constrained
from treelearn._data.free_text import mark_free_text
from treelearn._data.group_names import ignore_group_names
from treelearn._data.labels import Labels
from treelearn._data.names import check_input_names
from treelearn._data.ordering import finalize_encodings
from treelearn._data.parameters import Constraint, check_parameters
from treelearn._data.peer_names import check_names, with_name_check
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._data.targets import warn_if_mostly_distinct
from treelearn._data.training import TrainingData, read_training_data
from treelearn._model.cascade import Cascade
from treelearn._model.features.lookups import LookupModel
from treelearn._model.model import Model
from treelearn._model.quantile_forest import QuantileModel
from treelearn._model.rules import RuleModel
from treelearn._model.scans import Scans
from treelearn._model.survival_forest import SurvivalForestModel
from treelearn._model.votes import pick_classes, split_outputs

STATE_VERSION = 2
#: For the stored key of each private attribute, the attribute's name. A key never changes: to
#: rename an attribute, change only the right side. Parameters and public fitted attributes are
#: stored under their own names, which never change either. ``tests/storage/test_format.py`` lists
#: every key, so that no attribute joins the format unnoticed.
ATTRIBUTE_OF_KEY = {
    "_categorical": "_categorical",
    "_seed": "_seed",
    "_mix": "_preset",
    "_n_lookups": "_n_active_derived",
    "_unshifted_base": "_unshifted_base",
    "_baseline": "_baseline",
    "_bags": "_bag_digest",
    "_samples": "_samples",
    "_n_wanted": "_leaf_budget",
    "_others": "_learners",
    "_passes_arrays": "_passes_arrays",
    "_leaf_numbers": "_leaf_numbers",
    "_subsamples": "_subsamples",
}
#: For the "type" of a stored model, the class that reads it.
_MODEL_TYPES: dict[str, Any] = {
    "trees": Model,
    "quantile_trees": QuantileModel,
    "survival_trees": SurvivalForestModel,
    "rules": RuleModel,
    "cascade": Cascade,
    "scans": Scans,
    "lookups": LookupModel,
}
#: For each public estimator class, the name of the public module that exports it.
_PUBLIC_MODULES: dict[type, str] = {}


class TreeEstimator(BaseEstimator):
    """The base of every estimator. Fitting sets `_model`, and a classifier's `_labels`."""

    #: For each parameter, the values that it accepts.
    _constraints: ClassVar[Mapping[str, Constraint]]
    #: Whether ordered categories stay categorical, for a learner that has its own use for them.
    _keeps_ordered_categories: ClassVar[bool] = False
    #: Up to this many ordered categories, or whole numbers in text, always stay categorical.
    _max_kept_categories: ClassVar[int] = 0
    #: Whether a column that only names the group is categorical. Otherwise it is ignored.
    _encodes_group_names: ClassVar[bool] = False
    _model: Model
    _labels: Labels
    classes_: Any
    categorical_features: Any
    random_state: Any

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each input column's fraction of the gain of all splits."""
        return self._fitted_model().importances()

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn. Another library's name gets an error that gives ours.

        Parameters
        ----------
        **params : dict
            The new values, by name.

        Returns
        -------
        self
        """
        check_names(type(self), "__init__", params)
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle a public class by its public name, and a user's subclass in the usual way."""
        if (module := _PUBLIC_MODULES.get(type(self))) is None:
            return super().__reduce_ex__(protocol)
        return sys.modules[module]._new_estimator, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """Return the state as plain values and arrays, so that a pickle names no private class.

        Whatever a user, a subclass or scikit-learn has put on the estimator is kept as it is.
        """
        key_of = {name: key for key, name in ATTRIBUTE_OF_KEY.items()}
        attributes = {key_of.get(name, name): value for name, value in vars(self).items()}
        model, labels = attributes.pop("_model", None), attributes.pop("_labels", None)
        if labels is not None:
            del attributes["classes_"]
        return {
            "version": STATE_VERSION,
            "attributes": attributes,
            "model": None if model is None else model.to_state(),
            "labels": None if labels is None else labels.to_state(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > STATE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {state['version']}, but this "
                f"treelearn reads formats up to {STATE_VERSION}. Upgrade treelearn."
            )
        # A parameter that is newer than the stored model takes its default.
        self.__dict__.update(public_class(self).__init__.__kwdefaults__)
        for key, value in state["attributes"].items():
            self.__dict__[ATTRIBUTE_OF_KEY.get(key, key)] = value
        if state["model"] is not None:
            self._model = _MODEL_TYPES[state["model"]["type"]].from_state(state["model"])
        if state["labels"] is not None:
            self._set_labels(Labels.from_state(state["labels"]))

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters, and undo whatever a failed or interrupted fit has set."""
        check_parameters(self, self._constraints)
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _read_training_data(
        self, X: Any, y: Any, sample_weight: Any, **options: Any
    ) -> TrainingData:
        """Read the rows of a fresh fit, and learn their columns and classes.

        The options are those of `read_training_data`.
        """
        data = self._read_rows(X, y, sample_weight, **options)
        constrained = find_constrained(self._monotonic_constraints(), data.schema)
        data = mark_free_text(data, self._text_features(), self.categorical_features, constrained)
        data = finalize_encodings(
            data,
            constrained,
            keeps_categories=self._keeps_ordered_categories,
            max_kept=self._max_kept_categories,
        )
        data = ignore_group_names(data, X, constrained, as_categories=self._encodes_group_names)
        check_input_names(self, X, reset=True)
        self._categorical = self._list_categorical()
        if data.labels is not None:
            warn_if_mostly_distinct(max(data.labels.n_classes), data.total_size)
            self._set_labels(data.labels)
        return data

    def _read_like(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema, **options: Any
    ) -> TrainingData:
        """Read validation or warm-start rows, by the columns and classes of the first fit."""
        check_input_names(self, X, reset=False)
        labels = getattr(self, "_labels", None)
        return self._read_rows(X, y, sample_weight, schema=schema, labels=labels, **options)

    def _read_rows(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> TrainingData:
        return read_training_data(
            X,
            y,
            sample_weight,
            categorical_features=self.categorical_features,
            is_classifier=self._has_classes(y),
            class_weight=self._row_class_weight(),
            **options,
        )

    def _has_classes(self, y: Any) -> bool:
        """Return whether `y` holds class labels. A transformer decides by looking at it."""
        return is_classifier(self)

    def _row_class_weight(self) -> Any:
        """Return the class weights that are multiplied into the rows' weights as they are read."""
        return getattr(self, "class_weight", None)

    def _monotonic_constraints(self) -> Any:
        """Return the ``monotonic_cst`` of the trees, which AdaBoost keeps in its `estimator`."""
        return getattr(getattr(self, "estimator", self), "monotonic_cst", None)

    def _text_features(self) -> Any:
        """Return which columns are free text: "auto", None, or a selection of columns."""
        return None

    def _list_categorical(self) -> Any:
        """Return `categorical_features` as a plain value or list, which ``==`` can compare."""
        return np.asarray(self.categorical_features, dtype=object).tolist()

    def _check_resumable(self, n_wanted: int, n_fitted: int, name: str = "n_estimators") -> None:
        """Refuse a warm start that changes the categorical columns or asks for a smaller model."""
        if self._list_categorical() != self._categorical:
            raise ValueError(
                "With warm_start=True, categorical_features must stay as it was at the first fit: "
                f"{self._categorical!r}."
            )
        if n_wanted < n_fitted:
            raise ValueError(
                f"With warm_start=True, {name}={n_wanted} must be at least the {n_fitted} "
                "that the model has."
            )

    def _store_parameters(self, arguments: Mapping[str, Any]) -> None:
        """Set an attribute for each argument of ``__init__``, given its ``locals()``."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _set_labels(self, labels: Labels) -> None:
        self._labels = labels
        self.classes_ = labels.classes[0] if len(labels.classes) == 1 else labels.classes

    def _fitted_model(self) -> Model:
        """Return the model, or raise scikit-learn's NotFittedError."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _read_table(self, X: Any) -> Table:
        """Encode rows for prediction. A table that is encoded already passes through."""
        schema = self._fitted_model().schema
        if isinstance(X, Table):
            return X
        check_input_names(self, X, reset=False)
        return schema.read(X)

    def _draw_seed(self) -> int:
        """Return the integer from which all the randomness of a fit derives."""
        # An integer is used as it is: seeding a RandomState takes as long as fitting a small tree.
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))


class TreeList:
    """A mixin that makes an ensemble a sequence of its `estimators_`, as in scikit-learn."""

    @property
    def estimators_(self) -> Sequence[Any]:
        raise NotImplementedError

    def __bool__(self) -> bool:
        # Python would otherwise call __len__, which raises before the ensemble is fitted.
        return True

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


class ProbabilityClassifier(ClassifierMixin):
    """A mixin for a classifier whose model gives class probabilities, one output after another."""

    _labels: Labels
    _fitted_model: Callable[[], Model]
    _predict_values: Callable[[Any], NDArray[np.float64]]

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class, or the first of equally probable ones.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Labels of the type that was given to ``fit``.
        """
        values = self._predict_values(X)
        return self._labels.decode(pick_classes(values, self._labels.n_classes))

    def predict_proba(self, X: Any) -> Any:
        """Predict each class's probability, from the training rows that reached the same leaves.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
            Columns follow ``classes_``.
        """
        return self._by_output(self._predict_values(X))

    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
            Minus infinity for a class that those leaves lack.
        """
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._predict_values(X)))

    def _by_output(self, values: NDArray[np.float64]) -> Any:
        """Return one array for a single output, or a list with an array for each of several."""
        n_classes = self._labels.n_classes
        return split_outputs(values, n_classes) if len(n_classes) > 1 else values

    def _count_classes(self) -> Any:
        """Return the number of classes, or for several outputs an array of such numbers."""
        self._fitted_model()
        n_classes = self._labels.n_classes
        return n_classes[0] if len(n_classes) == 1 else np.array(n_classes)


def register_public_classes(module: str, exported: Iterable[Any]) -> None:
    """Record which estimator classes a public module exports, and ignore its other exports.

    The module must define ``_new_estimator(name)``, which the pickles of those classes call. Their
    constructors and ``fit`` also learn to answer other libraries' parameter names with ours.
    """
    for cls in exported:
        if isinstance(cls, type) and issubclass(cls, TreeEstimator):
            _PUBLIC_MODULES[cls] = module
            for method in ("__init__", "fit"):
                setattr(cls, method, with_name_check(cls, method))


def public_class(estimator: TreeEstimator) -> Any:
    """Return the class in ``treelearn.__all__`` that the estimator is of, or derives from.

    For a Dask estimator, this is the class that trains on one machine.
    """
    return next(cls for cls in type(estimator).__mro__ if _PUBLIC_MODULES.get(cls) == "treelearn")
