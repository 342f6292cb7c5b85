"""Check the counts, impurities and gains that text and pictures show, and the user's names."""

import pickle
import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import zoo
from classic_tables import (
    APP,
    APPS,
    CATEGORICAL,
    MEASURED_WEATHER,
    PLAYS,
    WEATHER,
    WEATHER_WITH_MISSING,
    draw_mixed,
)
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.stats import entropy
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treelearn as tl
from treelearn.ensemble._isolation import IsolationForest

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")

ALL = {"show_weights": True, "impurity": True, "gain": True}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def read_numbers(line):
    pairs = re.findall(r"(?:[:,;] |\[)([A-Za-z -]+) = (-?[\d.]+)", line)
    return {name: float(number) for name, number in pairs}


def read_splits(model, **options):
    """Return the numbers of each split, with every parent before its children."""
    lines = tl.export_text(model, **ALL, decimals=9, **options).splitlines()
    return [read_numbers(line) for line in lines if "split on" in line]


def assert_numbers(found, expected):
    assert found == pytest.approx(expected, abs=1e-6)


def test_id3_on_the_weather():
    model = tl.ID3Classifier().fit(WEATHER, PLAYS)
    assert tl.export_text(model, **ALL).splitlines()[:4] == [
        "all rows: yes (64% of 14 rows)  [no: 5, yes: 9; entropy = 0.940]",
        "|   split on outlook: entropy after = 0.694, gain = 0.247",
        "|   outlook = overcast: yes (100% of 4 rows)  [no: 0, yes: 4; entropy = 0.000]",
        "|   outlook = rainy: yes (60% of 5 rows)  [no: 2, yes: 3; entropy = 0.971]",
    ]
    assert_numbers([each["gain"] for each in read_splits(model)], [0.246750, 0.970951, 0.970951])


@pytest.mark.parametrize("cls", [tl.C45Classifier, tl.C50Classifier])
def test_gain_ratios_on_the_weather(cls):
    expected = {"gain": 0.246750, "split information": 1.577406, "gain ratio": 0.156428}
    assert_numbers(read_splits(cls().fit(WEATHER, PLAYS))[0], expected)


@pytest.mark.parametrize("cls", [tl.C45Classifier, tl.C50Classifier])
def test_gain_ratios_with_a_missing_outlook(cls):
    expected = {"known": 13, "gain": 0.199041, "split information": 1.8092, "gain ratio": 0.110016}
    assert_numbers(read_splits(cls().fit(WEATHER_WITH_MISSING, PLAYS))[0], expected)


def test_costs_do_not_change_the_gain_that_is_shown():
    model = tl.C50Classifier(cost_matrix=[[0, 1.1], [1, 0]]).fit(WEATHER_WITH_MISSING, PLAYS)
    assert_numbers([read_splits(model)[0][name] for name in ("known", "gain")], [13, 0.199041])
    assert "without the costs" in tl.export_text(model, gain=True)


def test_a_threshold_pays_for_the_choice_among_its_cuts():
    # The five sunny days allow two cuts of humidity, and so the choice costs one bit.
    humidity = read_splits(tl.C45Classifier().fit(MEASURED_WEATHER, PLAYS))[-1]
    assert_numbers([humidity["penalty"], humidity["gain ratio"]], [0.2, 0.770951 / 0.970951])
    plain = tl.C45Classifier(mdl_correction=False).fit(MEASURED_WEATHER, PLAYS)
    assert "penalty" not in tl.export_text(plain, gain=True)


def test_the_app_table_and_the_cricket_players():
    assert_numbers(read_splits(tl.ID3Classifier().fit(APPS, APP))[0]["gain"], 1)
    assert "entropy = 1.459" in tl.export_text(tl.ID3Classifier().fit(APPS, APP), impurity=True)
    assert_numbers(read_splits(tl.CARTClassifier().fit(APPS, APP))[0]["Gini after"], 2 / 9)
    pupils = tl.CARTClassifier().fit([["F"], ["F"], ["M"], ["M"]], [1, 0, 1, 0], [2, 8, 13, 7])
    text = tl.export_text(pupils, **ALL)
    for part in "Gini after = 0.410", "[0: 8, 1: 2; Gini = 0.320]", "[0: 7, 1: 13; Gini = 0.455]":
        assert part in text


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_cart_has_the_impurities_and_gains_of_scikit_learn(criterion):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(0, 999, (200, 3)), rng.integers(1, 4, 200)
    y = rng.poisson(X[:, 0] / 400 + X[:, 1] / 900 + 0.5).clip(max=3)
    classes = tl.CARTClassifier, DecisionTreeClassifier
    if criterion not in ("gini", "entropy"):
        classes = tl.CARTRegressor, DecisionTreeRegressor
    ours, peer = (cls(criterion=criterion, max_depth=2).fit(X, y, weights) for cls in classes)
    tree, lines = peer.tree_, tl.export_text(ours, impurity=True, decimals=9).splitlines()
    assert_numbers([read_numbers(line).popitem()[1] for line in lines], list(tree.impurity))
    totals = tree.impurity * tree.weighted_n_node_samples
    falls = totals - totals[tree.children_left] - totals[tree.children_right]
    gains = (falls / tree.weighted_n_node_samples)[tree.children_left >= 0]
    assert_numbers([each["gain"] for each in read_splits(ours)], list(gains))


