from libc.stdint cimport int32_t

from treelearn._train.hist.splits cimport SplitInfo


# A request asks every shard to partition one row set. A row set holds the rows of a node, or of a
# node that may yet be made. The root is set 0, and the children from a tree's k-th request, counted
# from 0, are sets 2k + 1 and 2k + 2.
cdef struct Request:
    SplitInfo split
    int32_t row_set
    # This is the child whose histogram is wanted: 0 for left, 1 for right, or -1 for neither.
    int32_t summed_side
