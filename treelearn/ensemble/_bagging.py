"""The base classes of random forests and extra trees: fitting, out-of-bag results and prediction.

A tree's *bag* is its sample of the rows. Bags are not stored, but drawn again from the trees' seeds
whenever out-of-bag results are needed.
"""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import RegressorMixin, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from treelearn import _settings
from treelearn._base import ProbabilityClassifier, TreeList
from treelearn._data.heavy_rows import shrink_heavy_rows
from treelearn._data.identifiers import check_distinct_labels
from treelearn._data.parameters import (
    CALLABLE,
    CLASS_WEIGHT,
    N_JOBS,
    Boolean,
    Constraint,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.targets import check_outputs
from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._model.votes import pick_classes
from treelearn._runtime.seeds import derive_seed
from treelearn._train.bagging.bagging import (
    BaggingContext,
    Floats,
    rank_usable,
    run_jobs,
)
from treelearn._train.bagging.bags import Bags
from treelearn._train.bagging.leaf_contents import GrownTrees
from treelearn._train.bagging.out_of_bag import OutOfBag
from treelearn._train.bagging.samples import list_samples, record_samples
from treelearn._train.cart.output_units import equalize_units
from treelearn._train.cart.settings import CartSettings
from treelearn.ensemble._by_output import ProbabilitiesByOutput
from treelearn.ensemble._callbacks import CallbackMixin, FitReporter
from treelearn.ensemble._lazy_trees import LazyTrees
from treelearn.tree._binary import BinaryTrees
from treelearn.tree._cart import CARTClassifier, CARTRegressor

_OUT_OF_BAG_RESULTS = (
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
    "oob_importances_",
    "oob_importances_std_",
)


class BaseForest(CallbackMixin, TreeList, BinaryTrees):
    """A forest of CARTs, each of which grows independently on its own bag."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BinaryTrees._constraints,
        "n_estimators": Integer(1, 2**31 - 1),
        "bootstrap": Boolean(),
        "max_samples": OneOf(None) | Integer(1) | Real(0, open_low=True),
        "oob_score": Boolean() | CALLABLE,
        "oob_importances": Boolean(),
        "ccp_alpha": Real(0),
        "warm_start": Boolean(),
        "n_jobs": N_JOBS,
        "verbose": Boolean() | Integer(0),
    }
    #: This is the trees' `splitter`: "best" in a random forest, and "random" in extra trees.
    _splitter: ClassVar[str]
    _is_multi_output: ClassVar[bool] = True
    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    oob_importances: bool
    ccp_alpha: float
    warm_start: bool
    n_jobs: int | None
    verbose: int
    n_outputs_: int
    #: This is a digest of all that decides a bag apart from its seed, and the index of the first
    #: tree to which it applies. After a warm start on other rows, earlier bags cannot be redrawn.
    _bag_digest: tuple[str, int]
    #: This is what `list_samples` needs to draw the bags again. Format 1 lacks it.
    _samples: dict[str, Any]

    @property
    def estimator(self) -> Any:
        """An unfitted CART that has the parameters of the forest's trees."""
        cls = CARTClassifier if is_classifier(self) else CARTRegressor
        tree_parameters = {
            name: value for name, value in self.get_params().items() if name in cls._constraints
        }
        if tree_parameters.get("class_weight") == "balanced_subsample":
            tree_parameters["class_weight"] = "balanced"
        return cls(**tree_parameters, splitter=self._splitter)

    @property
    def estimator_(self) -> Any:
        """The same as `estimator`, once the forest is fitted."""
        self._fitted_model()
        return self.estimator

    @property
    def estimators_(self) -> Any:
        """The trees, as a new list of fitted CARTs. Changing it does not change the forest."""
        return LazyTrees(self, self.estimator)

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew, in ascending order. They are drawn again at each use."""
        n_trees, record = self._fitted_model().forest.n_trees, vars(self).get("_samples")
        if n_unknown := record["first_tree"] if record else n_trees:
            raise AttributeError(
                f"This forest has no estimators_samples_, because the rows of its first {n_unknown}"
                " trees are not known. Those trees come from before a warm start on other rows, or "
                "from a model that an earlier release stored."
            )
        seeds = (derive_seed(self._seed, index) for index in range(n_trees))
        return list_samples(self._samples, seeds)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._is_multi_output
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target, paired with the rows by position. A quantile forest takes one output.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts, or relative weights; see :doc:`/input`. Rows are drawn in proportion to them,
            but a tree makes only as many draws as the table has rows.

        Returns
        -------
        self
        """
        with self._fitting():
            self._check_sampling()
            earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
            data = self._read_input(X, y, sample_weight, earlier)
            context = self._make_context(data)
            check_distinct_labels(data, self.n_estimators * _bound_nodes(data, context.settings))
            digest, n_earlier = context.digest_draws(), earlier.forest.n_trees if earlier else 0
            if not earlier or digest != self._bag_digest[0]:
                self._bag_digest = digest, n_earlier
            record = vars(self).get("_samples") if earlier else None
            self._samples = record_samples(data, context, record, n_earlier)
            self.n_outputs_ = data.targets.shape[1]
            self.max_features_ = context.settings.max_features
            for name in _OUT_OF_BAG_RESULTS:
                self.__dict__.pop(name, None)
            seeds = [derive_seed(self._seed, index) for index in range(self.n_estimators)]
            with self._reporting(X, y, sample_weight=sample_weight) as reporter:
                self._grow_trees(data, context, seeds, earlier, reporter)
                # A callback may have stopped the fit early.
                seeds = seeds[: self._model.forest.n_trees]
                self._set_out_of_bag_results(
                    OutOfBag(data, context, self._model, seeds, self._bag_digest[1], self.n_jobs)
                )
        return self

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            The leaves' node numbers, counted within each tree.
        """
        return self._fitted_model().find_leaves(self._read_table(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[csr_matrix, NDArray[np.int64]]:
        """Find the nodes that each row passes through, in all trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            An entry is 1 if the row passes through the node.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            The column at which each tree starts, and at which the last one ends.
        """
        model = self._fitted_model()
        return model.trace_paths(self._read_table(X), self.n_jobs), model.forest.roots()

    def _check_sampling(self) -> None:
        for name in () if self.bootstrap else ("max_samples", "oob_score", "oob_importances"):
            if getattr(self, name):
                raise ValueError(f"{name} is only available if bootstrap=True.")

    def _read_input(
        self, X: Any, y: Any, sample_weight: Any, earlier: Model | None
    ) -> TrainingData:
        """Read the rows of a fresh fit, or those of a warm start from an `earlier` model."""
        if earlier is None:
            data = self._read_training_data(X, y, sample_weight, multi_output=self._is_multi_output)
            self._seed = self._draw_seed()
            return data
        self._check_resumable(self.n_estimators, earlier.forest.n_trees)
        data = self._read_like(
            X, y, sample_weight, earlier.schema, multi_output=self._is_multi_output
        )
        check_outputs(data.targets.shape[1], self.n_outputs_)
        if self.n_estimators == earlier.forest.n_trees:
            warnings.warn(
                "A warm start adds no trees unless n_estimators is increased.",
                UserWarning,
                stacklevel=4,
            )
        return data

    def _make_context(self, data: TrainingData) -> BaggingContext:
        """Rank the table, and gather everything that the trees need apart from their seeds."""
        ranks, columns = rank_usable(data, self.max_bins, self.n_jobs)
        settings = replace(
            self._read_settings(shrink_heavy_rows(data), self._splitter),
            columns=columns,
            max_features=_settings.count_features(self.max_features, max(len(columns), 1)),
        )
        bags = Bags.of(data, BootstrapSampler.of(data, ranks, columns), self._row_class_weight())
        data, output_factors = equalize_units(data)
        return replace(
            BaggingContext.of(data, ranks, bags, settings),
            output_factors=output_factors,
            sampling="bootstrap" if self.bootstrap else "take_all",
            max_samples=self.max_samples,
            balances_each_bag=getattr(self, "class_weight", None) == "balanced_subsample",
            ccp_alpha=self.ccp_alpha,
        )

    def _grow_trees(
        self,
        data: TrainingData,
        context: BaggingContext,
        seeds: list[int],
        earlier: Model | None,
        reporter: FitReporter,
    ) -> None:
        """Grow a tree for each seed that an `earlier` model has not used, and set `_model`."""
        combine: Any = "majority" if getattr(self, "voting", None) == "hard" else "mean"
        seeds = seeds[earlier.forest.n_trees :] if earlier else seeds
        if earlier and not seeds:
            self._model = replace(earlier, combine=combine)
            return

        def store(estimator: BaseForest, trees: Iterable[Forest]) -> None:
            forest = Forest.concatenate(trees, len(seeds))
            base, n_classes = np.zeros(forest.value.shape[1]), context.settings.n_classes
            model = Model(data.schema, forest, base, combine=combine, n_classes=n_classes)
            grown = GrownTrees(data, context, model, seeds[: forest.n_trees], self.n_jobs)
            estimator._model = estimator._add_trees(earlier, grown)

        jobs, label = [(seed,) for seed in seeds], type(self).__name__ if self.verbose else None
        trees = run_jobs(BaggingContext.grow, (context,), jobs, context.n_cells, self.n_jobs, label)
        store(self, reporter.follow("tree", store, trees, len(seeds)))

    def _add_trees(self, earlier: Any, grown: GrownTrees) -> Model:
        """Return the model of the new trees, after those of an `earlier` model if there is one."""
        if earlier is None:
            return grown.model
        return replace(grown.model, forest=Forest.concatenate([earlier.forest, grown.model.forest]))

    def _set_out_of_bag_results(self, out_of_bag: OutOfBag) -> None:
        """Set the ``oob_`` attributes that are asked for."""
        if out_of_bag.n_unknown and (self.oob_score or self.oob_importances):
            cause = (
                f"The first {out_of_bag.n_unknown} trees drew from other rows, or in another way, "
                "so what they left out is not known."
            )
            if out_of_bag.n_unknown == len(out_of_bag.seeds):
                raise ValueError(f"{cause} Out-of-bag results need new trees.")
            warnings.warn(f"{cause} Out-of-bag results use the others.", UserWarning, stacklevel=4)
        if self.oob_score:
            data = replace(out_of_bag.data, sizes=out_of_bag.context.bags.rates)
            values = self._predict_out_of_bag(out_of_bag)
            rows = np.flatnonzero(~np.isnan(values[:, 0]))
            _check_left_out(len(rows), len(values))
            by_input_row = np.full((data.n_input_rows, values.shape[1]), np.nan)
            by_input_row[slice(None) if data.kept_rows is None else data.kept_rows] = values
            self._score_out_of_bag(by_input_row, values[rows], data.take(rows))
        if self.oob_importances:
            error_increases = out_of_bag.measure_importances()
            _check_left_out(len(error_increases), len(error_increases))
            self.oob_importances_ = error_increases.mean(axis=0)
            self.oob_importances_std_ = error_increases.std(axis=0)

    def _predict_out_of_bag(self, out_of_bag: OutOfBag) -> Floats:
        """Return each training row's prediction by the trees that left it out, or else NaN."""
        return out_of_bag.predict()

    def _score_out_of_bag(self, by_input_row: Floats, values: Floats, data: TrainingData) -> None:
        """Store the out-of-bag predictions and their score.

        `by_input_row` has a prediction or NaN for every row that was given to ``fit``. `values` and
        `data` cover only the rows that some tree left out.
        """
        raise NotImplementedError

    def _predict_values(self, X: Any) -> Floats:
        return self._fitted_model().predict_raw(self._read_table(X), self.n_jobs)


def _bound_nodes(data: TrainingData, settings: CartSettings) -> float:
    """Return the most nodes that a tree can have."""
    n_leaves = min(
        data.table.n_rows,
        data.total_size / max(settings.min_leaf_size, 1),
        settings.max_leaves or np.inf,
        2 ** min(settings.max_depth or 64, 64),
    )
    return 2 * n_leaves


def _check_left_out(n_left_out: int, n_rows: int) -> None:
    """Raise if no row was ever out of bag, and warn if only some were."""
    if n_left_out == 0:
        raise ValueError("Every tree drew every row, so none is out of bag. Use more trees.")
    if n_left_out < n_rows:
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {n_rows - n_left_out:,} of the "
            f"{n_rows:,} rows. They get NaN, and oob_score_ leaves them out. A heavy row "
            "is drawn by nearly every tree. For other rows, use more trees.",
            UserWarning,
            stacklevel=5,
        )


