"""Pictures of a tree and of importances.

`_plots` draws with matplotlib, `_graphviz` writes DOT, and `_style` holds what they have in common.
Start with `_graphviz`, the shorter one. Both draw the nodes that `text._tree_view` prepares.
"""
