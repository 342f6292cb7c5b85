# The grower's record of one node. A node starts as a leaf, and keeps its record after it is split.

from libc.stdint cimport int32_t

from treelearn._train.hist.bin_stats cimport Stats, SplitParams
from treelearn._train.hist.data_partition cimport Span
from treelearn._train.hist.histogram_pool cimport Histogram
from treelearn._train.hist.splits cimport SplitInfo


cdef struct Leaf:
    # These rows of the `DataPartition` decide the node's split.
    Span in_bag
    # These are the summed stats of the in-bag rows.
    Stats total
    SplitParams params
    int32_t depth, parent
    # This is 0 until the node is split. The right child directly follows the left one.
    int32_t first_child
    # The nodes that share one split of an oblivious tree all name the first child that this split
    # created. In any other tree, this is the node's own first child.
    int32_t split_group
    # This is false if a limit on depth, leaves, size or hessian rules out any split.
    bint may_split
    # The histogram is NULL if it was never needed, or has been released or evicted.
    Histogram* histogram
    # This is the best split that the search found.
    SplitInfo split
