"""The histogram grower.

Vocabulary
----------
bin
    A range of a numeric column's values, or a level. A column's last bin is for missing values.
cell
    Sums of gradient, hessian and size over some rows, as integers. Integer sums do not depend on
    their order, so no thread count or machine can change a tree.
histogram
    A node's cell for every bin of every column. A numeric column's are cumulative.

Steps
-----
1. ``bins`` codes the table, once for all trees.
2. ``gradients`` turns each row's derivatives into a cell, once for each tree.
3. ``grower`` takes the best leaf, and ``leaf_rows`` partitions its rows.
4. ``histograms`` sums the rows of the smaller child, and subtracts to get the larger.
5. ``splits`` finds the best split of each child.
"""
