"""Multi-grained scanning of sequences and images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from treelearn._data.errors import InputError, show
from treelearn._data.identifiers import check_distinct_labels
from treelearn._data.limits import MAX_PATCH_CELLS, check_limit
from treelearn._data.parameters import ARRAY_LIKE, SPLITTER, Constraint, Integer, OneOf
from treelearn._data.patches import PatchExtractor, Window
from treelearn._data.sampling.duplicates import DuplicateGroups, GroupFolds
from treelearn._data.sampling.splitting import UserSplits
from treelearn._data.targets import has_classes
from treelearn._data.training import TrainingData
from treelearn._model.compact_forest import CompactForest
from treelearn._model.scans import Scan, Scans
from treelearn._runtime.seeds import derive_seed
from treelearn._train.bagging.bagging import rank_usable
from treelearn._train.bagging.compact_bagging import ForestTrainer
from treelearn.ensemble._deep_base import FOREST_PARAMETERS, BaseDeepEstimator

# The default windows cover these fractions of a row, as in the gcForest paper.
_WINDOW_FRACTIONS = (1 / 16, 1 / 8, 1 / 4)


class MultiGrainedScanner(BaseDeepEstimator):
    __doc__ = f"""Turn sequences or images into the class vectors of their patches.

    Windows slide over each row, and forests learn the row's target from each patch. The forests'
    predictions for the patches, called vectors, are the new columns. No patch is scored by trees
    that saw a patch of the same row, so ``fit_transform`` leaks nothing and equals ``fit`` followed
    by ``transform``.

    Parameters
    ----------
    window_sizes : int or list, default=None
        The size of each window: a length, the side of a square, or a pair of height and width. None
        takes three windows, which cover a sixteenth, an eighth and a quarter of a row.
    input_shape : tuple of int, default=None
        The shape of a row, as ``(length,)`` or ``(height, width)``. Each position may have several
        adjacent columns, which are its channels. None reads each row of a table as a sequence, and
        an array of shape (rows, height, width) or (rows, height, width, channels) as images.
    stride : int, default=1
        The distance by which a window moves from one place to the next.
    pool_size : int, default=1
        Average the vectors of this many adjacent places along each axis.
    n_estimators : int, default=10
        The number of trees of each forest in each fold.
    n_random_forests : int, default=1
        The number of random forests for each window.
    n_completely_random_forests : int, default=1
        The number of forests for each window whose nodes cut one random column at a random place.
    cv : int, splitter or list of (train, test) indices, default=3
        The folds of rows. A training row is scored by the trees of its fold, which did not see it,
        and any other row by all trees.
    max_patches : int or None, default=500_000
        Where a window has more patches, train on a random sample of this many.
    target_type : {{"auto", "multiclass", "continuous"}}, default="auto"
        Whether ``y`` holds classes, however many, or numbers to predict. ``"auto"`` takes it as
        numbers if any is not whole or most are distinct, and otherwise refuses over 100 distinct
        whole numbers.
    min_samples_leaf : int or float, default=10
        The minimum number of patches in a leaf. A float is a fraction of all the patches.
{FOREST_PARAMETERS}

    Attributes
    ----------
    window_sizes_ : list of tuple
        The size of each window along each axis.
    classes_ : ndarray
        The sorted labels, if ``y`` holds classes.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the gain. The gain at a position within a window is divided
        equally among the columns that this position slides over.
    n_features_in_ : int
        The number of cells in a row of ``X``.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any.

    Examples
    --------
    >>> import numpy as np
    >>> from treelearn import MultiGrainedScanner
    >>> X, y = np.random.default_rng(0).random((12, 400)), [0, 1, 2] * 4
    >>> MultiGrainedScanner(100).fit_transform(X, y).shape == (12, 301 * 2 * 3)
    True
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **BaseDeepEstimator._constraints,
        "window_sizes": OneOf(None) | Integer(1) | ARRAY_LIKE,
        "input_shape": OneOf(None) | ARRAY_LIKE,
        "stride": Integer(1, 2**31 - 1),
        "pool_size": Integer(1, 2**31 - 1),
        "cv": Integer(2) | SPLITTER,
        "max_patches": OneOf(None) | Integer(1),
        "target_type": OneOf("auto", "multiclass", "continuous"),
    }
    window_sizes: Any
    input_shape: Any
    stride: int
    pool_size: int
    cv: Any
    max_patches: int | None
    target_type: str

    def __init__(
        self,
        window_sizes: Any = None,
        *,
        input_shape: Sequence[int] | None = None,
        stride: int = 1,
        pool_size: int = 1,
        n_estimators: int = 10,
        n_random_forests: int = 1,
        n_completely_random_forests: int = 1,
        cv: Any = 3,
        max_patches: int | None = 500_000,
        target_type: str = "auto",
        min_samples_leaf: float = 10,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        max_features: float | str | None = "sqrt",
        max_bins: int | None = 255,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow forests on the patches of each window.

        Parameters
        ----------
        X : table of shape (n_samples, n_features), or array of images
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text and missing values.
        y : array-like of shape (n_samples,)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts, or relative weights; see :doc:`/input`.
        groups : array-like of shape (n_samples,), default=None
            An id of any type for each row, such as its customer. A row is scored by trees that saw
            no row of its group.

        Returns
        -------
        self
        """
        with self._fitting():
            self._list_forest_kinds()  # This raises early if there are no forests.
            for name in ("_labels", "classes_"):
                self.__dict__.pop(name, None)
            X, shape = _flatten_images(X, self.input_shape)
            data = self._read_training_data(X, y, sample_weight, groups=groups)
            check_distinct_labels(data, self.n_estimators * data.table.n_rows)
            windows, seed = self._read_windows(shape, data.schema.n_columns), self._draw_seed()
            copies = DuplicateGroups.of(data, rank_usable(data, 255, self.n_jobs)[1])
            if not isinstance(self.cv, int | np.integer):
                folds = copies.read_folds(UserSplits(self.cv, X, y, groups), data)
            elif len(copies) > 1:
                folds = copies.make_folds(np.arange(len(copies)), int(self.cv), seed)
            else:
                raise ValueError(
                    "The scanner scores each row by trees that did not see it, so it needs two "
                    f"rows that differ. X has only one kind (n_samples={data.table.n_rows})."
                )
            n_forests = len(windows) * len(self._list_forest_kinds()) * len(folds[0])
            with self._open_trainer(n_forests * self.n_estimators) as trainer:
                scans = [
                    self._grow_scan(window, data, copies, folds, trainer, derive_seed(seed, index))
                    for index, window in enumerate(windows)
                ]
            self._model = Scans(data.schema, scans, int(self.pool_size), copies.known, folds[0])
            self.window_sizes_ = [window.size for window in windows]
        return self

    def transform(self, X: Any) -> NDArray[np.floating]:
        """Score every patch of every row, a batch at a time.

        Parameters
        ----------
        X : table of shape (n_samples, n_features), or array of images
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_columns)
            The columns are ordered by window, place, forest and class. Probabilities are float32
            unless ``X`` is an array of float64, and predicted numbers are float64.
        """
        self._fitted_model()
        X, _ = _flatten_images(X, self._model.scans[0].window.shape)
        needs_float64 = getattr(X, "dtype", None) == np.float64 or not hasattr(self, "classes_")
        dtype = np.float64 if needs_float64 else np.float32
        return self._model.transform(self._read_table(X), dtype, self.n_jobs)

    def _has_classes(self, y: Any) -> bool:
        return has_classes(y) if self.target_type == "auto" else self.target_type == "multiclass"

    def _name_vectors(self) -> Sequence[str]:
        return [
            f"window{'x'.join(map(str, scan.window.size))}_place{place}_forest{forest}"
            for scan in self._model.scans
            for place in range(self._model.count_pools(scan))
            for forest in range(len(scan.forests))
        ]

    def _read_windows(self, shape: tuple[int, ...] | None, n_columns: int) -> list[Window]:
        """Validate `window_sizes` against the shape of a row, and return the distinct windows."""
        shape = shape or (n_columns,)
        n_channels, remainder = divmod(n_columns, math.prod(shape))
        if remainder:
            raise InputError(
                f"input_shape={shape} has {math.prod(shape):,} positions, but the {n_columns:,} "
                "columns of X are no multiple of that."
            )
        sizes = self.window_sizes
        if sizes is None:
            scales = (fraction ** (1 / len(shape)) for fraction in _WINDOW_FRACTIONS)
            sizes = [[max(round(length * scale), 1) for length in shape] for scale in scales]
        windows = []
        for size in [sizes] if isinstance(sizes, int | np.integer) else sizes:
            sides = _read_lengths([size] * len(shape) if np.ndim(size) == 0 else size)
            if len(sides) != len(shape) or any(map(int.__gt__, sides, shape)):
                raise InputError(
                    f"Each of window_sizes must be {len(shape)} positive integer(s) within "
                    f"a row's shape, {shape}. Got {show(size)} instead."
                )
            window = Window(shape, n_channels, sides, int(self.stride))
            owner = f"With stride={self.stride}, a window of {sides}"
            check_limit(window.n_places * window.n_slots, MAX_PATCH_CELLS, owner, "cells for a row")
            windows.append(window)
        if not windows:
            raise InputError("window_sizes must have at least one window.")
        return list(dict.fromkeys(windows))

    def _grow_scan(
        self,
        window: Window,
        data: TrainingData,
        groups: DuplicateGroups,
        folds: GroupFolds,
        trainer: ForestTrainer,
        seed: int,
    ) -> Scan:
        """Grow a window's forests, each of which has `n_estimators` trees for every fold."""
        rows, places, sizes = _sample_patches(window, data, groups, self.max_patches, seed)
        extractor = PatchExtractor(data.schema, window)
        table, targets = extractor.extract_some(data.table, rows, places), data.targets[rows]
        context = self._make_context(
            TrainingData(table, extractor.patch_schema, targets, data.labels, sizes, sizes, None, 0)
        )
        # This marks, for each fold, the patches that the fold may train on.
        allowed = folds[1][:, groups.group_of[rows]]
        if not allowed.any(axis=1).all():
            raise InputError(f"max_patches={self.max_patches} leaves a fold no patch to train on.")
        forests = []
        for is_completely_random in self._list_forest_kinds():
            forest_context, by_fold = context, []
            if is_completely_random:
                forest_context = replace(context.completely_random(), sampling="take_all")
            for is_allowed in allowed:
                seed = derive_seed(seed, self.n_estimators)
                fold_context = forest_context.restricted_to(is_allowed)
                by_fold.append(trainer.grow_forest(fold_context, self.n_estimators, seed)[0])
            forests.append(CompactForest.concatenate(by_fold, len(by_fold)))
        return Scan(window, forests)


