# A solver lists a tree in preorder, as the ids of its thresholds and these two markers.

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from treelearn._runtime.memory cimport Growable, reserve

cdef enum:
    LEAF = -1
    # The depth-two solver finds the costs of stumps but not their thresholds. It lists this in
    # place of a stump, which is found again if the tree is kept.
    STUMP = -2


cdef struct Preorder:
    Growable ids  # The owner must free these.
    Py_ssize_t size


cdef inline const int32_t* ids_of(const Preorder* tree) noexcept nogil:
    return <const int32_t*>tree.ids.items


cdef inline int append_ids(Preorder* tree, const int32_t* ids, Py_ssize_t n) except -1 nogil:
    cdef int32_t* items = <int32_t*>reserve(&tree.ids, tree.size + n, sizeof(int32_t))
    if n:
        memcpy(items + tree.size, ids, n * sizeof(int32_t))
    tree.size += n
    return 0


cdef inline int set_ids(Preorder* tree, const int32_t* ids, Py_ssize_t n) except -1 nogil:
    tree.size = 0
    return append_ids(tree, ids, n)
