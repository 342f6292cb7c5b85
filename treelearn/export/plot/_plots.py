"""Pictures of a tree and of importances, with matplotlib."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from treelearn._data.errors import InputError
from treelearn._data.parameters import Integer, OneOf, check_argument
from treelearn._extras import import_extra
from treelearn._model.fitted import Fitted
from treelearn.export.plot._style import BAR_COLOUR, LINE_COLOUR, TEXT_COLOUR, make_painter, wrap
from treelearn.export.text._formatting import say
from treelearn.export.text._outline import Box, Outline

# In points.
_FONT_SIZE, _LINE, _PADDING, _ROW_GAP, _COLUMN_GAP = 9, 12, 4, 4, 20
# The side of the largest picture, well within what matplotlib renders.
_MAX_POINTS = 100 * 72
# matplotlib's own font has no Chinese, Japanese or Korean.
_FALLBACK_FONTS = ("Noto Sans CJK", "PingFang", "Microsoft YaHei", "WenQuanYi", "Arial Unicode")


@dataclass(slots=True)
class _Place:
    lines: list[tuple[str, str]]
    width: float
    x: float = 0
    y: float = 0

    @property
    def height(self) -> float:
        return len(self.lines) * _LINE + _PADDING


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
        Which tree of an ensemble.
    max_depth : int, default=None
        Sum up what lies deeper.
    max_leaves : int or None, default=64
        Show only so many ends, by opening the heaviest nodes first.
    max_levels : int or None, default=10
        The most categories that one test lists.
    ax : matplotlib Axes, default=None
        The text shrinks to fit it. None makes a figure as large as the tree needs.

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
    outline = Outline.of(model, tree, max_levels)
    root, notes = (
        outline.draw(max_depth, max_leaves),
        [each for each in (outline.title, *outline.notes()) if each],
    )
    pyplot, style = import_extra("matplotlib.pyplot", "plot"), _text_style()
    places, bottom = _lay_out(root, style)
    width = (
        max(
            [
                *(each.x + each.width for each in places.values()),
                *(_measure(note, style) for note in notes),
            ]
        )
        + _PADDING
    )
    height = bottom + _LINE * len(notes) + _PADDING
    if ax is None:
        shrink = min(1, _MAX_POINTS / max(width, height)) / 72
        ax = pyplot.figure(figsize=(width * shrink, height * shrink)).add_axes((0, 0, 1, 1))
    room = ax.get_window_extent().size * 72 / ax.figure.dpi
    scale = min(room[0] / width, room[1] / height, 1.5)
    ax.set(xlim=(0, room[0] / scale), ylim=(room[1] / scale, 0))
    ax.set_axis_off()
    style |= {"size": _FONT_SIZE * scale, "va": "baseline", "color": TEXT_COLOUR}
    _draw_boxes(ax, root, places, make_painter(outline, root), style, scale)
    for at, note in enumerate(notes, 1):
        ax.text(_PADDING, bottom + at * _LINE, note, **style | {"color": "#5a6572"})
    return ax


def plot_importances(model: Any, *, max_columns: int | None = 20, ax: Any = None) -> Any:
    """Draw a bar for each column's ``feature_importances_``. It needs the extra ``plot``.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor.
    max_columns : int or None, default=20
        The others share one last bar.
    ax : matplotlib Axes, default=None
        None makes a figure.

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
    if (shares := getattr(model, "feature_importances_", None)) is None:
        raise InputError(f"This {fitted.name} has no importances.")
    order = np.argsort(-shares, kind="stable")
    shown, rest = order[:max_columns].tolist(), order[max_columns or len(order) :]
    names = [
        textwrap.fill(say(fitted.column_name(at)), 36, max_lines=2, placeholder="...")
        for at in shown
    ]
    widths = shares[shown].tolist()
    if len(rest):
        names, widths = [*names, f"{len(rest):,} others"], [*widths, float(shares[rest].sum())]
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
    """Under it, a dollar sign starts no formula."""
    from matplotlib import font_manager, rcParams

    installed = sorted(font_manager.get_font_names())
    fallbacks = [name for name in installed if name.startswith(_FALLBACK_FONTS)][:1]
    family = [*rcParams["font.family"], *fallbacks]
    return {"family": family, "size": _FONT_SIZE, "parse_math": False, "usetex": False}


def _measure(text: str, style: dict[str, Any], weight: str = "normal") -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(family=style["family"], size=_FONT_SIZE, weight=weight)
    # Hinting widens text a little at low resolutions.
    return 1.05 * text_to_path.get_text_width_height_descent(text, font, False)[0]


def _lay_out(root: Box, style: dict[str, Any]) -> tuple[dict[int, _Place], float]:
    """Each box has a band of its own, with all that lies below it. Returns their bottom too."""
    boxes, places, bands = list(root.walk()), dict[int, _Place](), dict[int, float]()
    for box in reversed(boxes):
        condition, outcome = wrap(box)
        lines = [*((line, "bold") for line in condition), *((line, "normal") for line in outcome)]
        width = max(_measure(line, style, weight) for line, weight in lines) + 2 * _PADDING
        places[id(box)] = place = _Place(lines, width, x=_PADDING, y=_PADDING)
        bands[id(box)] = max(place.height + _ROW_GAP, sum(bands[id(each)] for each in box.children))
    for box in boxes:
        place = places[id(box)]
        top = place.y + (bands[id(box)] - sum(bands[id(each)] for each in box.children)) / 2
        for child in box.children:
            places[id(child)].x, places[id(child)].y = place.x + place.width + _COLUMN_GAP, top
            top += bands[id(child)]
        place.y += bands[id(box)] / 2
    return places, bands[id(root)] + _PADDING


def _draw_boxes(
    ax: Any, root: Box, places: dict[int, _Place], paint: Any, style: dict[str, Any], scale: float
) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.patches import FancyBboxPatch

    elbows = []
    for box in root.walk():
        place = places[id(box)]
        top, right = place.y - place.height / 2, place.x + place.width
        look = {"facecolor": paint(box), "edgecolor": LINE_COLOUR, "linewidth": 0.6 * scale}
        shape = "round,pad=0,rounding_size=3"
        ax.add_artist(FancyBboxPatch((place.x, top), place.width, place.height, shape, **look))
        for at, (line, weight) in enumerate(place.lines, 1):
            ax.text(place.x + _PADDING, top + at * _LINE - 1, line, weight=weight, **style)
        for end in (places[id(child)] for child in box.children):
            middle = right + _COLUMN_GAP / 2
            elbows.append([(right, place.y), (middle, place.y), (middle, end.y), (end.x, end.y)])
    ax.add_collection(
        LineCollection(elbows, colors=LINE_COLOUR, linewidths=0.8 * scale), autolim=False
    )
