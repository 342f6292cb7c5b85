"""The line wrapping and the colours that all pictures of a tree use."""

import textwrap
from collections.abc import Callable

from treelearn.export.text._tree_view import DisplayNode, TreeView

LINE_COLOUR, TEXT_COLOUR, BAR_COLOUR = "#8a94a0", "#1c2430", "#4c86b8"
_INNER_COLOUR = "#f3f5f7"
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
_MAX_LINE_LENGTH = 44


def wrap(node: DisplayNode) -> tuple[list[str], list[str]]:
    """Return the lines of a node's condition and those of its outcome."""
    condition, outcome = (
        textwrap.wrap(text, _MAX_LINE_LENGTH, break_on_hyphens=False)
        for text in (node.condition, node.outcome)
    )
    return condition, outcome


def make_colour_map(view: TreeView, root: DisplayNode) -> Callable[[DisplayNode], str]:
    """Return the function that gives each node its fill colour.

    A node without children is coloured by its class, or from blue to orange by its value.
    """
    values = [
        node.colour_value
        for node in root.walk()
        if node.colour_value is not None and not node.children
    ]
    low, high = min(values), max(values)

    def colour_of(node: DisplayNode) -> str:
        if node.children or node.colour_value is None:
            return _INNER_COLOUR
        if view.node_classes:
            return _CLASS_COLOURS[int(node.colour_value) % len(_CLASS_COLOURS)]
        position = (node.colour_value / 2 - low / 2) / ((high / 2 - low / 2) or 1)
        end, strength = _HIGH_RGB if position > 0.5 else _LOW_RGB, abs(2 * position - 1)
        return "#" + "".join(f"{round(255 + strength * (channel - 255)):02x}" for channel in end)

    return colour_of