def list_textbook_splits(tree, X, y, node, weights):
    """Yield the gain and the split information below a node, by sending the rows down the tree."""
    if tree.is_leaf[node] or not weights.any():
        return
    cells = X[:, tree.column[node]]
    is_known, branches = ~np.isnan(cells), 1.0 * (cells > tree.threshold[node])
    if tree.column[node] in CATEGORICAL:
        branches = cells
    parts = [weights * is_known * (branches == at) for at in range(tree.n_children[node])]
    sizes = [part.sum() for part in parts]
    before, *after = (
        each.sum() and each.sum() * entropy(np.bincount(y, each), base=2)
        for each in (weights * is_known, *parts)
    )
    yield (before - sum(after)) / weights.sum(), entropy([*sizes, weights @ ~is_known], base=2)
    for at, part in enumerate(parts):
        part = part + weights * ~is_known * sizes[at] / sum(sizes)
        yield from list_textbook_splits(tree, X, y, tree.first_child[node] + at, part)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("pruning", [None, "error"])
def test_every_gain_of_c45_follows_from_the_rows_that_reach_its_node(seed, pruning):
    X, y = draw_mixed(seed, missing=0.15)
    model = tl.C45Classifier(pruning=pruning, categorical_features=CATEGORICAL).fit(X, y)
    expected = list(list_textbook_splits(model._model.forest, X, y, 0, np.ones(len(y))))
    found = [(each["gain"], each["split information"]) for each in read_splits(model)]
    assert len(found) > 5
    assert_allclose(found, expected, atol=1e-6)


def test_each_trial_of_a_committee_has_its_own_gains(tmp_path):
    X, y = draw_mixed(0, missing=0.15)
    model = tl.C50Classifier(n_estimators=3, early_stopping=False).fit(X, y)
    tl.save(model, tmp_path / "model")
    for trial in range(3):
        text = tl.export_text(model, tree=trial, gain=True)
        assert text == tl.export_text(tl.load(tmp_path / "model"), tree=trial, gain=True)
        # Only the even columns have missing values, and a node knows less than its own weight.
        known = re.findall(r"split on x(\d): known = ([\d.]+) of ([\d.]+)", text)
        assert known
        assert all(int(at) % 2 == 0 and float(part) <= float(whole) for at, part, whole in known)


def test_a_model_of_the_first_format_says_what_its_gains_lack():
    model = pickle.loads((Path(zoo.__file__).parent / "stored/format1/c45.pickle").read_bytes())
    assert "An earlier release stored this model" in tl.export_text(model, gain=True)


@zoo.each_model(zoo.TREES)
def test_every_tree_shows_its_statistics_or_says_why_not(model):
    text = tl.export_text(model, tree=-1, max_leaves=6, **ALL)
    root = next(line for line in text.splitlines() if line.startswith("all rows"))
    assert bool(read_numbers(root)) != ("have no impurity" in text)
    assert re.search("gain = |no record of its gains|have no gain", text) or "|" not in text
    assert not re.search(r"= (nan|inf|-0\.000)", text)


def test_an_isolation_forest_has_no_gains_and_no_scores_but_has_effects():
    forest = IsolationForest(n_estimators=2, random_state=0).fit(MEASURED_WEATHER)
    text = tl.export_text(forest, gain=True)
    assert "drawn at random" in text
    assert "gain =" not in text
    assert "mean score over 14 rows" in str(tl.describe(forest, MEASURED_WEATHER))
    with pytest.raises(ValueError, match="learns without a target"):
        tl.describe(forest, MEASURED_WEATHER, PLAYS)


def test_only_what_is_asked_for_is_shown():
    model = tl.CARTClassifier().fit(WEATHER, PLAYS)
    for option, part in {"show_weights": "yes: 9", "impurity": "Gini =", "gain": "gain ="}.items():
        for export in tl.export_text, tl.export_graphviz:
            assert part in export(model, **{option: True})
            assert part not in export(model, **ALL | {option: False})
    with pytest.raises(ValueError, match="set of rules"):
        tl.export_text(zoo.fitted("rules"), gain=True)
    with pytest.raises(ValueError, match="'decimals' parameter"):
        tl.export_text(model, decimals=-1)


