"""Near-copies are grouped, and rows that are rightly similar are not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from treelearn._data.sampling import duplicates, near_copies
from treelearn._data.sampling.distances import measure_distances
from treelearn._data.sampling.duplicates import DuplicateGroups, find_originals, with_copies_grouped
from treelearn._data.training import read_training_data


def read(X, y, categorical=()):
    is_classifier = y.dtype.kind != "f"
    return read_training_data(
        X, y, None, categorical_features=categorical, is_classifier=is_classifier
    )


def make_visits(n_visits, jitter=0.02, n_columns=6):
    """Return the rows, the labels and each row's subject, given each subject's number of visits."""
    rng, n_subjects = np.random.default_rng(0), len(n_visits)
    subjects = rng.permutation(np.arange(n_subjects).repeat(n_visits))
    X = rng.normal(size=(n_subjects, n_columns))[subjects]
    return X + rng.normal(0, jitter, X.shape), (rng.random(n_subjects) < 0.3)[subjects], subjects


def assert_finds(subjects, data, least=0.9):
    originals = find_originals(data)
    assert adjusted_rand_score(subjects, originals) > least
    assert_array_equal(originals[originals], originals)
    assert (originals <= np.arange(len(originals))).all()


@pytest.mark.parametrize("n_ignored", [0, 2])
def test_a_distance_ignores_the_largest_differences(n_ignored):
    sketch = np.random.default_rng(0).normal(size=(5, 30)).astype(np.float32)
    squares = np.sort(np.square(sketch[:, 3:24] - sketch[:, [7]]), axis=0)
    distances = measure_distances(sketch, np.intp([7]), np.intp([3]), 21, n_ignored)
    assert_allclose(distances[0], squares[: 5 - n_ignored].sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize(
    "n_visits",
    [[2] * 400, [6] * 150, [50] * 30, [5] * 60 + [1] * 900, [3] * 4000],
    ids=["pairs", "six", "fifty", "a part of the table", "a sampled table"],
)
def test_the_visits_of_a_subject_are_grouped(n_visits):
    X, y, subjects = make_visits(n_visits)
    assert_finds(subjects, read(X, y), 0.8)


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_near_copies_may_differ_in_a_few_columns_and_in_their_targets(jitter):
    X, y, subjects = make_visits([5] * 200, jitter)
    rng = np.random.default_rng(1)
    X = np.c_[X, np.arange(1000), rng.uniform(1e9, 2e9, 1000)]
    assert_finds(subjects, read(X, y + rng.normal(0, 0.3, 1000)))


def test_a_mixed_table_may_have_missing_and_extreme_cells():
    X, y, subjects = make_visits([5] * 200)
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    X[0, 0] = np.inf
    X = pd.DataFrame(X * [1e300, 1e-300, 1, 1, 1, 1]).add_prefix("x")
    X = X.assign(name=pd.Categorical(subjects), town=pd.Categorical(subjects % 7), constant=1)
    assert_finds(subjects, read(X, y))


def test_a_rare_class_does_not_break_up_the_groups_that_hold_it():
    X, _, subjects = make_visits([30] * 40)
    assert_finds(subjects, read(X, np.arange(1200) < 20))


def test_exact_copies_of_near_copies_join_their_group():
    X, y, subjects = make_visits([4] * 150)
    rows = np.r_[:600, np.flatnonzero(y)]
    assert_finds(subjects[rows], read(X[rows], y[rows]))


@pytest.mark.parametrize("jitter", [0, 0.02])
@pytest.mark.parametrize("container", [csr_array, csc_array])
def test_a_sparse_table_has_the_groups_of_its_dense_form(container, jitter):
    X, y, subjects = make_visits([4] * 200, jitter, 60)
    X *= (np.random.default_rng(1).random((200, 60)) < 0.2)[subjects]
    X[:, 0] = subjects % 3 - 1
    sparse = read(container(X), y, [0])
    assert_finds(subjects, sparse)
    assert_array_equal(find_originals(sparse), find_originals(read(X, y, [0])))


def test_deep_forests_hold_out_near_copies_together():
    X, y, subjects = make_visits([3] * 100, 0.001)
    groups = DuplicateGroups.of(read(X, y), np.arange(6, dtype=np.int32))
    assert len(groups) == 300
    assert_array_equal(groups.containing([0])[groups.group_of], subjects == subjects[0])
    for is_held in groups.make_folds(np.arange(300), 3, 0)[0][:, groups.group_of]:
        assert set(subjects[is_held]).isdisjoint(subjects[~is_held])


def list_honest_tables():
    rng = np.random.default_rng(0)
    x, plane, grid = rng.random(2000), rng.random((2000, 2)), rng.integers(0, 5, (2000, 4))
    shops, traits = rng.integers(0, 300, 2000), rng.normal(size=(300, 6))
    sales = pd.DataFrame(traits[shops, 1:]).add_prefix("x").assign(shop=pd.Categorical(shops), x=x)
    return {
        "a curve": (np.c_[x, x**2, np.sin(5 * x)], np.sin(20 * x)),
        "a smooth plane": (plane, np.sin(9 * plane).sum(axis=1)),
        "a small grid": (grid, grid.sum(axis=1) % 2),
        "a cluster for each class": make_blobs(600, 8, centers=30, cluster_std=0.1, random_state=0),
        "shops with their traits": (sales, traits[shops, 0] + x),
        "one-hot shops": (np.c_[np.eye(300)[shops], plane, x], shops % 2),
    }


@pytest.mark.parametrize("name", list_honest_tables())
def test_rows_that_are_rightly_similar_stay_apart(name):
    assert find_originals(read(*list_honest_tables()[name])) is None


def test_a_large_clean_table_is_only_sampled(monkeypatch):
    sizes, sketch_rows = [], near_copies.sketch_rows
    monkeypatch.setattr(
        near_copies,
        "sketch_rows",
        lambda data: sizes.append(len(data.targets)) or sketch_rows(data),
    )
    X = np.random.default_rng(0).normal(size=(250_000, 4))
    assert find_originals(read(X, X[:, 0])) is None
    assert sizes == [20_000]


def test_known_groups_are_not_searched_for_again(monkeypatch):
    X, y, _ = make_visits([3] * 50)
    data, clean = with_copies_grouped(read(X, y)), with_copies_grouped(read(X[:9], y[:9]))
    expected = find_originals(read(X, y))
    monkeypatch.delattr(duplicates, "_group_copies")
    assert_array_equal(find_originals(data), expected)
    assert find_originals(clean) is None
    given = replace(clean, clusters=np.arange(9) % 4 + 7)
    assert_array_equal(find_originals(given), np.arange(9) % 4)