def _sample_patches(
    window: Window, data: TrainingData, groups: DuplicateGroups, max_patches: int | None, seed: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """Choose the training patches, and return each one's row, place and sample weight.

    Equal rows are merged first, so that a weight of k gives the same sample as k copies of a row.
    """
    sampler = groups.make_sampler(data.targets)
    sizes = sampler.merge(data.sizes)
    distinct = sampler.order[sizes[sampler.order] > 0]
    n_patches = len(distinct) * window.n_places
    chosen = np.arange(min(n_patches, max_patches or n_patches))
    if len(chosen) < n_patches:
        chosen = np.sort(np.random.default_rng(seed).choice(n_patches, len(chosen), replace=False))
    rows = distinct[chosen // window.n_places]
    return rows, chosen % window.n_places, sizes[rows]


def _read_lengths(lengths: Any) -> tuple[int, ...]:
    """Return the lengths as a tuple, which is empty unless they are all positive integers."""
    return tuple(map(int, lengths)) if all(map(Integer(1).accepts, lengths)) else ()


def _flatten_images(X: Any, input_shape: Any) -> tuple[Any, tuple[int, ...] | None]:
    """Return `X` as a table, with the shape of its rows if that is given or evident from `X`."""
    shape = None if input_shape is None else _read_lengths(input_shape)
    if shape is not None and len(shape) not in (1, 2):
        raise InputError(
            "The 'input_shape' parameter must be (length,) or (height, width), without the "
            f"channels. Got {show(input_shape)} instead."
        )
    if isinstance(X, list | tuple) and X and np.ndim(np.asarray(X[0], object)) > 1:
        X = np.asarray(X)
    if not isinstance(X, np.ndarray) or X.ndim not in (3, 4):
        return X, shape
    shape = shape or X.shape[1:3]
    if X.shape[1 : 1 + len(shape)] != shape or X.ndim > len(shape) + 2:
        raise ValueError(f"X has rows of shape {X.shape[1:]}, but the scanner reads {shape}.")
    return X.reshape(len(X), math.prod(X.shape[1:])), shape
