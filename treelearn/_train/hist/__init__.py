"""Tree growing from histograms of gradients, for HistGBDT, exact GBDT and RGF.

Start with `HistGrower.grow_tree` in ``grower``.

Steps
-----
1. ``bins`` turns the table into bin numbers, once for all trees. ``bundles`` puts sparse columns
   whose entries never share a row into one byte, which is LightGBM's exclusive feature bundling,
   and ``packing`` does the same for dense columns that have few combinations of bins.
2. ``gradients`` rounds each row's gradient and hessian to integers, once for each tree.
3. ``grower`` takes the leaf with the best split, and ``data_partition`` partitions its rows.
4. ``histograms`` sums the rows of the smaller child, and gets the larger child's histogram by
   subtraction from the parent's.
5. ``search`` finds each child's best split by running ``splits`` on every column. In a sparse
   table, ``gain_bounds`` rules out most columns first. For exact splits, ``exact`` then looks
   inside the bins. For oblivious trees, ``oblivious_search`` picks one split for a whole depth.
6. If the tree was grown from a sample, ``routing`` sends the other rows to their leaves.
7. ``leaf_values`` prunes the tree, computes its values and updates the raw scores.

Before these steps, ``unrelated_columns`` finds the categorical
columns whose gains an exact search discounts.

``leaf_splitter`` provides steps 2 to 5 to RGF, which decides for itself which leaf to split. In a
small table of numbers, ``presorted`` takes the place of steps 4 and 5 there.
``remote`` is a grower whose rows are on other machines, where ``shard`` runs steps 2 to 4.

Where to look
-------------
A split is scored
    in `tl_rate_cuts` in ``bin_stats.h``. `SplitFinder.try_cuts` calls it for a numeric column, and
    `SplitFinder.try_categories` for a categorical one.
A missing value is routed
    by `SplitInfo.missing_goes_right`, which those two methods choose. `DataPartition.set_split`
    applies it to the training rows, and `SplitFinder.write_split` stores it in the model. Where the
    search saw no missing value, `LeafValues.write` sends one to the heavier side.

Vocabulary
----------
bin
    A range of a numeric column's values, or one category. Each column has one more bin at its end
    for missing values. A *global* bin number counts through the bins of all columns.
size
    A sample weight without the class weight. It is what ``min_samples_leaf`` counts.
stats
    The sums of gradient, hessian and size over a row, a bin or a node, as integers. Integer sums do
    not depend on their order, so no thread count or machine can change a tree.
histogram
    A node's stats for every bin of every column. In a numeric column they are cumulative, except in
    the bin for missing values.
cut
    A candidate split of one column, given by the stats of its left side.
score, gain
    A node's score is G**2 / (H + l2) in the simplest case, where G and H are its gradient and
    hessian sums. A split's gain is its children's scores less its parent's. The model's own output
    for a row is always called a raw score.
default bin
    In a column that is stored sparsely, the bin of the rows that have no stored *entry*. It is
    normally the most frequent bin. Its stats are the node's total less those of the other bins.
panel
    Up to 32 columns of one-byte bin numbers, stored row by row so that one read fetches them all.
active column
    A column that may still split a node or one of its descendants.
in bag
    The rows that were sampled to grow the current tree. The other rows are out of bag.
multivalued
    Said of a bin that holds several distinct values, or of a column that has such a bin.
plane
    One array of stats. An exact search with multivalued bins adds a second plane to the row stats
    and to each histogram. It holds absolute gradients and row counts.
"""
