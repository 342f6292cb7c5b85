"""Write a tree in Graphviz's DOT language."""

from collections.abc import Iterable
from typing import Any

from treelearn.export.plot._style import LINE_COLOUR, TEXT_COLOUR, Line, NodeStyle
from treelearn.export.text._names import Named
from treelearn.export.text._statistics import Details
from treelearn.export.text._tree_view import TreeView, select_tree

# Graphviz interprets both backslashes and HTML entities in a quoted label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def export_graphviz(
    model: Any,
    *,
    tree: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = 64,
    max_levels: int | None = 10,
    feature_names: Any = None,
    class_names: Any = None,
    show_weights: bool = False,
    impurity: bool = False,
    gain: bool = False,
    precision: int | None = None,
    rotate: bool = True,
    filled: bool = True,
) -> str:
    """Write a tree in Graphviz's DOT language.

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
        The most categories that one test lists, and the most classes that one node counts.
    feature_names : list of str, default=None
        A name for each column. None means the labels of the training table, or else x0, x1, ...
    class_names : list of str, default=None
        A name for each class, in the order of ``classes_``. Several outputs need a list for each.
    show_weights : bool, default=False
        Show the training weight of each class at each node, which is its number of rows.
    impurity : bool, default=False
        Show each node's impurity, under the name of its measure, such as entropy or Gini.
    gain : bool, default=False
        Show the gain of each split. C4.5 and C5.0 also show its split information and gain ratio.
    precision : int, default=None
        The decimal places of thresholds, values, impurities and gains. None chooses them so that
        different thresholds never look alike.
    rotate : bool, default=True
        Draw the tree from left to right, which suits large trees. False draws it top-down.
    filled : bool, default=True
        Colour each leaf by its class or its value.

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
    details = Details.read(show_weights, impurity, gain, precision=precision)
    selected = select_tree(Named.read(model, feature_names, class_names), tree)
    view = TreeView(selected, max_levels, details)
    root = view.build_nodes(max_depth, max_leaves)
    style = NodeStyle(view, root, rotate=rotate, filled=filled)
    numbers = {id(node): at for at, node in enumerate(root.walk())}
    direction, ports, ending = ("LR", "ew", "\\l") if rotate else ("TB", "sn", "\\n")
    caption = _quote([view.title, *view.notes()], "\\l")
    lines = [
        "digraph tree {",
        f"graph [rankdir={direction}, nodesep=0.1, ranksep=0.35, ordering=out, "
        f'fontname="Helvetica", fontsize=10, labeljust=l, label={caption}];',
        'node [shape=box, style="filled,rounded", fontname="Helvetica", fontsize=10, height=0.1, '
        f'margin="0.12,0.05", color="{LINE_COLOUR}", fontcolor="{TEXT_COLOUR}"];',
        f'edge [color="{LINE_COLOUR}", arrowhead=none, tailport={ports[0]}, headport={ports[1]}];',
    ]
    for node in root.walk():
        number, label = numbers[id(node)], _quote(_set_split_apart(style.lines(node)), ending)
        lines.append(f'{number} [label={label}, fillcolor="{style.colour(node)}"];')
        lines += [f"{number} -> {numbers[id(child)]};" for child in node.children]
    return "\n".join([*lines, "}", ""])


def _set_split_apart(lines: list[Line]) -> list[str]:
    """Return the texts of a node's lines, with a blank one above those about its split."""
    of_split = [text for text, part in lines if part == "split"]
    return [text for text, part in lines if part != "split"] + [" "] * bool(of_split) + of_split


def _quote(lines: Iterable[str], ending: str) -> str:
    """Return the non-empty lines as one quoted label. Their `ending` says how they are aligned."""
    return '"' + "".join(line.translate(_ESCAPES) + ending for line in lines if line) + '"'
