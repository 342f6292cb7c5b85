"""The predictors, which send rows down the trees of a `Forest` and add up the leaves' values.

Start with `child_selection.pxd`. Its `choose_child` defines where a node sends a value, and all the
rest is a faster way to reach the same children. `Model` picks one of two predictors, and they give
the same sums bit for bit:

- `tree_predictor.pyx` handles trees of any shape. Its inner loops are in ``tile_partition.h`` and
  `packed_nodes`.
- `bytewise.pyx` handles many small binary trees. `byte_layout.py` prepares its arrays, `pieces.py`
  cuts up larger trees, and `patterns.py` finds the oblivious ones, for which it has a shortcut.

Their layouts are derived from the `Forest` on first use, and are never stored.

Where a missing value goes
--------------------------
A missing value is NaN in every column, and training records its destination in each node's
`missing_child`. Prediction reads that field in these places:

- `choose_child` in `child_selection.pxd` returns it. This is the general case.
- `pack_node` in `packed_nodes.pyx` turns it into the flag `MISSING_GOES_RIGHT`.
- `_code_thresholds` and `_fill_category_bytes` in `byte_layout.py` build it into the byte tests.

If the field is `ALL_CHILDREN`, as in C4.5, `add_fractional_row` in `tree_predictor.pyx` divides the
row among the children.
"""
