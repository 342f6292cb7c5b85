"""Tests of text, rules, pictures and descriptions."""

import shutil
import subprocess
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import zoo
from matplotlib import pyplot
from numpy.testing import assert_allclose

import treelearn as tl
from treelearn._model.features.derived import derive_columns
from treelearn.export.text._formatting import ConditionFormatter

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def within(cell, above, at_most):
    return (above is None or cell > above) and (at_most is None or cell <= at_most)


def matches(cell, category):
    """Return whether a cell is a combination's category, or lies in its range."""
    if pd.isna(cell) or category is None:
        return pd.isna(cell) and category is None
    return within(cell, *category) if isinstance(category, tuple) else cell == category


def holds(condition, row):
    """Return whether a row meets one condition of a record from export_rules."""
    column, categories = condition["column"], condition["levels"]
    if isinstance(column, tuple):
        return any(all(map(matches, map(row.get, column), category)) for category in categories)
    if pd.isna(cell := row[column]):
        return condition["missing"]
    return (
        within(cell, condition["above"], condition["at_most"])
        if categories is None
        else cell in categories
    )


@pytest.mark.parametrize("tree", [0, -1])
@zoo.each_model(
    ["cart", "cart-amount", "id3-binned", "forest", "gbdt", "rgf", "hist", "hist-vectors"]
)
def test_each_training_row_meets_the_one_rule_of_its_leaf(model, tree):
    X, records = zoo.make_table()[0][:60], tl.export_rules(model, tree=tree, as_records=True)
    trees = model._model
    forest = trees.forest.tree(tree % trees.forest.n_trees)
    table = derive_columns(trees.schema.read(X), trees.derived)
    leaves = trees.with_derived_inputs().find_leaves(table, 1)
    formatter = ConditionFormatter(trees.schema, trees.derived, None)
    shown = formatter.derived.keys() - formatter.by_category.keys()
    X = X.assign(**{formatter._name(at): table.column(at) for at in shown})
    for row, leaf in zip(X.to_dict("records"), leaves[:, tree], strict=True):
        (rule,) = [each for each in records if all(holds(c, row) for c in each["conditions"])]
        assert rule["coverage"] == forest.weight[leaf]
        assert len({each["column"] for each in rule["conditions"]}) == len(rule["conditions"])
        if rule["confidence"] is None:
            assert_allclose(rule["prediction"], forest.value[leaf])
        else:
            assert rule["confidence"] == forest.value[leaf].max()
            assert rule["prediction"] == model.classes_[forest.value[leaf].argmax()]


def test_a_multiway_tree_as_text():
    X = pd.DataFrame(
        {
            "sky": ["sun"] * 4 + ["rain"] * 4 + ["cloud"] * 4,
            "windy": [True, False] * 6,
            "day": pd.to_datetime(["2024-05-01"] * 2 + ["2024-05-03"] * 2).tolist() * 3,
        }
    )
    y = ["out", "out", "in", "in"] + ["in", "out"] * 2 + ["out"] * 4
    model = tl.C45Classifier(pruning=None, mdl_correction=False).fit(
        X.loc[X.index.repeat(5)], np.repeat(y, 5)
    )
    assert tl.export_text(model).split("\n\n")[0].splitlines() == [
        "sky = cloud: out (100% of 20 rows)",
        "sky = rain",
        "|   windy = False: out (100% of 10 rows)",
        "|   windy = True: in (100% of 10 rows)",
        "sky = sun",
        "|   day <= 2024-05-01: out (100% of 10 rows)",
        "|   day > 2024-05-01: in (100% of 10 rows)",
    ]
    assert "follows every branch" in tl.export_text(model)
    assert "sky = rain: in (50% of 20 rows), in 2 leaves" in tl.export_text(model, max_depth=1)


