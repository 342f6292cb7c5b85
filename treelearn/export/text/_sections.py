"""The tables of numbers in the description of a model, laid out as text and as HTML."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from treelearn.export.plot._style import BAR_COLOUR, LINE_COLOUR
from treelearn.export.text._formatting import format_decimal

# A mark has this width in characters and in pixels. Several in one row have half of it each.
_MARK_LENGTH, _MARK_WIDTH = 20, 120
# These are the side of the calibration plot and the margin for its labels, in pixels.
_PLOT_SIDE, _PLOT_MARGIN = 170, 64
_MAX_LABEL_LENGTH = 40


@dataclass(frozen=True, slots=True)
class Mark:
    """A number that is also drawn: as a bar, as a dot on a scale, or as the shade of its cell."""

    text: str
    kind: Literal["bar", "dot", "shade"]
    #: This runs from 0 to 1.
    size: float


Cell = str | Mark


@dataclass(frozen=True, slots=True)
class Listing:
    """A table whose first column holds labels, and whose other columns hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True, slots=True)
class Section:
    """A heading, a sentence or two that say how to read it, and its tables."""

    heading: str
    note: str
    listings: Sequence[Listing] = ()
    #: These are pairs of a predicted and an observed value. HTML plots them against the diagonal.
    points: Sequence[tuple[float, float]] = ()

    def to_text(self) -> str:
        blocks = ["\n".join(_write_lines(each)) for each in self.listings]
        note = textwrap.fill(self.note, 80, initial_indent="  ", subsequent_indent="  ")
        return "\n".join(filter(None, [self.heading, note, "\n\n".join(blocks)]))

    def to_html(self) -> str:
        blocks = [*map(_write_table, self.listings), _plot(self.points) if self.points else ""]
        return (
            write_heading(self.heading)
            + f'<p style="margin:0 0 .5em;max-width:50em;opacity:.75">{escape(self.note)}</p>'
            + '<div style="display:flex;flex-wrap:wrap;align-items:flex-start;gap:1em 3em;'
            + f'overflow-x:auto">{"".join(blocks)}</div>'
        )


def write_heading(heading: str) -> str:
    return f'<h4 style="margin:1em 0 .3em">{escape(heading)}</h4>'


def format_numbers(numbers: ArrayLike, scale: float | None = None) -> list[str]:
    """Return numbers with equally many decimal places, which give `scale` three digits.

    By default the scale is the distance from the lowest number to the highest.
    """
    values = np.ravel(numbers).astype(np.float64)
    if scale is None:
        scale = np.ptp(values.round(12 - _find_exponent(np.abs(values).max()))) or abs(values[0])
    decimals = max(2 - _find_exponent(scale), 0)
    if decimals > 8 or not np.abs(values).max() < 1e12:
        return [f"{each:z.6g}" for each in values]
    return [f"{each:z,.{decimals}f}" for each in values]


def format_fraction(fraction: float) -> str:
    """Return a fraction or a score with three decimal places, or a dash if it is not defined."""
    return "-" if math.isnan(fraction) else format_decimal(fraction, 3)


def _find_exponent(size: float) -> int:
    """Return the power of ten of a number's first digit, within what rounding can handle."""
    return max(math.floor(math.log10(size)), -290) if 0 < size < math.inf else 0


def _shorten(label: str) -> str:
    return label if len(label) <= _MAX_LABEL_LENGTH else label[: _MAX_LABEL_LENGTH - 3] + "..."


def _is_drawn(cell: Cell) -> bool:
    """Return whether a cell has a bar or a dot beside its number."""
    return isinstance(cell, Mark) and cell.kind != "shade"