class ForestClassifier(ProbabilityClassifier, BaseForest):
    """A forest that averages its trees' class probabilities, or counts their votes."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BaseForest._constraints,
        "criterion": CARTClassifier._constraints["criterion"],
        "class_weight": CLASS_WEIGHT | OneOf("balanced_subsample"),
        "voting": OneOf("soft", "hard"),
    }

    @property
    def n_classes_(self) -> Any:
        """The number of classes of each output."""
        return self._count_classes()

    @property
    def oob_decision_function_(self) -> Any:
        """Each row's probabilities from the trees that did not draw it."""
        if (stored := vars(self).get("oob_decision_function_")) is None:
            raise AttributeError("oob_decision_function_ exists after a fit with oob_score=True.")
        can_stack = isinstance(stored, list) and len({each.shape for each in stored}) == 1
        return ProbabilitiesByOutput(stored) if can_stack else stored

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _row_class_weight(self) -> Any:
        """Return the table's class weights. Under "balanced_subsample", each bag refines them."""
        class_weight = super()._row_class_weight()
        return "balanced" if class_weight == "balanced_subsample" else class_weight

    def _score_out_of_bag(self, by_input_row: Floats, values: Floats, data: TrainingData) -> None:
        self.__dict__["oob_decision_function_"] = self._by_output(by_input_row)
        predicted = pick_classes(values, self._labels.n_classes)
        if callable(self.oob_score):
            self.oob_score_ = self.oob_score(*map(self._labels.decode, (data.targets, predicted)))
        else:
            is_right = (predicted == data.targets).all(axis=1)
            self.oob_score_ = float(np.average(is_right, weights=data.sizes))


class ForestRegressor(RegressorMixin, BaseForest):
    """A forest that averages its trees' predictions."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BaseForest._constraints,
        "criterion": CARTRegressor._constraints["criterion"],
    }

    def predict(self, X: Any) -> Floats:
        """Predict the mean of the trees' predictions.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._squeeze_outputs(self._predict_values(X))

    def _squeeze_outputs(self, values: Floats) -> Floats:
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _score_out_of_bag(self, by_input_row: Floats, values: Floats, data: TrainingData) -> None:
        self.oob_prediction_ = self._squeeze_outputs(by_input_row)
        pair = self._squeeze_outputs(data.targets), self._squeeze_outputs(values)
        is_custom = callable(self.oob_score)
        self.oob_score_ = (
            self.oob_score(*pair) if is_custom else r2_score(*pair, sample_weight=data.sizes)
        )
