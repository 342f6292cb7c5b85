"""Find the classification tree of least cost by branch and bound. Start with ``fitting.py``.

The best tree for some rows is a leaf, or a split with the best tree for each of its sides. Most
splits need no evaluation, because of two facts that the ConTree algorithm uses (Brita, van der
Linden and Demirović, 2025): adding rows never lowers the least cost, and removing a row lowers it
by at most the row's weight. One evaluated threshold therefore bounds the costs of its neighbours.

Where to find things
--------------------
``objective``
    merges equal rows, and turns the weights and the complexity cost into integers.
``features``
    lists the splits that are searched. Missing values and categories are handled only here.
``data_view``
    holds the rows of a node, sorted by every feature.
``intervals``
    holds the intervals of thresholds that may still be the best, and prunes them.
``solver``
    is the recursion. It ends in ``depth_two``, and keeps its results in a ``cache``.
``search``
    runs the top of that recursion on threads, within a budget.
``fitting``
    improves the greedy tree by ever deeper searches, and ``flattening`` stores the result.

Terms
-----
cost
    The weight of the rows that a tree misclassifies plus a penalty for each split, as an integer.
weight, size
    A row's size is its sample weight. Its weight is that times the weight of its class.
lower bound
    A cost that no tree for some rows is below.
upper bound
    The cost that a tree must be below to be of interest, such as that of the best tree so far.
relaxed
    Without the minimum weight or size of a leaf, which are its limits.
feature
    An order of the rows, with thresholds that each send more of them left than the one before. A
    numeric column usually gives one feature, and a categorical column gives several.
entry
    One row in the order of one feature.
run
    Consecutive entries of one class, between which a stump never needs to split.
stump
    A tree with one split.
work
    A count of operations, each weighted by about the nanoseconds that it takes.
"""
