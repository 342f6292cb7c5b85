"""The multiway grower with fractional weights, for ID3, C4.5 and C5.0.

Vocabulary
----------
twig
    A node of the working tree, which pruning rewrites in place.
counts
    The weight of each class among some rows.
spread
    The entropy of some counts in bits, times their sum. A gain is a fall in spread per unit of
    weight.
shared rows
    Those whose tested value is missing. They enter every branch, each at its share of their weight.
group
    The rows of a node that have one rank in a column.
offer
    The one test that a column puts forward at a node.

Steps of a fit
--------------
1. ``columns`` decides how each column is tested, and ``scanning`` bins the numbers for ID3.
2. ``descent`` leads the rows down a tree, depth first. Every later step is a loop around it.
3. At each node, ``tally`` groups each column, ``offers`` and ``subsets`` find its test, and
   ``grower`` chooses among those.
4. ``pruning`` works on the rows, and ``trimming`` on the counts. ``softening`` widens thresholds.
5. ``writing`` turns the working tree into the tree record.

``fitting`` runs those steps for one tree. ``rule_search``, ``winnowing`` and ``trials`` build
C5.0's rule sets, choice of columns and boosting on it.
"""
