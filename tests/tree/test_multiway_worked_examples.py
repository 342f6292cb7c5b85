"""Check ID3, C4.5, C5.0 and the measures on textbook examples."""

import numpy as np
import pytest
from classic_tables import (
    APP,
    APPS,
    MEASURED_WEATHER,
    PLAYS,
    WEATHER,
    WEATHER_WITH_MISSING,
    count_nodes,
)
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from treelearn import C45Classifier, C50Classifier, CARTClassifier, ID3Classifier
from treelearn.measures import (
    entropy,
    gain_ratio,
    gini,
    gini_index,
    information_gain,
    rank_features,
    split_information,
)


def split_columns(model):
    columns = model._model.forest.column
    return model.feature_names_in_[columns[columns >= 0]].tolist()


def test_measures_of_the_app_table():
    assert entropy(APP) == pytest.approx(1.459, abs=5e-4)
    for measure in (information_gain, gain_ratio):
        assert_allclose([measure(APPS[name], APP) for name in APPS], [0.541, 1], atol=5e-4)
    assert_allclose([split_information(APPS[name]) for name in APPS], 1)
    assert_allclose([gini_index(APPS[name], APP) for name in APPS], [4 / 9, 2 / 9])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (ID3Classifier(), ["occupation", "gender"]),
        (CARTClassifier(), ["occupation", "gender"]),
        (C45Classifier(), ["occupation"]),
        (C45Classifier(min_samples_leaf=1), ["occupation", "gender"]),
    ],
    ids=str,
)
def test_trees_of_the_app_table(model, expected):
    assert split_columns(model.fit(APPS, APP)) == expected


def test_cats_and_dogs():
    found = [entropy(["cat", "dog"], sample_weight=counts) for counts in [(5, 5), (4, 2), (1, 3)]]
    assert_allclose(found, [1, 0.918, 0.811], atol=5e-4)


def test_who_plays_cricket():
    side, plays = list("aabb"), [1, 0, 1, 0]
    assert gini([1, 0], sample_weight=[2, 8]) == pytest.approx(1 - 0.68)
    assert gini([1, 0], sample_weight=[13, 7]) == pytest.approx(1 - 0.545)
    assert gini_index(side, plays, sample_weight=[2, 8, 13, 7]) == pytest.approx(0.41)
    assert gini_index(side, plays, sample_weight=[6, 8, 9, 7]) == pytest.approx(0.49, abs=2e-3)


def test_measures_of_the_weather():
    assert entropy(PLAYS) == pytest.approx(0.940286, abs=1e-6)
    gains, ratios = rank_features(WEATHER, PLAYS), rank_features(WEATHER, PLAYS, gain_ratio)
    assert_allclose(gains, [0.246750, 0.029223, 0.151836, 0.048127], atol=1e-6)
    assert_allclose(ratios, [0.156428, 0.018773, 0.151836, 0.048849], atol=1e-6)
    measures = information_gain, split_information, gain_ratio
    found = [measure(WEATHER_WITH_MISSING["outlook"], PLAYS) for measure in measures]
    assert_allclose(found, [0.199041, 1.809200, 0.110016], atol=1e-6)


@pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier, C50Classifier])
def test_the_weather_tree(cls):
    model = cls().fit(WEATHER, PLAYS)
    assert (model.get_n_leaves(), count_nodes(model), model.score(WEATHER, PLAYS)) == (5, 8, 1)
    assert split_columns(model) == ["outlook", "windy", "humidity"]
    gains = np.array([14 * 0.246750, 0, 5 * 0.970951, 5 * 0.970951])
    assert_allclose(model.feature_importances_, gains / gains.sum(), atol=1e-6)


def test_c50_adds_one_row_of_the_prior():
    overcast = C50Classifier().fit(WEATHER, PLAYS).predict_proba(WEATHER[2:3])
    assert overcast[0, 1] == pytest.approx(0.928571, abs=1e-6)


@pytest.mark.parametrize(("alpha", "first"), [(0.09, []), (0.1, ["humidity"]), (0.18, ["outlook"])])
def test_chi_square_bars_the_columns_that_may_be_independent(alpha, first):
    assert split_columns(ID3Classifier(significance_level=alpha).fit(WEATHER, PLAYS))[:1] == first


@pytest.mark.parametrize(("threshold", "expected"), [("observed", 75), ("midpoint", 77.5)])
def test_a_threshold_moves_to_a_value_of_the_whole_table(threshold, expected):
    thresholds = (
        C45Classifier(threshold=threshold).fit(MEASURED_WEATHER, PLAYS)._model.forest.threshold
    )
    assert thresholds[~np.isnan(thresholds)].tolist() == [expected]


def test_a_missing_outlook_is_distributed():
    tree = C45Classifier().fit(WEATHER_WITH_MISSING, PLAYS)._model.forest
    assert_allclose(sorted(tree.weight[tree.is_leaf]), [2, 2.38, 3, 3.23, 3.38], atol=5e-3)


def test_fayyad_and_irani_cut_iris_but_not_the_weather():
    X, y = load_iris(return_X_y=True)
    cuts = [ID3Classifier().fit(X[:, [at]], y)._model.forest.key[:-1] for at in range(4)]
    assert_allclose(cuts, [[5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]])
    numbers = MEASURED_WEATHER[["temperature", "humidity"]]
    assert ID3Classifier().fit(numbers, PLAYS).get_n_leaves() == 1


def test_c45_on_iris():
    tree = C45Classifier().fit(*load_iris(return_X_y=True))._model.forest
    assert tree.threshold[~tree.is_leaf].tolist() == [0.6, 1.7, 4.9, 1.5]
    assert tree.weight[tree.is_leaf].tolist() == [50, 46, 48, 3, 3]


@pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier, C50Classifier])
def test_exclusive_or_has_no_first_split(cls):
    X = [["a", "a"], ["a", "b"], ["b", "a"], ["b", "b"]] * 10
    assert cls().fit(X, [0, 1, 1, 0] * 10).get_n_leaves() == 1
