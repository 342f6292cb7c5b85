"""Test the scanner's patches and output columns, and that it does not leak the target."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from thread_use import growing_on_threads

from treelearn import (
    DeepForestClassifier,
    DeepForestRegressor,
    MultiGrainedScanner,
    RandomForestClassifier,
)
from treelearn._data import patches
from treelearn._data.patches import PatchExtractor, Window
from treelearn._data.schema import Schema


def scanner(window_sizes=3, **parameters):
    return MultiGrainedScanner(window_sizes, **{"n_estimators": 4, "random_state": 0, **parameters})


def make_motif_data(n_rows, seed=0):
    """Return random sequences, and labels for the half that have a motif at a random place."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_rows, 40)), np.arange(n_rows) % 2
    for row, start in zip(X[1::2], rng.integers(0, 37, n_rows // 2), strict=True):
        row[start : start + 4] = [2, -2, 2, -2]
    return X, y


@estimator_checks.parametrize_with_checks([MultiGrainedScanner()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", [MultiGrainedScanner, DeepForestClassifier, DeepForestRegressor])
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_further_checks(cls, check):
    getattr(estimator_checks, check)(cls.__name__, cls(n_estimators=3))


def test_patches_are_the_slices_of_an_image():
    images = np.random.default_rng(0).random((3, 6, 7, 2))
    schema = Schema(84, None, {})
    extractor = PatchExtractor(schema, Window((6, 7), 2, (2, 3), 2))
    expected = [
        image[top : top + 2, left : left + 3].ravel()
        for top in (0, 2, 4)
        for left in (0, 2, 4)
        for image in images
    ]
    table = schema.read(images.reshape(3, -1))
    [(_, every)] = extractor.extract_all(table)
    some = extractor.extract_some(table, np.array([2, 0]), np.array([1, 8]))
    assert_array_equal(np.transpose(list(every.columns.values())), expected)
    assert_array_equal(np.transpose(list(some.columns.values())), [expected[5], expected[24]])


@pytest.mark.parametrize(
    ("shape", "parameters", "n_places"),
    [
        ((400,), {"window_sizes": 100}, 301),
        ((400,), {"window_sizes": [100, 200], "stride": 10}, 31 + 21),
        ((400,), {"window_sizes": None}, 376 + 351 + 301),
        ((400,), {"window_sizes": 10, "input_shape": (20, 20)}, 121),
        ((400,), {"window_sizes": 10, "input_shape": (100,), "pool_size": 10}, 10),
        ((20, 10), {"window_sizes": [(10, 2)], "stride": 2, "pool_size": 2}, 3 * 3),
        ((8, 8, 3), {"window_sizes": 8}, 1),
        ((50, 3), {"window_sizes": 8, "input_shape": (50,)}, 43),
    ],
)
def test_the_number_of_columns(shape, parameters, n_places):
    X, y = np.random.default_rng(0).random((9, *shape)), np.arange(9) % 3
    model = scanner(**parameters).fit(X, y)
    assert model.transform(X).shape == (9, n_places * 2 * 3)
    assert len(set(model.get_feature_names_out())) == n_places * 2 * 3
    assert_array_equal(model.transform(X.reshape(9, -1)), model.transform(X))


def test_pools_are_means_of_places():
    X, y = np.random.default_rng(0).random((30, 5, 7)), np.arange(30) % 2
    places = scanner().fit_transform(X, y).reshape(30, 3, 5, 4)
    pools = scanner(pool_size=2).fit_transform(X, y).reshape(30, 2, 3, 4)
    for top, left in np.ndindex(2, 3):
        block = places[:, 2 * top : 2 * top + 2, 2 * left : 2 * left + 2]
        assert_allclose(pools[:, top, left], block.mean(axis=(1, 2)))


@pytest.mark.parametrize("n_copies", [1, 3])
def test_no_tree_scores_a_row_that_it_saw_any_patch_of(n_copies):
    # All of a row's patches are alike, so any one of them would give its label away.
    rng = np.random.default_rng(0)
    X = rng.random((400, 1)) + rng.normal(0, 1e-6, (400, 12))
    X, y = np.tile(X, (n_copies, 1)), np.tile(rng.integers(0, 2, 400), n_copies)
    model = scanner(min_samples_leaf=1, max_bins=None).fit(X, y)
    assert abs(roc_auc_score(y, model.transform(X)[:, 1::2].mean(axis=1)) - 0.5) < 0.1
    assert roc_auc_score(y, model.transform(X + 1e-12)[:, 1::2].mean(axis=1)) > 0.95


def test_batches_threads_and_pickles_change_nothing(monkeypatch):
    X, y = make_motif_data(200)
    both = np.vstack([X, X + 0.1])
    model = scanner(max_patches=3000, n_jobs=1).fit(X, y)
    expected = model.transform(both)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(both), expected)
    monkeypatch.setattr(patches, "_BATCH_CELLS", 1500)
    with growing_on_threads():
        found = scanner(max_patches=3000, n_jobs=2).fit(X, y).transform(both)
    assert_array_equal(found, expected)
    assert_array_equal(scanner(max_patches=3000).fit(X[::-1], y[::-1]).transform(both), expected)
    assert not np.allclose(scanner().fit(X, y).transform(both), expected)


def test_it_finds_a_motif_that_a_forest_misses():
    train, test = make_motif_data(300), make_motif_data(300, seed=1)
    cascade = DeepForestClassifier(20, random_state=0)
    accuracy = make_pipeline(scanner(4, pool_size=40), cascade).fit(*train).score(*test)
    assert accuracy > 0.9 > RandomForestClassifier(random_state=0).fit(*train).score(*test) + 0.1


def test_letters_mean_the_same_in_every_column():
    rng = np.random.default_rng(0)
    letters, y = rng.choice(list("CGT"), (400, 10)), np.arange(400) % 2
    letters[y == 1, rng.integers(0, 5, 200)] = "A"
    X = pd.DataFrame(letters).add_prefix("base").assign(depth=rng.random(400))
    X.loc[3, "base9"] = None
    model = scanner(1, min_samples_leaf=1).fit(X, y)
    probabilities = model.transform(X[:1].assign(base0="C", base4="A")).reshape(11, 2, 2)[:, 0, 1]
    assert probabilities[4] == 1
    assert 0.4 < probabilities[0] < 0.6


def test_sparse_equals_dense():
    X, y = make_motif_data(100)
    X[abs(X) < 1] = 0
    expected = scanner().fit_transform(X, y)
    assert_allclose(scanner().fit(sp.csr_array(X), y).transform(sp.csc_array(X)), expected, 1e-6)


def test_targets_that_are_numbers():
    X, _ = make_motif_data(200)
    model = scanner(40).fit(X, X[:, 7])
    assert np.corrcoef(model.transform(X)[:, 0], X[:, 7])[0, 1] > 0.5
    assert model.feature_importances_.argmax() == 7
    with pytest.raises(ValueError, match=r"101 distinct whole numbers.*target_type"):
        model.fit(np.tile(X, (3, 1)), np.arange(600) % 101)
    assert model.set_params(target_type="continuous").fit_transform(X, range(200)).shape == (200, 2)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"window_sizes": 41}, r"window_sizes.*\(40,\).*41"),
        ({"window_sizes": [(2, 2)]}, "window_sizes must be 1 positive"),
        ({"window_sizes": [0.5]}, "window_sizes must be 1 positive"),
        ({"window_sizes": []}, "at least one window"),
        ({"input_shape": (6, 6)}, "36 positions, but the 40 columns"),
        ({"input_shape": (4, 5, 2)}, "without the channels"),
        ({"max_patches": 1}, "max_patches=1 leaves a fold"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        scanner(**parameters).fit(*make_motif_data(20))


def test_images_of_another_shape_are_refused():
    X, y = make_motif_data(20)
    model = scanner().fit(X.reshape(20, 5, 8), y)
    with pytest.raises(ValueError, match=r"shape \(8, 5\), but the scanner reads \(5, 8\)"):
        model.transform(X.reshape(20, 8, 5))


def test_too_many_patches_are_refused():
    with pytest.raises(ValueError, match="cells for a row, but the limit is 100,000,000"):
        scanner(15_000).fit(np.eye(2, 30_000), [0, 1])


def test_progress(capsys):
    scanner(verbose=1).fit(*make_motif_data(20))
    assert "24/24" in capsys.readouterr().err
