"""Draw a tree and importances with matplotlib."""

import textwrap
from typing import Any

import numpy as np

from treelearn._data.errors import InputError
from treelearn._data.parameters import Integer, OneOf, check_argument
from treelearn._extras import import_extra
from treelearn.export.plot._layout import Box, Polyline, lay_out_downwards, lay_out_rightwards
from treelearn.export.plot._style import (
    BAR_COLOUR,
    FONT_SIZE,
    LINE_COLOUR,
    NOTE_COLOUR,
    TEXT_COLOUR,
    Line,
    NodeStyle,
    text_style,
)
from treelearn.export.text._formatting import format_value
from treelearn.export.text._names import Named
from treelearn.export.text._statistics import Details
from treelearn.export.text._tree_view import TreeView, select_tree

# All lengths are in points.
_LINE_HEIGHT, _PADDING = 12, 4
# No side of a picture is longer than this, which is well within what matplotlib can render.
_MAX_POINTS = 100 * 72
# A footnote is wrapped to the width of the tree, but to no fewer characters than this.
_MIN_NOTE_LENGTH = 60
_FONT_WEIGHTS = {"condition": "bold", "outcome": "normal", "split": "normal"}


def plot_tree(
    model: Any,
    *,
    tree: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = 64,
    max_levels: int | None = 10,
    feature_names: Any = None,
    class_names: Any = None,
    show_weights: bool = False,
    impurity: bool = False,
    gain: bool = False,
    precision: int | None = None,
    rotate: bool = True,
    filled: bool = True,
    ax: Any = None,
) -> Any:
    """Draw a tree. It needs the extra ``plot``, and not Graphviz.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor that is made of trees.
    tree : int, default=0
        The index of the tree, in an ensemble.
    max_depth : int, default=None
        Nodes below this depth are summarised, not shown.
    max_leaves : int or None, default=64
        The most leaves to show. The nodes with the most training weight are expanded first.
    max_levels : int or None, default=10
        The most categories that one test lists, and the most classes that one node counts.
    feature_names : list of str, default=None
        A name for each column. None means the labels of the training table, or else x0, x1, ...
    class_names : list of str, default=None
        A name for each class, in the order of ``classes_``. Several outputs need a list for each.
    show_weights : bool, default=False
        Show the training weight of each class at each node, which is its number of rows.
    impurity : bool, default=False
        Show each node's impurity, under the name of its measure, such as entropy or Gini.
    gain : bool, default=False
        Show the gain of each split. C4.5 and C5.0 also show its split information and gain ratio.
    precision : int, default=None
        The decimal places of thresholds, values, impurities and gains. None chooses them so that
        different thresholds never look alike.
    rotate : bool, default=True
        Draw the tree from left to right, which suits large trees. False draws it top-down.
    filled : bool, default=True
        Colour each leaf by its class or its value.
    ax : matplotlib Axes, default=None
        The axes to draw on, which the text is scaled to fit. None makes a figure as large as the
        tree needs.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from treelearn import CARTClassifier, plot_tree
    >>> ax = plot_tree(CARTClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> "x0 <= 0.5" in [text.get_text() for text in ax.texts]
    True
    """
    details = Details.read(show_weights, impurity, gain, precision=precision)
    selected = select_tree(Named.read(model, feature_names, class_names), tree)
    view = TreeView(selected, max_levels, details)
    root = view.build_nodes(max_depth, max_leaves)
    node_style = NodeStyle(view, root, rotate=rotate, filled=filled)
    pyplot, style = import_extra("matplotlib.pyplot", "plot"), text_style()
    boxes = {id(node): _make_box(node_style.lines(node), style) for node in root.walk()}
    connectors = (lay_out_rightwards if rotate else lay_out_downwards)(root, boxes)
    right = max(box.left + box.width for box in boxes.values())
    bottom = max(box.top + box.height for box in boxes.values()) + _PADDING
    note_length = max(_MIN_NOTE_LENGTH, int(right / (0.6 * FONT_SIZE)))
    notes = [
        line for note in (view.title, *view.notes()) for line in textwrap.wrap(note, note_length)
    ]
    width = max([right, *(_measure(note, style) for note in notes)]) + 2 * _PADDING
    height = bottom + _LINE_HEIGHT * len(notes) + 2 * _PADDING
    if ax is None:
        shrink = min(1, _MAX_POINTS / max(width, height)) / 72
        ax = pyplot.figure(figsize=(width * shrink, height * shrink)).add_axes((0, 0, 1, 1))
    available = ax.get_window_extent().size * 72 / ax.figure.dpi
    scale = min(available[0] / width, available[1] / height, 1.5)
    ends = available / scale - _PADDING
    ax.set(xlim=(-_PADDING, ends[0]), ylim=(ends[1], -_PADDING))
    ax.set_axis_off()
    style |= {"size": FONT_SIZE * scale, "va": "baseline", "color": TEXT_COLOUR}
    for node in root.walk():
        box = boxes[id(node)]
        _draw_box(ax, box, node_style.colour(node), style, scale, is_centred=not rotate)
    _draw_lines(ax, connectors, 0.8 * scale)
    for at, note in enumerate(notes, 1):
        ax.text(0, bottom + at * _LINE_HEIGHT, note, **style | {"color": NOTE_COLOUR})
    return ax


