"""C5.0's last changes to a pruned tree, which need its class counts but not the rows.

`prune_globally` is a form of cost-complexity pruning, and `merge_equal_leaves` joins sibling leaves
that predict the same class. Both change the working tree in place. They visit the nodes in
breadth-first order or its reverse, and the pruning keeps its sums in arrays indexed by node.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._train.multiway.information cimport ROUNDING, TOLERANCE, at_least
from treelearn._train.multiway.tree cimport (
    EACH_CATEGORY, NO_CHILD, SUBSETS, WorkingNode, WorkingTree
)

import numpy as np

# A lighter leaf than this does not count toward the size of a tree.
cdef double MIN_LEAF_WEIGHT = 0.05


cdef void sum_leaves(
    WorkingTree tree, const int32_t[::1] nodes, double[::1] errors, double[::1] n_leaves
) noexcept nogil:
    """Store, for each node, the errors and the number of the leaves in its subtree."""
    cdef Py_ssize_t at, node, child
    cdef const WorkingNode* current
    for at in range(nodes.shape[0] - 1, -1, -1):
        node, current = nodes[at], tree.node_at(nodes[at])
        errors[node] = n_leaves[node] = 0
        if tree.is_leaf(node):
            errors[node], n_leaves[node] = tree.errors(node), current.weight >= MIN_LEAF_WEIGHT
        for child in range(current.first_child, current.first_child + current.n_children):
            errors[node] += errors[child]
            n_leaves[node] += n_leaves[child]


def count_leaf_errors(WorkingTree tree):
    """Return a pruned tree's training errors, or None if it may distribute rows.

    A distributed row is classified by several leaves together, so the caller must then predict.
    """
    if tree.node_at(0).has_fractional and not tree.is_leaf(0):
        return None
    errors = np.empty(tree.n_nodes)
    sum_leaves(tree, tree.list_nodes(), errors, np.empty(tree.n_nodes))
    return errors[0]


def prune_globally(WorkingTree tree, double budget):
    """Prune the subtrees that correct the fewest errors per leaf, within a budget of errors."""
    cdef double[::1] errors, n_leaves, errors_per_leaf
    errors, n_leaves, errors_per_leaf = np.empty((3, tree.n_nodes))
    cdef uint8_t[::1] is_pruned = np.empty(tree.n_nodes, np.uint8)
    cdef int32_t[::1] nodes
    cdef Py_ssize_t at, node, child, n_chosen, unpolled = 0
    cdef double extra, lowest
    cdef const WorkingNode* current
    while True:
        nodes, lowest = tree.list_nodes(), INFINITY
        sum_leaves(tree, nodes, errors, n_leaves)
        for at in range(len(nodes)):
            node = nodes[at]
            extra, errors_per_leaf[node] = tree.errors(node) - errors[node], INFINITY
            if not tree.is_leaf(node) and at_least(budget, extra):
                errors_per_leaf[node] = extra / max(n_leaves[node] - 1, 1)
                lowest = min(lowest, errors_per_leaf[node])
        if lowest == INFINITY:
            return
        # The outermost of the nodes that tie for the lowest value are pruned together or not at
        # all.
        is_pruned[0], n_chosen = False, 0
        for at in range(len(nodes)):
            node, current = nodes[at], tree.node_at(nodes[at])
            if not is_pruned[node] and errors_per_leaf[node] <= lowest + ROUNDING:
                is_pruned[node], nodes[n_chosen] = True, node
                n_chosen += 1
                budget -= tree.errors(node) - errors[node]
            for child in range(current.first_child, current.first_child + current.n_children):
                is_pruned[child] = is_pruned[node]
        if budget < -TOLERANCE:
            return
        for at in range(n_chosen):
            tree.make_leaf(nodes[at])
        poll_interrupts(&unpolled, len(nodes) * tree.n_classes)


cdef Py_ssize_t choose_label(WorkingTree tree, int node, const double[:, :] costs) noexcept:
    """Return a node's majority class, or with costs its class of least expected cost."""
    if costs is None:
        return tree.majority(node)
    cdef Py_ssize_t label, truth, best = 0
    cdef double cost, minimum = INFINITY
    for label in range(tree.n_classes):
        cost = 0
        for truth in range(tree.n_classes):
            cost += tree.counts(node)[truth] * costs[truth, label]
        if cost < minimum * (1 - ROUNDING):
            best, minimum = label, cost
    return best


def merge_equal_leaves(WorkingTree tree, const double[:, :] costs):
    """Merge the leaves that predict the same class, below each split on categories.

    The categories that no row brought to the node join the leaf that predicts the node's own class.
    """
    cdef int32_t[::1] nodes = tree.list_nodes()
    cdef int32_t[::1] moved_to = np.empty(len(nodes), np.int32)
    cdef int32_t[::1] leaf_of_label = np.empty(tree.n_classes, np.int32)
    cdef Py_ssize_t at, child, key, label, n_kept
    cdef int node, source, target
    cdef WorkingNode* split
    cdef uint64_t* keys
    for at in range(len(nodes) - 1, -1, -1):
        node, split = nodes[at], tree.node_at(nodes[at])
        if split.kind != SUBSETS and split.kind != EACH_CATEGORY:
            continue
        leaf_of_label[:], n_kept = NO_CHILD, 0
        for child in range(split.n_children):
            source = split.first_child + child
            moved_to[child] = n_kept
            if tree.is_leaf(source) and child != split.missing_child:
                label = choose_label(tree, source, costs)
                if leaf_of_label[label] == NO_CHILD:
                    leaf_of_label[label] = n_kept
                moved_to[child] = leaf_of_label[label]
            target = split.first_child + moved_to[child]
            if moved_to[child] == n_kept:
                tree.copy_node(source, target)
                n_kept += 1
                continue
            tree.node_at(target).weight += tree.node_at(source).weight
            for label in range(tree.n_classes):
                tree.counts(target)[label] += tree.counts(source)[label]
        keys, split.n_children, split.kind = tree.keys(node), n_kept, SUBSETS
        for key in range(split.n_keys):
            keys[key] = make_key(rank_of(keys[key]), moved_to[row_of(keys[key])])
        if split.missing_child != NO_CHILD:
            split.missing_child = moved_to[split.missing_child]
        if split.default_child != NO_CHILD:
            split.default_child = moved_to[split.default_child]
        else:
            split.default_child = leaf_of_label[choose_label(tree, node, costs)]
        if n_kept == 1:
            tree.make_leaf(node)
