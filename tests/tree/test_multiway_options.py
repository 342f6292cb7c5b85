"""Test the options that ID3, C4.5 and C5.0 have in common, and those of ID3 and C4.5 alone."""

import numpy as np
import pandas as pd
import pytest
from classic_tables import CATEGORICAL, PLAYS, WEATHER, count_nodes, draw_mixed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from treelearn import C45Classifier, C50Classifier, ID3Classifier

each_class = pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier, C50Classifier])
each_pruner = pytest.mark.parametrize("cls", [C45Classifier, C50Classifier])


def fit_tree(cls, **options):
    return cls(categorical_features=CATEGORICAL, **options).fit(*draw_mixed(0, 900))._model.forest


@each_class
def test_size_limits(cls):
    assert fit_tree(cls).depths().max() > fit_tree(cls, max_depth=2).depths().max() == 2
    free, limited = fit_tree(cls), fit_tree(cls, min_samples_split=0.1)
    assert free.weight[~free.is_leaf].min() < 90 <= limited.weight[~limited.is_leaf].min()


@each_pruner
def test_two_branches_reach_the_leaf_size(cls):
    tree = fit_tree(cls, min_samples_leaf=40)
    n_heavy = np.bincount(tree.parents()[1:], tree.weight[1:] >= 40, len(tree.kind))
    assert n_heavy[~tree.is_leaf].min() >= 2
    assert len(tree.kind) > 5


def test_every_branch_of_id3_reaches_the_leaf_size():
    weights = fit_tree(ID3Classifier, min_samples_leaf=15).weight
    assert 15 <= weights[weights > 0].min() < 30


@each_class
def test_max_features_draws_by_the_seed(cls):
    trees = [fit_tree(cls, max_features=1, random_state=seed) for seed in [*range(12), 0]]
    assert len({tree.column[0] for tree in trees}) > 3
    assert_array_equal(trees[0].column, trees[-1].column)


@each_class
def test_class_weights_count_by_their_ratio(cls):
    X, y = draw_mixed(0, n_classes=2)
    light, heavy = (cls(class_weight={0: k, 1: 8 * k}).fit(X, y) for k in (1e-3, 1e3))
    assert_allclose(light.predict_proba(X), heavy.predict_proba(X), atol=1e-9)
    assert heavy.predict(X).mean() > cls().fit(X, y).predict(X).mean()


def test_id3_splits_on_a_column_once_on_a_path():
    tree = fit_tree(ID3Classifier, discretization="quantile")
    above = tree.fold_ancestors(1 << tree.column.clip(0), np.bitwise_or, 0)
    assert not (above >> tree.column.clip(0) & 1)[~tree.is_leaf].any()
    assert tree.depths().max() > 3


@pytest.mark.filterwarnings("ignore:y has 64 distinct labels")
def test_id3_quantile_bins():
    x = np.array([[0], [0.1], [0.2], [0.3], [0.8], [0.9], [0.9]])
    model = ID3Classifier(discretization="quantile", max_bins=2).fit(x, np.arange(7))
    assert model.apply(x).tolist() == [1, 1, 1, 1, 2, 2, 2]
    x = np.arange(64)[:, None]
    assert ID3Classifier(discretization="quantile").fit(x, x[:, 0]).get_n_leaves() == 7


def test_max_bins_limits_the_cuts_that_mdl_tries():
    x = np.arange(100)[:, None]
    assert ID3Classifier().fit(x, x[:, 0] > 22)._model.forest.key[0] == 22.5
    assert ID3Classifier(max_bins=4).fit(x, x[:, 0] > 22)._model.forest.key[0] == 24.5


@pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier])
def test_an_empty_branch_predicts_as_its_parent(cls):
    X = [["a", "p"]] * 9 + [["a", "q"]] * 3 + [["b", category] for category in "pqr" * 9]
    model = cls().fit(X, [0] * 9 + [1] * 3 + [2] * 27)
    assert model.get_n_leaves() == 4
    assert_allclose(model.predict_proba([["a", "r"]]), [[0.75, 0.25, 0]])


def test_id3_stops_at_a_split_that_met_no_missing_value():
    model = ID3Classifier().fit(WEATHER, PLAYS)
    later = WEATHER[:2].assign(outlook=["fog", "sunny"], humidity=None)
    assert_allclose(model.predict_proba(later), [[5 / 14, 9 / 14], [0.6, 0.4]])
    assert model.decision_path(later).sum(axis=1).tolist() == [[1], [2]]


