"""The histogram grower.

Vocabulary
----------
bin
    A range of a numeric column's values, or a category. A column's last bin is for missing values.
cell
    Sums of gradient, hessian and size over some rows, as integers. Integer sums do not depend on
    their order, so no thread count or machine can change a tree.
histogram
    A node's cell for every bin of every column. A numeric column's are cumulative.
mixed
    Of a bin or its column: holding several values, between which an exact search may cut.

Steps
-----
1. ``bins`` codes the table, once for all trees. ``bundles`` packs exclusive columns together.
2. ``gradients`` turns each row's derivatives into a cell, once for each tree.
3. ``grower`` takes the best leaf, and ``leaf_rows`` partitions its rows.
4. ``histograms`` sums the rows of the smaller child, and subtracts to get the larger.
5. ``search`` has ``splits`` find the best split of each child. In a sparse table, ``ceilings``
   rule out most columns first. An ``exact`` search then opens the bins that may hide a better one.
6. ``leaf_values`` prunes the tree and gives it its values.

``offers`` lends steps 2 to 5 to a learner that chooses the leaves itself. ``remote`` is a grower
whose rows are on other machines, where each ``shard`` of them takes steps 2 to 4.
"""
