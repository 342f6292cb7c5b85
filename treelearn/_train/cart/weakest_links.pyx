"""Find the order in which cost-complexity pruning collapses the nodes of a binary tree.

The strength of a node is the total gain of its subtree divided by the subtree's number of splits.
Pruning always collapses the weakest node next (Breiman et al., 1984). The nodes wait in a heap, and
their gains and counts are held in arrays indexed by node.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport free

from treelearn._train.numerics cimport round_off
from treelearn._train.queue cimport Queue, QueueEntry, pop, push
from treelearn._runtime.interrupts cimport poll_interrupts

import numpy as np


def order_links(tree):
    """Return the nodes in order of collapse, their strengths, and the gains that they give up.

    A node that disappears with an ancestor is not listed. Of tied nodes the lowest numbered is
    taken first, so an ancestor precedes its descendants.
    """
    cdef const int64_t[::1] parents = tree.parents()
    cdef const int[::1] first_child = tree.first_child
    # These hold the total gain and the number of splits that remain in each node's subtree.
    cdef double[::1] gains = tree.gain.copy()
    cdef double[::1] n_splits = np.logical_not(tree.is_leaf).astype(np.float64)
    cdef const double[::1] own_gain = tree.gain
    cdef Py_ssize_t node, left, n_steps = 0, unpolled = 0, n_nodes = len(parents)
    order, strengths, lost = np.empty(n_nodes, np.int64), np.empty(n_nodes), np.empty(n_nodes)
    cdef int64_t[::1] order_view = order
    cdef double[::1] strength_view = strengths, lost_view = lost
    cdef int64_t[::1] stack = np.empty(n_nodes, np.int64)
    cdef Queue queue = [[NULL, 0], 0]
    cdef QueueEntry weakest
    cdef double strength
    try:
        for node in range(n_nodes - 1, -1, -1):
            if n_splits[node]:
                left = first_child[node]
                gains[node] += gains[left] + gains[left + 1]
                n_splits[node] += n_splits[left] + n_splits[left + 1]
                push(&queue, -round_off(gains[node] / n_splits[node]), node)
        while queue.size:
            weakest = pop(&queue)
            node = weakest.item
            if not n_splits[node]:
                continue
            # A collapse can only strengthen the node's ancestors, so their outdated entries stay in
            # the heap and are requeued when they come up.
            strength = gains[node] / n_splits[node]
            if round_off(strength) > -weakest.priority:
                push(&queue, -round_off(strength), node)
                continue
            order_view[n_steps], strength_view[n_steps] = node, strength
            lost_view[n_steps] = gains[node]
            n_steps += 1
            remove_splits(node, first_child, gains, n_splits, stack)
            while parents[node] >= 0:
                node = parents[node]
                left = first_child[node]
                gains[node] = own_gain[node] + (gains[left] + gains[left + 1])
                n_splits[node] = 1 + n_splits[left] + n_splits[left + 1]
                poll_interrupts(&unpolled, 1)
    finally:
        free(queue.heap.items)
    return order[:n_steps], strengths[:n_steps], lost[:n_steps]


cdef void remove_splits(
    Py_ssize_t node, const int[::1] first_child, double[::1] gains, double[::1] n_splits,
    int64_t[::1] stack
) noexcept:
    """Set the gains and the numbers of splits to zero throughout a node's subtree."""
    cdef Py_ssize_t size = 1
    stack[0] = node
    while size:
        size -= 1
        node = stack[size]
        if n_splits[node]:
            gains[node] = n_splits[node] = 0
            stack[size], stack[size + 1] = first_child[node], first_child[node] + 1
            size += 2
