from libc.stdint cimport int32_t

from treelearn._grow.hist.cells cimport Cell, Rules
from treelearn._grow.hist.leaf_rows cimport Span
from treelearn._grow.hist.pool cimport Histogram
from treelearn._grow.hist.splits cimport Split


# A node of the tree in progress.
cdef struct Leaf:
    Span drawn
    Span undrawn  # rows that do not shape the tree, but need its prediction
    Cell total
    Rules rules
    int32_t depth, parent
    int32_t first_child  # 0 until it is split
    bint may_split
    Histogram* histogram
    Split split
