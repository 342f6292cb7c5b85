"""Exact binary trees (CART), grown on the ranks of the columns. Start with ``grower.pyx``.

Steps at a node
---------------
1. `Criterion` (``criterion``) computes the node's value and impurity, and its row stats.
2. `Splitter` (``splitter``) scans each column in order of rank, through a histogram
   (``rank_histogram``) or through sorted keys.
3. `SplitScorer` (``split_scorer``) scores the candidates of all the scans, and keeps the best.
4. `Partitioner` (``partitioner``) sends each row to a child, and writes the split into the tree.

Where to find things
--------------------
A split is scored
    in `SplitScorer.score`, with the formulas of ``gains.h``. Absolute error uses ``medians``,
    and ``log_rank.pxd`` turns censored times into targets for squared error.
A missing value is routed
    in `Partitioner.route_by_threshold`, after `Splitter.scan_histogram` or `Splitter.scan_sorted`
    has tried it on both sides. In a categorical column it is one more category.
Categories are split
    in `Splitter.scan_categories`. ``category_order`` orders them when no exact order is known.
    Outside forests, ``held_out_search`` takes the columns of many categories.
Growth stops
    in `TreeGrower.may_split` and `TreeGrower.try_split`. ``pruning`` and ``weakest_links`` prune.
    ``folds`` makes the folds that choose how far.
Random splits are drawn
    in ``random_splits.pxd``.

``small_node_search``, ``bounded_search``, ``held_out_histogram`` and ``subtree_cache`` are fast
paths. They find the same splits as the general path, and can be skipped at a first reading.

Terms
-----
rank
    The index of a value among its column's sorted distinct values. Missing values rank last.
position
    The index of a row among the rows of its node.
key
    One integer that holds a row's rank and its position, so that sorting keys sorts the rows.
size
    A sum of sample weights without class weights, which is what ``min_samples_leaf`` counts.
count
    The number of observations that a row or a category stands for. A row of whole size k is k
    observations, but a row that a bootstrap sample draws k times is still one.
stats
    The sums over some rows from which a gain is computed: their weight, one *target sum* for each
    class or output, and their size if a limit needs it. *Row stats* are those of a single row.
pair
    Stats that are only a weight and one target sum, as under Gini with two classes or squared
    error with one output. Pairs have specialised loops.
scan
    One pass along a column that moves the rows, in order, from the right child to the left.
candidate
    A possible split, stored as the stats of its left child.
"""
