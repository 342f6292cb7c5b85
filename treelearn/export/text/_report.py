"""Lay out the description of a model as text and as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from treelearn.export.plot._style import BAR_COLOUR, LINE_COLOUR
from treelearn.export.text._sections import Section, write_heading

_BLOCKS, _SPARK_WIDTH = "▁▂▃▄▅▆▇█", 24
_CHART_WIDTH, _CHART_HEIGHT = 220, 60
_CELL_STYLE = "padding:2px 14px 2px 0;text-align:left;"
_CELL_STYLE += "vertical-align:top;overflow-wrap:anywhere;max-width:36em"


@dataclass(frozen=True, repr=False)
class Report:
    """The description of a model that :func:`treelearn.describe` returns."""

    _title: str
    #: Each heading has its lines, and each line is a label and a text.
    _facts: dict[str, list[tuple[str, str]]]
    _curves: dict[str, list[float]]
    #: Each entry is a column's name, importance and type.
    _inputs: list[tuple[str, float | None, str]]
    #: These evaluate the model on the user's table.
    _evaluation: list[Section]

    def __repr__(self) -> str:
        sections: dict[str, Sequence[Sequence[str]]] = {
            **self._facts,
            "Learning curve": [
                (name, _sparkline(each), _summarise(each)) for name, each in self._curves.items()
            ],
            "Inputs": [
                (name, "" if importance is None else f"{importance:6.1%}", kind)
                for name, importance, kind in self._inputs
            ],
        }
        parts = [f"{heading}\n{_align(rows)}" for heading, rows in sections.items() if rows]
        return "\n\n".join([self._title, *parts, *map(Section.to_text, self._evaluation)])

    def to_html(self) -> str:
        """Return an HTML fragment that has no script and takes its text colours from the page."""
        top = max(importance or 0 for _, importance, _ in self._inputs) or 1
        sections = {
            **{
                heading: [list(map(escape, row)) for row in rows]
                for heading, rows in self._facts.items()
            },
            "Learning curve": [
                [escape(name), _chart(each), _summarise(each)]
                for name, each in self._curves.items()
            ],
            "Inputs": [
                [escape(name), _bar(importance, top), escape(kind)]
                for name, importance, kind in self._inputs
            ],
        }
        parts = [f"<h3>{escape(self._title)}</h3>"]
        for heading, rows in sections.items():
            lines = (
                "".join(f'<td style="{_CELL_STYLE}">{cell}</td>' for cell in row) for row in rows
            )
            table = "".join(f"<tr>{line}</tr>" for line in lines)
            parts += [f"{write_heading(heading)}<table>{table}</table>"] * bool(rows)
        parts += map(Section.to_html, self._evaluation)
        return f'<div style="font:14px system-ui,sans-serif">{"".join(parts)}</div>'

    _repr_html_ = to_html


def _align(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as indented lines whose columns are aligned."""
    widths = [min(max(map(len, column)), 40) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _sample(values: list[float], n_points: int) -> list[float]:
    """Return up to `n_points` evenly spaced finite values, scaled to the range from 0 to 1."""
    known = np.array(values)[np.isfinite(values)] / 2
    scaled = (known - known.min()) / (np.ptp(known) or 1)
    return scaled[np.linspace(0, len(known) - 1, min(len(known), n_points)).astype(int)].tolist()


def _summarise(values: list[float]) -> str:
    known = np.array(values)[np.isfinite(values)]
    return f"{known[0]:.4g} to {known[-1]:.4g} in {len(known):,} steps"


def _sparkline(values: list[float]) -> str:
    """Return a curve as a line of block characters."""
    return "".join(_BLOCKS[round(7 * each)] for each in _sample(values, _SPARK_WIDTH))


def _chart(values: list[float]) -> str:
    """Return a curve as an SVG image."""
    heights = _sample(values, _CHART_WIDTH)
    heights *= 1 + (len(heights) == 1)
    positions = np.linspace(0, _CHART_WIDTH, len(heights))
    points = " ".join(
        f"{x:.0f},{2 + (1 - y) * (_CHART_HEIGHT - 4):.1f}"
        for x, y in zip(positions, heights, strict=True)
    )
    return (
        f'<svg width="{_CHART_WIDTH}" height="{_CHART_HEIGHT}" role="img" '
        f'aria-label="{_summarise(values)}" '
        f'style="border:solid {LINE_COLOUR};border-width:0 0 1px 1px">'
        f'<polyline points="{points}" fill="none" stroke="{BAR_COLOUR}" stroke-width="2"/></svg>'
    )


def _bar(importance: float | None, top: float) -> str:
    """Return an HTML bar for an importance, which has its full length at `top`."""
    if importance is None:
        return ""
    width = 120 * importance / top
    style = f"display:inline-block;height:.8em;width:{width:.0f}px;background:{BAR_COLOUR}"
    return f'<span style="white-space:nowrap"><span style="{style}"></span> {importance:.1%}</span>'
