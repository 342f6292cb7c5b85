from libc.stdint cimport int32_t

from treelearn._train.hist.bin_stats cimport Cell, SplitParams
from treelearn._train.hist.leaf_rows cimport Span
from treelearn._train.hist.histogram_pool cimport Histogram
from treelearn._train.hist.splits cimport Split


# A node of the tree in progress.
cdef struct Leaf:
    Span drawn
    Span undrawn  # rows that do not shape the tree, but need its prediction
    Cell total
    SplitParams rules
    int32_t depth, parent
    int32_t first_child  # 0 until it is split
    bint may_split
    Histogram* histogram
    Split split