@zoo.each_model(["rules", "rules-trials"])
def test_a_rule_set_prints_as_its_rules(model):
    X, own = zoo.make_table()[0], [each for each in model.rules_ if each["trial"] == 0]
    records = tl.export_rules(model, as_records=True)
    assert tl.export_text(model).count("\nif ") + 1 >= len(records) == len(own)
    for record, rule in zip(records, own, strict=True):
        assert record["prediction"] == rule["class"]
        rows = [all(holds(c, row) for c in record["conditions"]) for row in X.to_dict("records")]
        assert sum(rows) == pytest.approx(rule["coverage"])
    with pytest.raises(ValueError, match="export_rules"):
        tl.plot_tree(model)


def test_close_thresholds_print_apart():
    model = tl.CARTRegressor().fit(1 + np.arange(4)[:, None] * 1e-9, range(4))
    assert "1.0000000005 < x0 <= 1.0000000015" in tl.export_rules(model).replace("00000001 ", " ")


def test_thresholds_and_categories_are_not_rounded_into_others():
    model = tl.CARTRegressor().fit([[1000.00012], [1000.00013]], [0, 1])
    assert "x0 <= 1000.000125" in tl.export_text(model)
    X = (1 + np.arange(4).repeat(9) * np.pi * 1e-9)[:, None]
    model = tl.ID3Classifier(discretization="quantile").fit(X, np.arange(4).repeat(9))
    assert len({rule["rule"] for rule in tl.export_rules(model, as_records=True)}) == 4
    assert "x0 <= 1 " not in tl.export_rules(model)
    model = tl.ID3Classifier(categorical_features="all").fit([[0.3], [0.1 + 0.2]], [0, 1])
    assert "x0 = 0.30000000000000004" in tl.export_text(model)


@pytest.mark.parametrize("cls", [tl.CARTClassifier, tl.C45Classifier, tl.ID3Classifier])
@pytest.mark.parametrize("categorical", ["from_dtype", "all"])
@pytest.mark.parametrize("step", [1, 400, 1000, 3000])
@pytest.mark.parametrize(
    "start", [pd.Timestamp("2020"), pd.Timestamp("1960", tz="Asia/Tokyo"), pd.Timedelta(-3000)]
)
def test_close_times_meet_the_rule_of_their_leaf(start, step, categorical, cls):
    y = np.arange(6).repeat(10)
    X = pd.DataFrame({"at": start + pd.to_timedelta(y * step, "ns")})
    model = cls(categorical_features=categorical).fit(X, y)
    records = tl.export_rules(model, as_records=True)
    assert len({each["rule"] for each in records}) == 6
    for row, label in zip(X[::10].to_dict("records"), model.predict(X[::10]), strict=True):
        (rule,) = [each for each in records if all(holds(c, row) for c in each["conditions"])]
        assert rule["prediction"] == label


def test_a_negative_duration_has_one_sign():
    X = pd.DataFrame({"late": pd.to_timedelta([-50, -2, 0], "h")})
    assert "-1 day, 2:00:00 < late <= -1:00:00" in tl.export_rules(
        tl.CARTRegressor().fit(X, [0, 1, 2])
    )


@pytest.mark.parametrize("learner", [None, tl.CARTClassifier(max_depth=1, ccp_alpha=1e-9)])
def test_adaboost_shows_percentages_of_the_weight(learner):
    model = tl.AdaBoostClassifier(learner, n_estimators=2).fit([[0], [1], [2], [3]], [0, 0, 1, 0])
    assert "0 (100% of 50% of the weight)" in tl.export_text(model)
    assert "row" not in tl.export_text(model, tree=1)


def test_a_split_on_many_categories_is_cut_short():
    X = pd.DataFrame({"shop": [f"s{n:03}" for n in range(200)] * 4})
    model = tl.ID3Classifier().fit(X, np.arange(800) % 2)
    assert "137 more branches" in tl.export_graphviz(model)
    assert tl.export_text(model).count("shop = ") == 200
    model = tl.CARTClassifier().fit(X, np.arange(800) % 2)
    assert "shop in {s000, s002, ... 98 more}" in tl.export_text(model, max_levels=2)


