"""What pictures of a tree share: wrapped text and colours."""

import textwrap
from collections.abc import Callable

from treelearn.export.text._outline import Box, Outline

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
_LOW, _HIGH = (188, 217, 242), (251, 196, 133)
_WIDTH = 44


def wrap(box: Box) -> tuple[list[str], list[str]]:
    """The lines of the condition and of the outcome."""
    condition, outcome = (
        textwrap.wrap(text, _WIDTH, break_on_hyphens=False) for text in (box.condition, box.outcome)
    )
    return condition, outcome


def make_painter(outline: Outline, root: Box) -> Callable[[Box], str]:
    """An end is coloured by its class, or from blue to orange by its value."""
    tones = [box.tone for box in root.walk() if box.tone is not None and not box.children]
    low, high = min(tones), max(tones)

    def paint(box: Box) -> str:
        if box.children or box.tone is None:
            return _INNER_COLOUR
        if outline.chosen:
            return _CLASS_COLOURS[int(box.tone) % len(_CLASS_COLOURS)]
        place = (box.tone / 2 - low / 2) / ((high / 2 - low / 2) or 1)
        end, strength = _HIGH if place > 0.5 else _LOW, abs(2 * place - 1)
        return "#" + "".join(f"{round(255 + strength * (part - 255)):02x}" for part in end)

    return paint
