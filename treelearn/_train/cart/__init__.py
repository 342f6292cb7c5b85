"""The binary grower on ranks.

Vocabulary
----------
position
    The place of a row among those of its node.
key
    A row's rank in one column and its position, in one integer. Sorting keys sorts the rows.
cell
    Sums over some rows: their weight, then one *channel* for each class or output, then their
    size if that differs from the weight. Every criterion is a formula on cells.
cut
    A candidate split, held as the cell of its left side.

Steps at a node
---------------
1. ``summary`` finds its value and impurity, and what each row adds to a cell.
2. ``search`` takes each column's keys from ``rows``, and groups them by counting or by sorting.
   ``subsets`` puts a categorical column's categories in order. Two short cuts find the same split:
   ``sieve`` sorts only a few rows of a large node, and ``few`` none of a small one.
3. ``cuts`` collects the running sums of all columns, and scores them a block at a time.
4. ``routing`` gives each row its side, and ``rows`` partitions them.
"""