@pytest.mark.parametrize("discretization", ["mdl", "quantile"])
def test_id3_bins_sparse_input_alike(discretization):
    X, y = draw_mixed(0, 900, missing=0.1)
    model = ID3Classifier(discretization=discretization)
    assert_allclose(model.fit(csr_array(X), y).predict_proba(X), model.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("is_numeric", [False, True])
def test_too_many_empty_branches_are_left_out_and_predict_alike(is_numeric):
    # The first column has a category for each pair of rows, which the second then tells apart.
    rng = np.random.default_rng(0)
    first = np.arange(2400) // 2 % 300
    second = 2 * (first % 150) + np.arange(2400) % 2
    y = first // 150 * 2 + second % 2 + 4 * (first % 150)
    X = np.c_[first, second if is_numeric else rng.permutation(300)[second]]
    model = ID3Classifier(discretization="quantile", max_bins=300)
    model.set_params(categorical_features=[0] if is_numeric else "all").fit(X, y)
    assert (model.get_n_leaves(), model.score(X, y)) == (600, 1)
    probabilities = model.predict_proba(np.c_[X[:600, 0], np.roll(X[:600, 1], 20)])
    assert_allclose(np.sort(probabilities)[:, -2:], 0.5)


@each_pruner
def test_missing_values_get_a_branch_only_where_training_had_them(cls):
    X, y = draw_mixed(0)
    later = draw_mixed(1, missing=0.3)[0]
    found, expected = (cls(missing=method).fit(X, y) for method in ("branch", "distribute"))
    assert_allclose(found.predict_proba(later), expected.predict_proba(later))


@each_pruner
def test_a_cut_has_a_third_branch_for_missing_values(cls):
    x = np.tile([1, 2, 3, 4, np.nan, np.nan], 20)[:, None]
    model = cls(missing="branch").fit(x, y := np.tile([0, 0, 1, 1, 2, 2], 20))
    assert (model.get_n_leaves(), model.score(x, y)) == (3, 1)
    assert count_nodes(model.fit(x, y == 2)) == 3


@each_pruner
def test_a_lower_confidence_prunes_more(cls):
    sizes = [len(fit_tree(cls, confidence=confidence).kind) for confidence in (0.001, 0.1, 0.5)]
    assert sizes[0] < sizes[1] < sizes[2]


def test_each_switch_of_c45_changes_the_size_its_way():
    def size(**options):
        return len(fit_tree(C45Classifier, **options).kind)

    unpruned = size(pruning=None)
    assert size(pruning="reduced_error") < size() < unpruned < size(pruning=None, collapse=False)
    assert unpruned < size(pruning=None, mdl_correction=False)


def test_reduced_error_pruning_undoes_what_held_out_rows_contradict():
    # Every third row is held out.
    x = np.array([0, 0, 0] * 8 + [1, 1, 1] * 8)[:, None]
    y = np.repeat([0, 1], 24)
    model = C45Classifier(pruning="reduced_error")
    assert model.fit(x, y)._model.forest.weight.tolist() == [32, 16, 16]
    x[2::3] = 1 - x[2::3]
    assert model.fit(x, y).get_n_leaves() == 1


def test_reduced_error_pruning_holds_out_part_of_a_heavy_row():
    model = C45Classifier(pruning="reduced_error").fit(WEATHER, PLAYS, sample_weight=50)
    assert model.score(WEATHER, PLAYS) == 1


def test_id3_keeps_a_column_of_two_values():
    model = ID3Classifier().fit(X := WEATHER.assign(windy=WEATHER["windy"] == "yes"), PLAYS)
    assert (model.get_n_leaves(), model.score(X, PLAYS)) == (5, 1)


def test_laplace_changes_probabilities_but_no_label():
    smooth = C45Classifier(laplace=True)
    assert_allclose(smooth.fit(WEATHER, PLAYS).predict_proba(WEATHER[2:3]), [[1 / 6, 5 / 6]])
    X, y = draw_mixed(0, missing=0.3)
    assert_array_equal(smooth.fit(X, y).predict(X), C45Classifier().fit(X, y).predict(X))


@each_class
@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_column_of_very_many_categories(cls, n_classes):
    rng = np.random.default_rng(0)
    codes = rng.permutation(60_000) % 20_000
    X = pd.DataFrame({"code": pd.Categorical(codes), "noise": rng.normal(size=len(codes))})
    y = codes % n_classes
    X.loc[::10, "code"] = None
    model = cls().fit(X[["code"]] if cls is C45Classifier else X, y)
    known = X["code"].notna()
    assert model.score(X.loc[known, model.feature_names_in_], y[known]) > 0.99
    assert count_nodes(model) < 21_000
