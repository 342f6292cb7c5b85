"""Place the boxes of a tree's nodes, from left to right or from the top down.

All lengths are in points. The picture starts at (0, 0), and y grows downwards.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from treelearn.export.plot._style import Line
from treelearn.export.text._tree_view import DisplayNode

Polyline = list[tuple[float, float]]

# These are the gaps between boxes that lie side by side, and between a parent and its children.
_ROW_GAP, _COLUMN_GAP, _LEVEL_GAP = 4, 8, 20


@dataclass(slots=True)
class Box:
    """The text, the size and the position of one node."""

    lines: list[Line]
    width: float
    height: float
    left: float = 0
    top: float = 0

    @property
    def centre(self) -> float:
        return self.left + self.width / 2

    @property
    def middle(self) -> float:
        return self.top + self.height / 2


def lay_out_rightwards(root: DisplayNode, boxes: Mapping[int, Box]) -> list[Polyline]:
    """Move the boxes, which are keyed by the ids of their nodes, and return the connectors.

    Each node is centred in a horizontal band that is tall enough for all of its descendants.
    """
    nodes, band_heights, connectors = list(root.walk()), dict[int, float](), []
    for node in reversed(nodes):
        below = sum(band_heights[id(child)] for child in node.children)
        band_heights[id(node)] = max(boxes[id(node)].height + _ROW_GAP, below)
    boxes[id(root)].top = (band_heights[id(root)] - boxes[id(root)].height) / 2
    for node in nodes:
        box = boxes[id(node)]
        right = box.left + box.width
        bend, start = right + _LEVEL_GAP / 2, box.middle
        band_top = start - sum(band_heights[id(child)] for child in node.children) / 2
        for child in node.children:
            end = boxes[id(child)]
            end.left = right + _LEVEL_GAP
            end.top = band_top + (band_heights[id(child)] - end.height) / 2
            band_top += band_heights[id(child)]
            connectors.append(
                [(right, start), (bend, start), (bend, end.middle), (end.left, end.middle)]
            )
    return connectors


def lay_out_downwards(root: DisplayNode, boxes: Mapping[int, Box]) -> list[Polyline]:
    """Move the boxes, which are keyed by the ids of their nodes, and return the connectors.

    The nodes of one depth are in one row, and each is centred above its first and last child.
    """
    nodes, row_heights, connectors = list(root.walk()), defaultdict[int, float](float), []
    for node in nodes:
        row_heights[node.depth] = max(row_heights[node.depth], boxes[id(node)].height)
    tops = list(accumulate((each + _LEVEL_GAP for each in row_heights.values()), initial=0.0))
    shifts, leftmost = _pack_subtrees(nodes, boxes)
    boxes[id(root)].left = -leftmost - boxes[id(root)].width / 2
    for node in nodes:
        box, top = boxes[id(node)], tops[node.depth + 1]
        start, bend = (box.centre, box.top + box.height), top - _LEVEL_GAP / 2
        for child in node.children:
            end = boxes[id(child)]
            end.left, end.top = box.centre + shifts[id(child)] - end.width / 2, top
            connectors.append([start, (box.centre, bend), (end.centre, bend), (end.centre, top)])
    return connectors


def _pack_subtrees(
    nodes: list[DisplayNode], boxes: Mapping[int, Box]
) -> tuple[dict[int, float], float]:
    """Return each node's centre relative to its parent's, and the left edge relative to the root.

    Neighbouring subtrees are as close as their outlines allow (Reingold and Tilford, 1981). An
    outline has the leftmost and the rightmost edge at each depth, relative to the subtree's root.
    """
    outlines, shifts = dict[int, NDArray[np.float64]](), dict[int, float]()
    for node in reversed(nodes):
        below, centres = np.empty((0, 2)), [0.0]
        for at, child in enumerate(node.children):
            outline = outlines.pop(id(child))
            n_common = min(len(below), len(outline))
            if at:
                centres.append((below[:n_common, 1] - outline[:n_common, 0]).max() + _COLUMN_GAP)
            outline += centres[-1]
            outline[:n_common, 0] = below[:n_common, 0]
            below = np.r_[outline, below[n_common:]]
        middle, half = centres[-1] / 2, boxes[id(node)].width / 2
        shifts |= {id(each): at - middle for each, at in zip(node.children, centres, strict=False)}
        outlines[id(node)] = np.r_[[[-half, half]], below - middle]
    return shifts, outlines[id(nodes[0])][:, 0].min()