def _write_lines(listing: Listing) -> list[str]:
    """Return a table as indented lines, in which each bar or dot has a column of its own."""
    columns: list[list[str]] = []
    length = _MARK_LENGTH // min(sum(map(_is_drawn, listing.rows[0])) or 1, 2)
    for title, *cells in zip(listing.header, *listing.rows, strict=True):
        texts = [_shorten(getattr(cell, "text", cell)) for cell in (title, *cells)]
        width = max(map(len, texts))
        columns.append([(str.rjust if columns else str.ljust)(text, width) for text in texts])
        if _is_drawn(cells[0]):
            marks = ["", *(_write_mark(cell, length) for cell in cells)]
            columns.append([mark.ljust(length) for mark in marks])
    return ["  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _write_mark(mark: Mark, length: int) -> str:
    if mark.kind == "bar":
        return "█" * round(length * mark.size)
    return ("·" * round((length - 1) * mark.size) + "●").ljust(length, "·")


def _write_table(listing: Listing) -> str:
    """Return a table as HTML."""
    width = _MARK_WIDTH // min(sum(map(_is_drawn, listing.rows[0])) or 1, 2)
    rule = f"font-weight:600;border-bottom:1px solid {LINE_COLOUR}"
    # The title of a column of marks stands above their numbers, which are on the left.
    rules = [rule + ";text-align:left" * _is_drawn(cell) for cell in listing.rows[0]]
    titles = (
        f'<th style="{_style_cell(at)};{rules[at]}">{escape(_shorten(title))}</th>'
        for at, title in enumerate(listing.header)
    )
    rows = ["".join(titles)]
    rows += [
        "".join(_write_cell(cell, _style_cell(at), width) for at, cell in enumerate(row))
        for row in listing.rows
    ]
    style = "border-collapse:collapse;font-variant-numeric:tabular-nums;margin:0"
    return f'<table style="{style}">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'


def _style_cell(column: int) -> str:
    sides = "8px;text-align:right" if column else "8px 2px 0;text-align:left"
    return f"white-space:nowrap;padding:2px {sides}"


def _write_cell(cell: Cell, style: str, width: int) -> str:
    if isinstance(cell, str):
        return f'<td style="{style}">{escape(_shorten(cell))}</td>'
    text = escape(cell.text)
    if cell.kind == "shade":
        # The last two digits are the opacity, so the shade suits a light and a dark page.
        return (
            f'<td style="{style};background:{BAR_COLOUR}{round(150 * cell.size):02x}">{text}</td>'
        )
    if cell.kind == "bar":
        shape = f'<rect width="{width * cell.size:.1f}" height="10" fill="{BAR_COLOUR}"/>'
    else:
        shape = f'<path d="M0 5H{width}" stroke="{LINE_COLOUR}" opacity=".5"/>'
        shape += _draw_dot(4 + (width - 8) * cell.size, 5)
    svg = f'<svg width="{width}" height="10" aria-hidden="true" style="margin-left:8px">'
    return f'<td style="{style}">{text}{svg}{shape}</svg></td>'


def _draw_dot(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{BAR_COLOUR}"/>'


def _plot(points: Sequence[tuple[float, float]]) -> str:
    """Return an SVG plot of observed against predicted values, with one scale on both axes."""
    values, side, margin = np.array(points), _PLOT_SIDE, _PLOT_MARGIN
    ends = values.min(), values.max()
    places = (values - ends[0]) / ((ends[1] - ends[0]) or 1) * side
    places[:, 1] = side - places[:, 1]
    low, high = format_numbers(ends)
    left = max(margin, 7 * max(len(low), len(high)) + 10)
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    labels = [
        (0, side + 16, "start", low),
        (side, side + 16, "end", high),
        (side / 2, side + 30, "middle", "predicted"),
        (-6, side, "end", low),
        (-6, 8, "end", high),
        (-6, side / 2 + 4, "end", "observed"),
    ]
    texts = (
        f'<text x="{x}" y="{y}" text-anchor="{end}">{text}</text>' for x, y, end, text in labels
    )
    return (
        f'<svg width="{left + side + 6}" height="{side + 42}" role="img" '
        'aria-label="The observed values against the predicted ones">'
        f'<g transform="translate({left},6)" font-size="11" fill="currentColor">'
        f'<path d="M0 0V{side}H{side}" fill="none" stroke="{LINE_COLOUR}"/>'
        f'<path d="M0 {side}L{side} 0" stroke="{LINE_COLOUR}" stroke-dasharray="4"/>'
        f'<polyline points="{line}" fill="none" stroke="{BAR_COLOUR}" stroke-width="2"/>'
        f"{''.join(_draw_dot(*each) for each in places)}{''.join(texts)}</g></svg>"
    )
