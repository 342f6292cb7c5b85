"""Read the pictures of partial dependence back, and compare them with predictions made by hand."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
import zoo
from matplotlib import dates, pyplot
from numpy.testing import assert_allclose
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV

import treelearn as tl

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def texts(labels):
    return [label.get_text() for label in labels]


def plot_column(values, **options):
    """Draw a tree that predicts the position of each value."""
    X = pd.DataFrame({"x": values})
    ax = tl.plot_dependence(tl.CARTRegressor().fit(X, np.arange(len(X))), X, "x", **options)
    ax.figure.draw_without_rendering()
    return ax


def test_a_line_is_that_of_scikit_learn():
    X = np.random.default_rng(0).integers(0, 9, (200, 3)).astype(float)
    search = GridSearchCV(tl.GBDTClassifier(5), {"max_depth": [3]}, cv=2)
    search.fit(X, X[:, 0] + X[:, 1] > 8)
    expected = partial_dependence(search, X, [1], response_method="predict_proba")
    ax = tl.plot_dependence(search, X, 1)
    assert_allclose(ax.lines[0].get_data(), [expected.grid_values[0], expected.average[0]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x1", "Mean probability of True")
    other = tl.plot_dependence(search, X, 1, target=False)
    assert_allclose(other.lines[0].get_ydata(), 1 - expected.average[0])
    assert other.get_ylabel() == "Mean probability of False"


def test_categories_are_named_and_missing_comes_last():
    ax = plot_column(["b", "$a_{$", "$a_{$", None, "missing", "x and y"])
    names = texts(ax.get_xticklabels())
    assert (names[0], names[-1]) == ("$a_{$", "missing")
    means = np.r_[ax.lines[0].get_ydata(), ax.lines[1].get_ydata()]
    expected = {"$a_{$": 1.5, "b": 0, "'missing'": 4, "x and y": 5, "missing": 3}
    assert dict(zip(names, means, strict=True)) == expected


def test_ordered_categories_keep_their_order():
    ax = plot_column(pd.Categorical([*"SMLL"], [*"SML"], ordered=True))
    assert texts(ax.get_xticklabels()) == [*"SML"]


def test_what_is_left_out_is_said():
    ax = plot_column([f"shop {at % 50}" for at in range(200)], max_samples=20)
    note = ax.texts[0].get_text().replace("\n", " ")
    assert "20 of the 200 rows" in note
    assert "30 commonest of the 50 categories" in note


DAYS = pd.date_range("2023-11-01", periods=5, freq="30D")


@pytest.mark.parametrize("values", [DAYS, DAYS.date, DAYS.strftime("%Y-%m-%d")])
def test_dates_lie_on_an_axis_of_dates(values):
    ax = plot_column([*values, None])
    assert_allclose(ax.lines[0].get_xdata(), dates.date2num(DAYS))
    assert {"Dec", "2024"} <= set(texts(ax.get_xticklabels()))
    assert texts(ax.get_xticklabels(minor=True)) == ["missing"]
    assert_allclose(ax.lines[1].get_xydata(), [[*ax.get_xticks(minor=True), 5]])
    assert ax.axvline(DAYS[1]).get_xydata()[0, 0] == dates.date2num(DAYS[1])


@pytest.mark.parametrize(
    ("values", "title", "tick"),
    [
        (DAYS.tz_localize("Asia/Tokyo"), "x (UTC)", "2024"),
        (pd.to_timedelta([0, 4, 8], "h"), "x (hours)", "4"),
        ([dt.time(6), dt.time(18)], "x", "12:00"),
        ([2019, 2020, 2021], "x", "2020"),
        ([False, True], "x", "True"),
        ([dt.date(2020, 1, 1), dt.date(9999, 12, 31)], "x", "9999-12-31"),
        (np.array(["2020", "12000"], "datetime64[s]"), "x", "2020-01-01"),
        ([2**60, 2**60 + 1], "x", str(2**60 + 1)),
        ([-1e308, 1e308], "x", "1e+308"),
        ([7.5, 7.5, None], "x", "7.5"),
    ],
)
def test_every_kind_of_value_has_ticks_in_its_own_words(values, title, tick):
    ax = plot_column(values)
    assert ax.get_xlabel() == title
    assert tick in texts(ax.get_xticklabels())


def test_each_cell_of_a_heat_map_lies_at_its_values():
    model, X = zoo.fitted("hist-offset"), zoo.new_rows(20)
    ax = tl.plot_dependence(model, X, ["joined", "day"], grid_resolution=3)
    ax.figure.draw_without_rendering()
    known, missing = (mesh.get_array() for mesh in ax.collections)
    assert known.shape == (4, 3)
    edges = ax.collections[0].get_coordinates()[0, :, 0]
    assert ax.get_xlim()[0] == edges[0] < edges[-1] < ax.get_xticks(minor=True) < ax.get_xlim()[1]
    for at, name in enumerate(texts(ax.get_yticklabels())):
        rows = X.assign(day=np.nan if name == "missing" else float(name))
        assert_allclose(missing[at], model.predict(rows.assign(joined=pd.NaT)).mean())
        inside = X.joined[dates.date2num(X.joined) < edges[1]]
        means = [model.predict(rows.assign(joined=each)).mean() for each in inside]
        assert np.isclose(means, known[at, 0]).any()


@zoo.each_model(["gbdt"])
def test_each_class_has_a_line_or_a_heat_map(model):
    X, pair = zoo.new_rows(10), ("size", zoo.ODD_NAME)
    ax = tl.plot_dependence(model, X, zoo.ODD_NAME)
    assert texts(ax.get_legend().get_texts()) == ["0", "10", "20"]
    ax.figure.draw_without_rendering()
    panels = tl.plot_dependence(model, X, pair, grid_resolution=3).figure.axes[:3]
    assert [panel.get_title() for panel in panels] == ["0", "10", "20"]
    assert_allclose(sum(panel.collections[0].get_array() for panel in panels), 1)
    given = pyplot.figure().add_subplot()
    assert tl.plot_dependence(model, X, pair, grid_resolution=3, target=10.0, ax=given) is given
    assert_allclose(given.collections[0].get_array(), panels[1].collections[0].get_array())


@pytest.mark.parametrize(
    ("model", "target", "title"),
    [
        ("hist-quantiles", 0.4, "Mean prediction of quantile 0.4"),
        ("hist-amounts", 1, "Mean prediction of output 1"),
        ("hist-labels", 1, "Mean probability of label 1"),
        ("cart-flags", 1, "Mean probability of output 1: True"),
        ("deep", 20, "Mean probability of 20"),
    ],
    indirect=["model"],
)
def test_target_chooses_an_output(model, target, title):
    assert tl.plot_dependence(model, zoo.new_rows(5), "size", target=target).get_ylabel() == title


def test_of_many_classes_those_that_vary_most_are_shown():
    X = np.arange(60)[:, None] % 15
    ax = tl.plot_dependence(tl.CARTClassifier().fit(X, X[:, 0]), X[X[:, 0] >= 5], 0)
    assert texts(ax.get_legend().get_texts()) == list(map(str, range(5, 15)))
    assert "10 of the 15 outputs" in ax.texts[0].get_text()


def test_two_models_share_one_axes():
    X = np.arange(5.0)[:, None]
    ax = tl.plot_dependence(tl.CARTRegressor().fit(X, X[:, 0]), X, 0)
    tl.plot_dependence(tl.CARTRegressor().fit(X, 100 * X[:, 0]), X, 0, ax=ax)
    assert (max(ax.get_yticks()), len(ax.texts)) == (400, 1)
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_a_tuple_that_labels_a_column_is_no_pair():
    X = pd.DataFrame({("a", "b"): [0, 1], ("a", "c"): [0, 1]})
    model = tl.CARTRegressor().fit(X, [0, 1])
    assert tl.plot_dependence(model, X, ("a", "c")).get_xlabel() == "('a', 'c')"
    assert tl.plot_dependence(model, X, tuple(X.columns)).get_ylabel() == "('a', 'c')"


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("sise", {}, "'sise', which is not a column"),
        (("size", 0), {}, "names 'size' twice"),
        (("size", "day", "shop"), {}, "one column or a pair"),
        ("size", {"target": 1}, r"target is 1, but this GBDTClassifier has \[0, 10, 20\]"),
        ("size", {"grid_resolution": 10**6}, "from 2 to 1000"),
        ("size", {"max_samples": 0}, "at least 1"),
    ],
)
def test_bad_arguments_are_refused_before_a_figure_is_made(column, options, message):
    with pytest.raises(ValueError, match=message):
        tl.plot_dependence(zoo.fitted("gbdt"), zoo.new_rows(5), column, **options)
    assert not pyplot.get_fignums()


def test_one_axes_cannot_hold_several_heat_maps():
    with pytest.raises(ValueError, match="Choose it with target"):
        tl.plot_dependence(zoo.fitted("gbdt"), zoo.new_rows(5), (0, 3), ax=pyplot.gca())