def plot_importances(
    model: Any, *, max_columns: int | None = 20, feature_names: Any = None, ax: Any = None
) -> Any:
    """Draw a bar for each column's ``feature_importances_``. It needs the extra ``plot``.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor.
    max_columns : int or None, default=20
        The most columns to show. The others are added up in one last bar.
    feature_names : list of str, default=None
        A name for each column. None means the labels of the training table, or else x0, x1, ...
    ax : matplotlib Axes, default=None
        The axes to draw on. None makes a figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from treelearn import CARTClassifier, plot_importances
    >>> ax = plot_importances(CARTClassifier().fit([[5, 0], [5, 1]], ["no", "yes"]))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x1', 'x0']
    """
    check_argument("max_columns", max_columns, OneOf(None) | Integer(1))
    fitted = Named.read(model, feature_names)
    if (importances := getattr(fitted.estimator, "feature_importances_", None)) is None:
        raise InputError(f"This {fitted.name} has no importances.")
    order = np.argsort(-importances, kind="stable")
    shown, rest = order[:max_columns].tolist(), order[max_columns or len(order) :]
    names = [
        textwrap.fill(format_value(fitted.column_name(at)), 36, max_lines=2, placeholder="...")
        for at in shown
    ]
    widths = importances[shown].tolist()
    if len(rest):
        names, widths = [*names, f"{len(rest):,} others"], [*widths, float(importances[rest].sum())]
    pyplot = import_extra("matplotlib.pyplot", "plot")
    if ax is None:
        size = 7, min(0.8 + 0.33 * len(names), _MAX_POINTS / 72)
        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    bars = ax.barh(range(len(names)), widths, color=[BAR_COLOUR] * len(shown) + [LINE_COLOUR])
    ax.bar_label(bars, [f"{each:.1%}" for each in widths], padding=3, size=FONT_SIZE, usetex=False)
    ax.set_yticks(range(len(names)), names, **text_style())
    ax.set(xticks=[], xlabel="Fraction of the importance", ylim=(len(names) - 0.4, -0.6))
    ax.margins(x=0.12)
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    return ax


def _measure(text: str, style: dict[str, Any], weight: str = "normal") -> float:
    """Return the width of a text in points."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(family=style["family"], size=FONT_SIZE, weight=weight)
    # Hinting widens text a little at low resolutions.
    return 1.05 * text_to_path.get_text_width_height_descent(text, font, False)[0]


def _make_box(lines: list[Line], style: dict[str, Any]) -> Box:
    """Return a box that is large enough for a node's lines, and for a rule above its split."""
    width = max(_measure(text, style, _FONT_WEIGHTS[part]) for text, part in lines)
    n_paddings = 2 if lines[-1][1] == "split" else 1
    return Box(lines, width + 2 * _PADDING, len(lines) * _LINE_HEIGHT + n_paddings * _PADDING)


def _draw_box(
    ax: Any, box: Box, colour: str, style: dict[str, Any], scale: float, *, is_centred: bool
) -> None:
    """Draw a node as a rounded rectangle with its text."""
    from matplotlib.patches import FancyBboxPatch

    patch = FancyBboxPatch(
        (box.left, box.top), box.width, box.height, "round,pad=0,rounding_size=3"
    )
    patch.set(facecolor=colour, edgecolor=LINE_COLOUR, linewidth=0.6 * scale)
    ax.add_artist(patch)
    x, alignment = (box.centre, "center") if is_centred else (box.left + _PADDING, "left")
    y, previous = box.top, ""
    for text, part in box.lines:
        if part == "split" != previous:
            y += _PADDING
            _draw_lines(ax, [[(box.left, y), (box.left + box.width, y)]], 0.4 * scale)
        y, previous = y + _LINE_HEIGHT, part
        ax.text(x, y - 1, text, ha=alignment, weight=_FONT_WEIGHTS[part], **style)


def _draw_lines(ax: Any, lines: list[Polyline], width: float) -> None:
    from matplotlib.collections import LineCollection

    ax.add_collection(LineCollection(lines, colors=LINE_COLOUR, linewidths=width), autolim=False)
