"""Replace categories by their mean targets."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from treelearn import _settings
from treelearn._base import TreeEstimator
from treelearn._data.errors import InputError, show
from treelearn._data.groups import check_several_groups, read_groups
from treelearn._data.limits import check_limit
from treelearn._data.names import check_input_features, class_suffixes
from treelearn._data.parameters import (
    ARRAY_LIKE,
    CATEGORICAL_FEATURES,
    RANDOM_STATE,
    SPLITTER,
    Boolean,
    Constraint,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.passthrough import OutputColumn, join_as_array, join_as_frame, pass_through
from treelearn._data.readers.containers import as_frame
from treelearn._data.readers.sources import open_source
from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.folds import keep_groups_together
from treelearn._data.sampling.splitting import (
    Folds,
    Splits,
    UserSplits,
    find_first_rows,
    split_rows,
)
from treelearn._data.schema import Schema
from treelearn._data.targets import has_classes
from treelearn._data.training import TrainingData
from treelearn._model.features.lookups import (
    MAX_COMBINATIONS,
    Categories,
    Floats,
    LookupModel,
    PartReader,
    count_combinations,
)
from treelearn._train.features.combinations import list_parts
from treelearn._train.features.target_encoding import Order, Rows, Scheme, TargetStatistics


class CatEncoder(TransformerMixin, TreeEstimator):
    """Replace each category by its mean target, and pass the other columns through.

    A category becomes ``(sum of y + smoothing * prior) / (count + smoothing)``. Missing values
    form a category, and a category that was not seen in training is encoded as missing.
    ``fit_transform`` keeps a row's label out of the encoding of that row, of its copies and of its
    group, and so differs from ``fit`` followed by ``transform``.

    Parameters
    ----------
    scheme : {"ordered", "sequential", "kfold", "in_sample"}, default="ordered"
        The rows from which ``fit_transform`` encodes a row: those before it in random orders, those
        before it in the table (for time series), those of the other folds, or all. The last leaks
        the row's label, and a model that is trained on the result will overfit.
    n_permutations : int, default=4
        The number of random orders to average. Hundreds approach leave-one-out, which leaks.
    cv : int, splitter or list of (train, test) indices, default=5
        The folds of ``"kfold"``. A row that is in no test set gets the prior.
    smoothing : float, default=1.0
        The weight of the prior, as a number of rows.
    prior : float or array-like of shape (n_classes,), default=None
        The value towards which the means are shrunk. None takes the mean target. With two classes,
        the prior is the probability of the second.
    counts : bool, default=False
        Add a column with each category's weight in the training rows. ``fit_transform`` estimates
        it without a row's own weight, which may depend on its label.
    combinations : "pairs" or list of lists of columns, default=None
        Also encode these sets, given by name or position, or all pairs of categorical columns.
        A numeric column of more than 32 values is first cut into 8 bins.
    target_type : {"auto", "binary", "multiclass", "continuous"}, default="auto"
        Three or more classes take a column each. ``"auto"`` reads numbers as classes if they are
        whole and have at most 100 values, unless most rows have a value of their own.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Categorical columns are always encoded, and so is text unless it is read as numbers or
        dates. Give names, positions or a mask to encode other columns too.
    random_state : int or RandomState, default=None
        The seed for the orders and the folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, unless the target is continuous.
    prior_ : ndarray of shape (1,) or (n_classes,)
        The encoding of a category that has no training rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any.

    Examples
    --------
    >>> from treelearn import CatEncoder
    >>> X = [["Oslo", 31], ["Oslo", 45], ["Oslo", 28], ["Lima", 52]]
    >>> encoder = CatEncoder().fit(X, ["buys", "buys", "leaves", "leaves"])
    >>> encoder.transform([["Lima", 40], ["Pune", 40]]).tolist()
    [[0.75, 40.0], [0.5, 40.0]]
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "scheme": OneOf("ordered", "sequential", "kfold", "in_sample"),
        "n_permutations": Integer(1, 1000),
        "cv": Integer(2) | SPLITTER,
        "smoothing": Real(0),
        "prior": OneOf(None) | Real(-np.inf, open_low=True) | ARRAY_LIKE,
        "counts": Boolean(),
        "combinations": OneOf(None, "pairs") | ARRAY_LIKE,
        "target_type": OneOf("auto", "binary", "multiclass", "continuous"),
        "categorical_features": CATEGORICAL_FEATURES,
        "random_state": RANDOM_STATE,
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _keeps_ordered_categories = _encodes_group_names = True
    # A mean target serves a few whole numbers in text, such as grades, as well as their values do.
    _max_kept_categories = 32
    scheme: str
    n_permutations: int
    cv: Any
    smoothing: float
    prior: Any
    counts: bool
    combinations: Any
    target_type: str
    _model: Any

    def __init__(
        self,
        *,
        scheme: str = "ordered",
        n_permutations: int = 4,
        cv: Any = 5,
        smoothing: float = 1.0,
        prior: Any = None,
        counts: bool = False,
        combinations: Any = None,
        target_type: str = "auto",
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    @property
    def feature_importances_(self) -> NoReturn:
        raise AttributeError("A CatEncoder has no trees, and so no feature_importances_.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn each category's mean target.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix.
        y : array-like of shape (n_samples,)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Small whole numbers count as copies of the row, and other weights are relative.
        groups : array-like of shape (n_samples,), default=None
            An id of any type for each row, such as its customer. A column that only names the group
            is encoded as categories even if it holds numbers, so every new group gets the prior.

        Returns
        -------
        self
        """
        with self._fitting():
            self._fit_lookups(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Any:
        """Fit, and encode each training row from the rows that ``scheme`` lets it see.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix.
        y : array-like of shape (n_samples,)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Small whole numbers count as copies of the row, and other weights are relative.
        groups : array-like of shape (n_samples,), default=None
            An id of any type for each row, such as its customer. A row is encoded only from the
            rows of other groups, so a column that only names the group becomes the prior.

        Returns
        -------
        table of shape (n_samples, n_columns)
            The encoded table, in the form that :meth:`transform` returns.
        """
        with self._fitting():
            data, statistics, all_codes = self._fit_lookups(X, y, sample_weight, groups)
            hides_labels = self.scheme != "in_sample"
            if data.kept_rows is not None:
                # Rows of weight 0 were left out of the fit, but they need an encoding too.
                reader = PartReader(data.schema.read(X))
                all_codes = [each.categories.find(reader) for each in self._model.lookups]
                statistics = statistics.spread(data.kept_rows, data.n_input_rows)
            if hides_labels and all_codes:
                statistics = replace(statistics, originals=_find_input_originals(data, groups))
            average, blocks = self._choose_scheme(statistics, UserSplits(self.cv, X, y, groups)), []
            for lookup, found in zip(self._model.lookups, all_codes, strict=True):
                codes, n_codes = found.astype(np.int32, copy=False), lookup.categories.n_codes + 1
                block = [*average(statistics, codes, n_codes)]
                if self.counts and hides_labels:
                    block.append(statistics.estimate_counts(codes, n_codes, average))
                elif self.counts:
                    block.append(lookup.counts.take(codes))
                blocks.append(block)
            return self._assemble_output(X, blocks)

    def transform(self, X: Any) -> Any:
        """Encode new rows with the means of all the training rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        table of shape (n_samples, n_columns)
            Columns keep their order, and combinations come last. It is an array of floats, or of
            objects if dates pass through, or a sparse matrix if ``X`` is one. Under ``set_output``,
            the columns of a data frame keep their types. Text that is read as numbers or dates
            comes out as numbers.
        """
        reader = PartReader(self._read_table(X))
        blocks = [list(lookup.read(reader)) for lookup in self._model.lookups]
        return self._assemble_output(X, blocks)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns that ``transform`` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns that were given to ``fit``.

        Returns
        -------
        ndarray of str
            The names look like ``town``, ``town_count`` and ``town+plan``, or like ``town_red`` for
            the class ``red``.
        """
        self._fitted_model()
        input_names = check_input_features(self, input_features)
        suffixes = class_suffixes(self.classes_) if len(self.prior_) > 1 else [""]
        taken, blocks = set(input_names), []
        for lookup in self._model.lookups:
            columns, names = lookup.categories.columns, []
            for suffix in [*suffixes, "_count"][: lookup.n_columns]:
                name = "+".join(input_names[column] for column in columns) + suffix
                while name in taken and (suffix or len(columns) > 1):
                    name += "_"
                taken.add(name)
                names.append(name)
            blocks.append(names)
        pieces = self._model.arrange(blocks)
        return np.array(
            [input_names[each] if isinstance(each, int) else each for each in pieces], object
        )

    def _has_classes(self, y: Any) -> bool:
        if self.target_type == "auto":
            return has_classes(y, raise_if_ambiguous=False)
        return self.target_type != "continuous"

    def _fit_lookups(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[TrainingData, TargetStatistics, list[Any]]:
        """Learn a lookup for each set of columns.

        The result is the data, its target statistics, and each lookup's code for each training row.
        """
        for name in ("_labels", "classes_"):
            self.__dict__.pop(name, None)
        data = self._read_training_data(X, y, sample_weight, groups=groups)
        if self.target_type == "binary" and len(self.classes_) > 2:
            raise InputError(f"target_type is 'binary', but y has {len(self.classes_)} classes.")
        statistics = TargetStatistics.of(data, float(self.smoothing))
        statistics = replace(statistics, prior=self._read_prior(statistics.prior))
        reader, lookups, all_codes = PartReader(data.table), [], []
        for columns in self._list_column_sets(data.schema):
            parts = list_parts(data, columns)
            owner = f"The group {', '.join(map(data.schema.column_label, columns))}"
            check_limit(count_combinations(parts), MAX_COMBINATIONS, owner, "possible combinations")
            categories, codes = Categories.learn(parts, reader)
            lookup = statistics.learn(categories, codes)
            lookups.append(lookup if self.counts else replace(lookup, counts=None))
            all_codes.append(codes)
        self._model, self.prior_ = LookupModel(data.schema, tuple(lookups)), statistics.prior
        return data, statistics, all_codes

    def _read_prior(self, means: Floats) -> Floats:
        """Return the validated `prior` parameter, or the mean targets if it is None."""
        if self.prior is None:
            return means
        given = np.asarray(self.prior, object).ravel()
        constraint = Real(0, 1) if hasattr(self, "classes_") else Real(-np.inf, open_low=True)
        if len(given) == 2 == len(getattr(self, "classes_", ())):
            given = given[1:]
        if len(given) not in (1, len(means)) or not all(map(constraint.accepts, given)):
            wanted = f", or one for each of the {len(means)} classes" * (len(means) > 1)
            raise InputError(f"prior must be {constraint}{wanted}. Got {show(self.prior)} instead.")
        return np.broadcast_to(given, means.shape).astype(np.float64)

    def _list_column_sets(self, schema: Schema) -> list[tuple[int, ...]]:
        """Return each categorical column as a set of one, followed by the combinations."""
        singles = np.flatnonzero(schema.n_categories >= 0).tolist()
        groups: Iterable[tuple[int, ...]] = ()
        if isinstance(self.combinations, str):
            groups = combinations(singles, 2)
        elif self.combinations is not None:
            groups = _settings.read_groups("combinations", self.combinations, schema)
            if any(len(group) < 2 for group in groups):
                raise InputError("Each of combinations must have at least two different columns.")
        return [*((column,) for column in singles), *dict.fromkeys(groups)]

    def _choose_scheme(self, statistics: TargetStatistics, cv: UserSplits) -> Scheme:
        """Return the function that encodes the training rows from their codes, under `scheme`."""
        rows = np.arange(len(statistics.weights))
        if self.scheme == "ordered":
            orders = statistics.draw_orders(self.n_permutations, self._draw_seed())
            return partial(TargetStatistics.ordered_means, orders=orders)
        if self.scheme == "sequential":
            return partial(TargetStatistics.ordered_means, orders=[Order(statistics, rows)])
        folds = [(rows, rows)]
        if self.scheme == "kfold":
            folds = self._make_folds(cv, len(rows), statistics.originals)
        return partial(TargetStatistics.out_of_fold_means, folds=folds)

    def _make_folds(
        self, cv: UserSplits, n_rows: int, originals: Rows | None
    ) -> list[tuple[Rows, Rows]]:
        """Return the folds of `cv`. No fold trains on the group or a copy of a held-out row."""
        if isinstance(self.cv, int | np.integer):
            # The folds are not stratified, because stratified folds would leak the target.
            scheme = Folds(min(int(self.cv), n_rows))
            return list(split_rows(n_rows, scheme, self._draw_seed(), groups=originals))
        splits = list(split_rows(n_rows, cv))
        if not splits:
            raise InputError("cv gives no splits.")
        masks = Splits.from_rows(splits, n_rows)
        if cv.groups is None or originals is None:
            return list(split_rows(n_rows, replace(cv, cv=splits), groups=originals))
        parts = keep_groups_together(masks, originals, self._draw_seed())
        return [fold.to_rows() for folds in parts for fold in folds]

    def _assemble_output(self, X: Any, blocks: list[list[Any]]) -> Any:
        """Join each lookup's encoded columns with the columns of `X` that pass through."""
        source, schema = open_source(X), self._model.schema
        pieces: list[OutputColumn] = [
            pass_through(schema, source, piece) if isinstance(piece, int) else piece
            for piece in self._model.arrange(blocks)
        ]
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform")
        wanted, frame = wanted or get_config()["transform_output"], as_frame(X)
        if type(frame).__module__.partition(".")[0] == wanted:
            return join_as_frame(frame, pieces)
        return join_as_array(source, pieces)


def _find_input_originals(data: TrainingData, groups: Any) -> Rows | None:
    """Return `find_originals` for all the rows of the input, including those of weight 0."""
    check_several_groups(data.groups)
    originals, n_rows = find_originals(data), data.n_input_rows
    if data.kept_rows is None or (originals is None and groups is None):
        return originals
    codes = np.arange(n_rows) if groups is None else read_groups(groups, n_rows)
    clusters = np.arange(n_rows)
    if originals is not None:
        clusters[codes[data.kept_rows]] = codes[data.kept_rows[originals]]
    return find_first_rows(clusters[codes])
