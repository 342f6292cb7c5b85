"""Write a tree in Graphviz's DOT language."""

from collections.abc import Iterable
from typing import Any

from treelearn.export.plot._style import LINE_COLOUR, TEXT_COLOUR, make_colour_map, wrap
from treelearn.export.text._tree_view import TreeView

# Graphviz interprets both backslashes and HTML entities in a quoted label.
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
        The index of the tree, in an ensemble.
    max_depth : int, default=None
        Nodes below this depth are summarised, not shown.
    max_leaves : int or None, default=64
        The most leaves to show. The nodes with the most training weight are expanded first.
    max_levels : int or None, default=10
        The most categories that one test lists.

    Returns
    -------
    str
        The source of the graph, which ``dot -Tsvg`` draws.

    Examples
    --------
    >>> from treelearn import CARTClassifier, export_graphviz
    >>> export_graphviz(CARTClassifier().fit([[0], [1]], ["no", "yes"])).count("->")
    2
    """
    view = TreeView.of(model, tree, max_levels)
    root = view.build_nodes(max_depth, max_leaves)
    colour_of, numbers = (
        make_colour_map(view, root),
        {id(node): at for at, node in enumerate(root.walk())},
    )
    lines = [
        "digraph tree {",
        'graph [rankdir=LR, nodesep=0.1, ranksep=0.35, ordering=out, fontname="Helvetica", '
        f"fontsize=10, labeljust=l, label={_quote([view.title, *view.notes()])}];",
        'node [shape=box, style="filled,rounded", fontname="Helvetica", fontsize=10, height=0.1, '
        f'margin="0.12,0.05", color="{LINE_COLOUR}", fontcolor="{TEXT_COLOUR}"];',
        f'edge [color="{LINE_COLOUR}", arrowhead=none, tailport=e, headport=w];',
    ]
    for node in root.walk():
        number, (condition, outcome) = numbers[id(node)], wrap(node)
        lines.append(
            f'{number} [label={_quote([*condition, *outcome])}, fillcolor="{colour_of(node)}"];'
        )
        lines += [f"{number} -> {numbers[id(child)]};" for child in node.children]
    return "\n".join([*lines, "}", ""])


def _quote(lines: Iterable[str]) -> str:
    """Return the non-empty lines as one quoted, left-aligned label."""
    return '"' + "".join(line.translate(_ESCAPES) + "\\l" for line in lines if line) + '"'