def test_a_very_deep_tree_prints():
    x = np.arange(1500.0)
    model = tl.CARTClassifier().fit(x[:, None], x % 2)
    assert model.get_depth() == 1499
    assert tl.export_text(model).count("(100% of 1 row)") == 1500
    assert len(tl.export_rules(model, as_records=True)) == 1500


@zoo.each_model(zoo.NAMES)
def test_every_model_is_described_and_printed(model):
    report = tl.describe(model)
    for text in (str(report), report._repr_html_()):
        assert f"{model.feature_importances_.max():.1%}" in text
        assert "40 categories: shop 0, shop 1" in text
        assert ("Learning curve" in text) == type(model).__name__.startswith(
            ("Hist", "GBDT", "Ada", "Deep")
        )
        assert ("a risk" in text) == hasattr(model, "predict_survival")
    unit = "weight" if isinstance(model, tl.AdaBoostClassifier) else "row"
    assert unit in tl.export_text(model, tree=-1, max_leaves=5)
    with pytest.raises(ValueError, match="'tree' parameter"):
        tl.export_text(model, tree=10**6)


def test_an_average_is_described_by_its_members():
    report = " ".join(str(tl.describe(zoo.fitted("hist-derived"))).split())
    assert "Members member 1 weight 75%, preset 'forest', derived features: statistics, " in report
    assert "member 2 weight 25%, preset 'usual', no derived features" in report
    assert "a weighted average of 2 members" in report
    assert "Members" not in str(tl.describe(zoo.fitted("hist-amounts")))


@zoo.each_model(
    ["c45", "hist-vectors", "hist-derived", "forest", "survival-forest", "quantile-forest", "deep"]
)
def test_no_text_in_a_picture_overlaps_or_is_cut_off(model):
    ax = tl.plot_tree(model, max_leaves=14)
    extents = [text.get_window_extent().padded(-1.5) for text in ax.texts]
    assert len(extents) > 14
    assert not any(first.overlaps(second) for first, second in combinations(extents, 2))
    assert all(ax.bbox.contains(*each.min) and ax.bbox.contains(*each.max) for each in extents)


@pytest.fixture(scope="module")
def odd_model():
    texts = [*zoo.ODD_TEXTS, "$\\bad{$"]
    X = pd.DataFrame({"$\\bad{$ <b>": texts * 3, zoo.ODD_NAME: 0})
    return tl.ID3Classifier().fit(X, texts * 3)


SHOWN = ["it's", 'a "b"', "c\\d\\", "--;", "<script>&amp;", "$x$", "'two\\nlines'", "北京", "''"]


def test_text_stays_text_in_graphviz(odd_model):
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    dot = tl.export_graphviz(odd_model).encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, check=True).stdout
    lines = {each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")}
    assert {f"{text} (100% of 3 rows)" for text in SHOWN} <= lines


def test_text_stays_text_in_plots(odd_model):
    ax = tl.plot_tree(odd_model)
    assert {f"{text} (100% of 3 rows)" for text in SHOWN} <= {each.get_text() for each in ax.texts}
    bars = tl.plot_importances(odd_model, max_columns=1)
    assert [bar.get_width() for bar in bars.patches] == [1, 0]
    # Drawing would fail if matplotlib took the text for a formula, since it is not a valid one.
    for each in (ax, bars):
        each.figure.canvas.draw()


def test_text_stays_text_in_html(odd_model):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(tl.describe(odd_model).to_html())
    assert tags == {"div", "h3", "h4", "table", "tr", "td", "span"}
    assert "<script>&amp;" in "".join(texts)


def test_transformers_are_described():
    X, signal = zoo.make_table()
    assert "mean targets of  shop" in str(tl.describe(tl.CatEncoder().fit(X, signal)))
    scanner = tl.MultiGrainedScanner(n_estimators=2, window_sizes=[2]).fit(np.eye(6), [0, 1] * 3)
    assert "in 1 window" in str(tl.describe(scanner))
