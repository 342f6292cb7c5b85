"""Training of ID3, C4.5 and C5.0, whose trees have multiway splits.

Start at ``fitting.py``, which takes one tree from weighted rows to a ``Forest``.

- A split is scored in ``SplitScorer.score_split`` (``split_candidates.pyx``), and the best one is
  chosen in ``split_selection.pxd``.
- A missing value is routed in ``RowCursor`` (``row_cursor.pyx``) during training. For prediction,
  ``flattening.pyx`` stores its route as each node's ``missing_child``.

Steps of a fit
--------------
1. ``columns`` decides how each column may be split. For ID3, ``discretizing`` bins the numeric
   columns, at the cuts that ``scanning`` finds. For the others, ``chance`` marks the columns whose
   many categories may gain by chance alone.
2. ``grower`` builds the working tree of ``tree.pyx``, while ``row_cursor`` routes the rows down it.
3. At each node, ``contingency_table`` counts each column against the classes, ``split_candidates``
   and ``subsets`` find that column's best split, and ``split_selection`` chooses among the columns.
4. ``pruning`` prunes by pessimistic error or on held-out rows. C5.0 continues with
   ``global_pruning``, and with ``softening`` if its thresholds are soft.
5. ``flattening`` writes the working tree as a ``Forest``.

C5.0 builds on those steps. ``winnowing`` selects columns, ``boosting`` fits several trials, and
``rule_extraction``, ``rule_search`` and ``covering`` turn a tree into a rule set.

Vocabulary
----------
class counts
    The summed weight of each class among some rows.
weighted entropy
    The entropy of some class counts in bits, times their sum. A variable called ``entropy`` in the
    kernels holds this. Information gain is its decrease, divided by the node's weight.
split information
    The entropy of the weights of a split's branches. The gain ratio is the gain divided by this.
fractional cases
    Quinlan's treatment of the rows whose value is missing at a split. Each is *distributed*: it
    goes down every branch, with that branch's fraction of its weight.
group
    The rows of a node that have the same rank in a column.
cut
    A split in two between neighbouring ranks of a numeric or ordered column.
candidate
    The best split of one column at a node.
"""
