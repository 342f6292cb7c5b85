from libc.stdint cimport int32_t

from treelearn._train.hist.splits cimport Split


# A part is the rows of a node, or of one that may yet be made. The root is part 0, and the sides
# of the k-th request of a tree are parts 2k + 1 and 2k + 2.
cdef struct Request:
    Split split
    int32_t part
    int32_t summed_side  # -1 if no histogram is wanted