def test_a_node_counts_only_the_heaviest_of_many_classes():
    y = np.arange(20).repeat(np.arange(20) + 2)
    forest = tl.RandomForestClassifier(1, bootstrap=False).fit(y[:, None], y)
    text = tl.export_text(forest, show_weights=True, max_levels=2)
    assert "[18: 20, 19: 21, ... 18 more]" in text


def test_the_note_on_values_without_a_branch_appears_only_if_there_can_be_one():
    note = "A value that has no branch"
    assert note in tl.export_text(tl.ID3Classifier().fit(WEATHER, PLAYS))
    assert note not in tl.export_text(tl.C45Classifier().fit(WEATHER, PLAYS))


def read_picture(model, **options):
    return "\n".join(text.get_text() for text in tl.plot_tree(model, **options).texts)


@pytest.mark.parametrize(
    "show", [tl.export_text, tl.export_rules, tl.export_graphviz, read_picture, tl.describe]
)
@pytest.mark.parametrize(
    "model",
    [tl.CARTClassifier(max_depth=2), tl.AdaBoostClassifier(tl.C45Classifier(), n_estimators=2)],
    ids=["cart", "learners"],
)
def test_names_give_what_a_fit_on_a_named_table_gives(show, model):
    iris = load_iris(as_frame=True)
    model.set_params(random_state=0)
    expected = str(show(model.fit(iris.data, iris.target_names[iris.target])))
    model.fit(iris.data.to_numpy(), iris.target)
    names = {"feature_names": iris.data.columns, "class_names": iris.target_names}
    assert str(show(model, **names)) == expected


def test_several_outputs_and_labels_take_names():
    names = [["low", "high"], ["even", "odd"]]
    text = tl.export_text(zoo.fitted("cart-flags"), class_names=names, show_weights=True)
    assert re.search(r"output 0 has low: \d+, high: \d+; output 1 has even: \d+, odd", text)
    assert "for odd" in tl.export_text(zoo.fitted("hist-labels"), tree=1, class_names=names[1])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"feature_names": ["a"]}, "model's 4 columns.*a list of 1"),
        ({"feature_names": "abcd"}, "Got 'abcd'"),
        ({"feature_names": set("abcd")}, "in their order"),
        ({"class_names": True}, r"2 classes, \['no', 'yes'\]"),
        ({"class_names": {"no": "a", "yes": "b"}}, "must be a list"),
    ],
)
def test_wrong_names_are_refused(names, message):
    with pytest.raises(ValueError, match=message):
        tl.export_text(tl.CARTClassifier().fit(WEATHER, PLAYS), **names)


def test_a_regressor_refuses_class_names():
    with pytest.raises(ValueError, match="has no classes"):
        tl.export_text(zoo.fitted("cart-amount"), class_names=["a"])


@pytest.mark.parametrize("rotate", [True, False])
@zoo.each_model(["id3", "c45", "cart-leaf", "hist-amounts"])
def test_no_box_overlaps_another_and_every_text_is_in_the_picture(model, rotate):
    ax = tl.plot_tree(model, max_leaves=9, rotate=rotate, **ALL)
    boxes = [patch.get_window_extent() for patch in ax.patches]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    # The root comes first. On the screen, y grows upwards.
    assert all(each.x0 > boxes[0].x1 if rotate else each.y1 < boxes[0].y0 for each in boxes[1:])
    extents = [text.get_window_extent().padded(-1.5) for text in ax.texts]
    assert all(ax.bbox.contains(*each.min) and ax.bbox.contains(*each.max) for each in extents)


@pytest.mark.parametrize("rotate", [True, False])
def test_graphviz_draws_in_either_direction(rotate):
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    dot = tl.export_graphviz(tl.C45Classifier().fit(WEATHER, PLAYS), rotate=rotate, **ALL)
    plain = subprocess.run(["dot", "-Tplain"], input=dot, capture_output=True, text=True).stdout
    x, y = np.array(re.findall(r"^node \d+ (\S+) (\S+)", plain, re.MULTILINE), float).T
    assert len(x) == 8
    assert (x[1:] > x[0] if rotate else y[1:] < y[0]).all()
    assert "gain ratio = 0.156" in plain.replace("\\\n", "")


def test_filled_false_leaves_every_box_white():
    ax = tl.plot_tree(tl.ID3Classifier().fit(WEATHER, PLAYS), filled=False)
    assert {patch.get_facecolor() for patch in ax.patches} == {(1, 1, 1, 1)}


def test_an_optimal_tree_names_its_impurity():
    model = tl.OptimalTreeClassifier(max_depth=1).fit([[0], [1]], ["no", "yes"])
    assert "Gini = 0.500" in tl.export_text(model, impurity=True)
