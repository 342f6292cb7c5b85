"""Draw a tree and importances with matplotlib."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from treelearn._data.errors import InputError
from treelearn._data.parameters import Integer, OneOf, check_argument
from treelearn._extras import import_extra
from treelearn._model.fitted import Fitted
from treelearn.export.plot._style import BAR_COLOUR, LINE_COLOUR, TEXT_COLOUR, make_colour_map, wrap
from treelearn.export.text._formatting import format_value
from treelearn.export.text._tree_view import DisplayNode, TreeView

# All lengths are in points.
_FONT_SIZE, _LINE_HEIGHT, _PADDING, _ROW_SPACING, _COLUMN_SPACING = 9, 12, 4, 4, 20
# No side of a picture is longer than this, which is well within what matplotlib can render.
_MAX_POINTS = 100 * 72
# matplotlib's own font has no Chinese, Japanese or Korean.
_FALLBACK_FONTS = ("Noto Sans CJK", "PingFang", "Microsoft YaHei", "WenQuanYi", "Arial Unicode")


@dataclass(slots=True)
class _Layout:
    """The text, the size and the position of one node in the picture."""

    #: Each line is its text and its font weight.
    lines: list[tuple[str, str]]
    width: float
    #: The point (x, y) is the middle of the node's left side.
    x: float = 0
    y: float = 0

    @property
    def height(self) -> float:
        return len(self.lines) * _LINE_HEIGHT + _PADDING


def plot_tree(
    model: Any,
    *,
    tree: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = 64,
    max_levels: int | None = 10,
    ax: Any = None,
) -> Any:
    """Draw a tree from left to right. It needs the extra ``plot``, and not Graphviz.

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
        The most categories that one test lists.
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
    view = TreeView.of(model, tree, max_levels)
    root, notes = (
        view.build_nodes(max_depth, max_leaves),
        [each for each in (view.title, *view.notes()) if each],
    )
    pyplot, style = import_extra("matplotlib.pyplot", "plot"), _text_style()
    layouts, bottom = _lay_out(root, style)
    width = (
        max(
            [
                *(each.x + each.width for each in layouts.values()),
                *(_measure(note, style) for note in notes),
            ]
        )
        + _PADDING
    )
    height = bottom + _LINE_HEIGHT * len(notes) + _PADDING
    if ax is None:
        shrink = min(1, _MAX_POINTS / max(width, height)) / 72
        ax = pyplot.figure(figsize=(width * shrink, height * shrink)).add_axes((0, 0, 1, 1))
    available = ax.get_window_extent().size * 72 / ax.figure.dpi
    scale = min(available[0] / width, available[1] / height, 1.5)
    ax.set(xlim=(0, available[0] / scale), ylim=(available[1] / scale, 0))
    ax.set_axis_off()
    style |= {"size": _FONT_SIZE * scale, "va": "baseline", "color": TEXT_COLOUR}
    _draw_nodes(ax, root, layouts, make_colour_map(view, root), style, scale)
    for at, note in enumerate(notes, 1):
        ax.text(_PADDING, bottom + at * _LINE_HEIGHT, note, **style | {"color": "#5a6572"})
    return ax


def plot_importances(model: Any, *, max_columns: int | None = 20, ax: Any = None) -> Any:
    """Draw a bar for each column's ``feature_importances_``. It needs the extra ``plot``.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor.
    max_columns : int or None, default=20
        The most columns to show. The others are added up in one last bar.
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
    fitted = Fitted.of(model)
    model = fitted.estimator
    if (importances := getattr(model, "feature_importances_", None)) is None:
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
    ax.bar_label(bars, [f"{each:.1%}" for each in widths], padding=3, size=_FONT_SIZE, usetex=False)
    ax.set_yticks(range(len(names)), names, **_text_style())
    ax.set(xticks=[], xlabel="Share of the importance", ylim=(len(names) - 0.4, -0.6))
    ax.margins(x=0.12)
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    return ax


def _text_style() -> dict[str, Any]:
    """Return matplotlib's text options, under which a dollar sign does not start a formula."""
    from matplotlib import font_manager, rcParams

    installed = sorted(font_manager.get_font_names())
    fallbacks = [name for name in installed if name.startswith(_FALLBACK_FONTS)][:1]
    family = [*rcParams["font.family"], *fallbacks]
    return {"family": family, "size": _FONT_SIZE, "parse_math": False, "usetex": False}


def _measure(text: str, style: dict[str, Any], weight: str = "normal") -> float:
    """Return the width of a text in points."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(family=style["family"], size=_FONT_SIZE, weight=weight)
    # Hinting widens text a little at low resolutions.
    return 1.05 * text_to_path.get_text_width_height_descent(text, font, False)[0]


def _lay_out(root: DisplayNode, style: dict[str, Any]) -> tuple[dict[int, _Layout], float]:
    """Return the layout of each node by its id, and the y of the bottom of the tree.

    Each node is centred in a horizontal band that is tall enough for all of its descendants.
    """
    nodes, layouts, band_heights = list(root.walk()), dict[int, _Layout](), dict[int, float]()
    for node in reversed(nodes):
        condition, outcome = wrap(node)
        lines = [*((line, "bold") for line in condition), *((line, "normal") for line in outcome)]
        width = max(_measure(line, style, weight) for line, weight in lines) + 2 * _PADDING
        layouts[id(node)] = layout = _Layout(lines, width, x=_PADDING, y=_PADDING)
        band_heights[id(node)] = max(
            layout.height + _ROW_SPACING, sum(band_heights[id(each)] for each in node.children)
        )
    for node in nodes:
        layout = layouts[id(node)]
        top = (
            layout.y
            + (band_heights[id(node)] - sum(band_heights[id(each)] for each in node.children)) / 2
        )
        for child in node.children:
            layouts[id(child)].x, layouts[id(child)].y = (
                layout.x + layout.width + _COLUMN_SPACING,
                top,
            )
            top += band_heights[id(child)]
        layout.y += band_heights[id(node)] / 2
    return layouts, band_heights[id(root)] + _PADDING


def _draw_nodes(
    ax: Any,
    root: DisplayNode,
    layouts: dict[int, _Layout],
    colour_of: Any,
    style: dict[str, Any],
    scale: float,
) -> None:
    """Draw each node as a rounded rectangle, with connectors to its children."""
    from matplotlib.collections import LineCollection
    from matplotlib.patches import FancyBboxPatch

    connectors = []
    for node in root.walk():
        layout = layouts[id(node)]
        top, right = layout.y - layout.height / 2, layout.x + layout.width
        appearance = {
            "facecolor": colour_of(node),
            "edgecolor": LINE_COLOUR,
            "linewidth": 0.6 * scale,
        }
        shape = "round,pad=0,rounding_size=3"
        ax.add_artist(
            FancyBboxPatch((layout.x, top), layout.width, layout.height, shape, **appearance)
        )
        for at, (line, weight) in enumerate(layout.lines, 1):
            ax.text(layout.x + _PADDING, top + at * _LINE_HEIGHT - 1, line, weight=weight, **style)
        for end in (layouts[id(child)] for child in node.children):
            middle = right + _COLUMN_SPACING / 2
            connectors.append(
                [(right, layout.y), (middle, layout.y), (middle, end.y), (end.x, end.y)]
            )
    ax.add_collection(
        LineCollection(connectors, colors=LINE_COLOUR, linewidths=0.8 * scale), autolim=False
    )
