"""A tree in Graphviz's DOT language."""

from collections.abc import Iterable
from typing import Any

from treelearn.export.plot._style import LINE_COLOUR, TEXT_COLOUR, make_painter, wrap
from treelearn.export.text._outline import Outline

# In a quoted label, Graphviz reads both backslashes and HTML's entities.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def export_graphviz(
    model: Any,
    *,
    tree: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = 64,
    max_levels: int | None = 10,
) -> str:
    """Write a tree in Graphviz's DOT language, from left to right.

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

    Returns
    -------
    str
        ``dot -Tsvg`` draws it.

    Examples
    --------
    >>> from treelearn import CARTClassifier, export_graphviz
    >>> export_graphviz(CARTClassifier().fit([[0], [1]], ["no", "yes"])).count("->")
    2
    """
    outline = Outline.of(model, tree, max_levels)
    root = outline.draw(max_depth, max_leaves)
    paint, numbers = (
        make_painter(outline, root),
        {id(box): at for at, box in enumerate(root.walk())},
    )
    lines = [
        "digraph tree {",
        'graph [rankdir=LR, nodesep=0.1, ranksep=0.35, ordering=out, fontname="Helvetica", '
        f"fontsize=10, labeljust=l, label={_quote([outline.title, *outline.notes()])}];",
        'node [shape=box, style="filled,rounded", fontname="Helvetica", fontsize=10, height=0.1, '
        f'margin="0.12,0.05", color="{LINE_COLOUR}", fontcolor="{TEXT_COLOUR}"];',
        f'edge [color="{LINE_COLOUR}", arrowhead=none, tailport=e, headport=w];',
    ]
    for box in root.walk():
        number, (condition, outcome) = numbers[id(box)], wrap(box)
        lines.append(
            f'{number} [label={_quote([*condition, *outcome])}, fillcolor="{paint(box)}"];'
        )
        lines += [f"{number} -> {numbers[id(child)]};" for child in box.children]
    return "\n".join([*lines, "}", ""])


def _quote(lines: Iterable[str]) -> str:
    return '"' + "".join(line.translate(_ESCAPES) + "\\l" for line in lines if line) + '"'
