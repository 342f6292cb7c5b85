"""The fonts, the colours and the line wrapping that the pictures have in common."""

import textwrap
from collections.abc import Iterator
from typing import Any, Literal

from treelearn._data.parameters import Boolean, check_argument
from treelearn.export.text._tree_view import DisplayNode, TreeView

LINE_COLOUR, TEXT_COLOUR, BAR_COLOUR = "#8a94a0", "#1c2430", "#4c86b8"
NOTE_COLOUR, _INNER_COLOUR = "#5a6572", "#f3f5f7"
_CLASS_COLOURS = (
    "#bcd9f2",
    "#fbd3a5",
    "#c2e5c0",
    "#f5c0c6",
    "#d9ccee",
    "#f3eba8",
    "#b9e6e3",
    "#e4cdb9",
)
_LOW_RGB, _HIGH_RGB = (188, 217, 242), (251, 196, 133)
# The leaves of a top-down tree stand side by side, so its lines are shorter.
_MAX_LINE_LENGTH, _MAX_TOP_DOWN_LINE_LENGTH = 44, 30
#: This is in points.
FONT_SIZE = 9
# matplotlib's own font has no Chinese, Japanese or Korean.
_FALLBACK_FONTS = ("Noto Sans CJK", "PingFang", "Microsoft YaHei", "WenQuanYi", "Arial Unicode")

#: A line of a node is its text, and the part of the node to which it belongs.
Line = tuple[str, Literal["condition", "outcome", "split"]]


def text_style() -> dict[str, Any]:
    """Return matplotlib's text options, under which a dollar sign does not start a formula."""
    from matplotlib import font_manager, rcParams

    installed = sorted(font_manager.get_font_names())
    fallbacks = [name for name in installed if name.startswith(_FALLBACK_FONTS)][:1]
    family = [*rcParams["font.family"], *fallbacks]
    return {"family": family, "size": FONT_SIZE, "parse_math": False, "usetex": False}


class NodeStyle:
    """The lines of text and the fill colour of each node below `root`."""

    def __init__(self, view: TreeView, root: DisplayNode, *, rotate: Any, filled: Any) -> None:
        check_argument("rotate", rotate, Boolean())
        check_argument("filled", filled, Boolean())
        self.is_filled, self.has_classes = filled, bool(view.node_classes)
        self.line_length = _MAX_LINE_LENGTH if rotate else _MAX_TOP_DOWN_LINE_LENGTH
        values = [
            node.colour_value
            for node in root.walk()
            if node.colour_value is not None and not node.children
        ]
        self.low, self.high = min(values), max(values)

    def lines(self, node: DisplayNode) -> list[Line]:
        """Return a node's condition, then its outcome and statistics, and then its split."""
        packed = [line for items in node.statistics for line in self._pack(items)]
        outcome = [node.outcome]
        if len(node.outcome) > self.line_length:
            # The node's size, which is in parentheses, then stays together on a line of its own.
            prediction, _, size = node.outcome.rpartition(" (")
            outcome = [prediction, f"({size}"] if prediction else outcome
        parts: list[tuple[list[str], Any]] = [
            ([node.condition], "condition"),
            ([*outcome, *packed], "outcome"),
            ([node.split_title, *node.split_statistics], "split"),
        ]
        return [
            (line, part)
            for texts, part in parts
            for text in texts
            for line in textwrap.wrap(text, self.line_length, break_on_hyphens=False)
        ]

    def colour(self, node: DisplayNode) -> str:
        """Colour a node without children by its class, or from blue to orange by its value."""
        if not self.is_filled:
            return "#ffffff"
        if node.children or node.colour_value is None:
            return _INNER_COLOUR
        if self.has_classes:
            return _CLASS_COLOURS[int(node.colour_value) % len(_CLASS_COLOURS)]
        position = (node.colour_value / 2 - self.low / 2) / ((self.high / 2 - self.low / 2) or 1)
        end, strength = _HIGH_RGB if position > 0.5 else _LOW_RGB, abs(2 * position - 1)
        return "#" + "".join(f"{round(255 + strength * (channel - 255)):02x}" for channel in end)

    def _pack(self, items: list[str]) -> Iterator[str]:
        """Yield lines of the items with commas between them, so that no item is broken in two."""
        line = items[0]
        for item in items[1:]:
            if len(f"{line}, {item},") > self.line_length:
                yield f"{line},"
                line = item
            else:
                line += f", {item}"
        yield line
