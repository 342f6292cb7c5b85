"""C5.0's last changes to a pruned tree, which need only its counts."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of
from treelearn._train.multiway.information cimport ROUNDING, SLACK, reaches
from treelearn._train.multiway.tree cimport EACH_CATEGORY, NO_CHILD, SUBSETS, WorkingNode, WorkingTree
from treelearn._runtime.interrupts cimport poll_interrupts

import numpy as np

# A lighter leaf does not count toward the size of a tree.
cdef double LEAST_LEAF_WEIGHT = 0.05


cdef void sum_leaves(
    WorkingTree tree, const int32_t[::1] nodes, double[::1] errors, double[::1] n_leaves
) noexcept nogil:
    """For each node, the errors and the number of the leaves below it."""
    cdef Py_ssize_t at, node, child
    cdef const WorkingNode* twig
    for at in range(nodes.shape[0] - 1, -1, -1):
        node, twig = nodes[at], tree.twig(nodes[at])
        errors[node] = n_leaves[node] = 0
        if tree.is_leaf(node):
            errors[node], n_leaves[node] = tree.errors(node), twig.weight >= LEAST_LEAF_WEIGHT
        for child in range(twig.first_child, twig.first_child + twig.n_children):
            errors[node] += errors[child]
            n_leaves[node] += n_leaves[child]


def count_leaf_errors(WorkingTree tree):
    """A pruned tree's training errors, or None if it shares rows and so has to predict them."""
    if tree.twig(0).may_share and not tree.is_leaf(0):
        return None
    errors = np.empty(tree.n_twigs)
    sum_leaves(tree, tree.list_nodes(), errors, np.empty(tree.n_twigs))
    return errors[0]


def prune_globally(WorkingTree tree, double budget):
    """Cut the subtrees that correct the fewest errors per leaf, while a budget of errors lasts."""
    cdef double[::1] errors, n_leaves, prices
    errors, n_leaves, prices = np.empty((3, tree.n_twigs))
    cdef uint8_t[::1] is_cut = np.empty(tree.n_twigs, np.uint8)
    cdef int32_t[::1] nodes
    cdef Py_ssize_t at, node, child, n_chosen, unpolled = 0
    cdef double extra, lowest
    cdef const WorkingNode* twig
    while True:
        nodes, lowest = tree.list_nodes(), INFINITY
        sum_leaves(tree, nodes, errors, n_leaves)
        for at in range(len(nodes)):
            node = nodes[at]
            extra, prices[node] = tree.errors(node) - errors[node], INFINITY
            if not tree.is_leaf(node) and reaches(budget, extra):
                prices[node] = extra / max(n_leaves[node] - 1, 1)
                lowest = min(lowest, prices[node])
        if lowest == INFINITY:
            return
        # The outermost of the cheapest nodes go together or not at all.
        is_cut[0], n_chosen = False, 0
        for at in range(len(nodes)):
            node, twig = nodes[at], tree.twig(nodes[at])
            if not is_cut[node] and prices[node] <= lowest + ROUNDING:
                is_cut[node], nodes[n_chosen] = True, node
                n_chosen += 1
                budget -= tree.errors(node) - errors[node]
            for child in range(twig.first_child, twig.first_child + twig.n_children):
                is_cut[child] = is_cut[node]
        if budget < -SLACK:
            return
        for at in range(n_chosen):
            tree.make_leaf(nodes[at])
        poll_interrupts(&unpolled, len(nodes) * tree.n_classes)


cdef Py_ssize_t choose_label(WorkingTree tree, int node, const double[:, :] costs) noexcept:
    if costs is None:
        return tree.majority(node)
    cdef Py_ssize_t label, truth, best = 0
    cdef double cost, least = INFINITY
    for label in range(tree.n_classes):
        cost = 0
        for truth in range(tree.n_classes):
            cost += tree.counts(node)[truth] * costs[truth, label]
        if cost < least * (1 - ROUNDING):
            best, least = label, cost
    return best


def merge_like_leaves(WorkingTree tree, const double[:, :] costs):
    """Pool the leaves of each test on categories that predict the same class.

    CategoricalEncoding that no row brought to the node join the leaf that predicts as the node does.
    """
    cdef int32_t[::1] nodes = tree.list_nodes()
    cdef int32_t[::1] moved_to = np.empty(len(nodes), np.int32)
    cdef int32_t[::1] leaf_of_label = np.empty(tree.n_classes, np.int32)
    cdef Py_ssize_t at, child, key, label, n_kept
    cdef int node, source, goal
    cdef WorkingNode* twig
    cdef uint64_t* keys
    for at in range(len(nodes) - 1, -1, -1):
        node, twig = nodes[at], tree.twig(nodes[at])
        if twig.test != SUBSETS and twig.test != EACH_CATEGORY:
            continue
        leaf_of_label[:], n_kept = NO_CHILD, 0
        for child in range(twig.n_children):
            source = twig.first_child + child
            moved_to[child] = n_kept
            if tree.is_leaf(source) and child != twig.missing_child:
                label = choose_label(tree, source, costs)
                if leaf_of_label[label] == NO_CHILD:
                    leaf_of_label[label] = n_kept
                moved_to[child] = leaf_of_label[label]
            goal = twig.first_child + moved_to[child]
            if moved_to[child] == n_kept:
                tree.copy_twig(source, goal)
                n_kept += 1
                continue
            tree.twig(goal).weight += tree.twig(source).weight
            for label in range(tree.n_classes):
                tree.counts(goal)[label] += tree.counts(source)[label]
        keys, twig.n_children, twig.test = tree.keys(node), n_kept, SUBSETS
        for key in range(twig.n_keys):
            keys[key] = make_key(rank_of(keys[key]), moved_to[row_of(keys[key])])
        if twig.missing_child != NO_CHILD:
            twig.missing_child = moved_to[twig.missing_child]
        if twig.default_child != NO_CHILD:
            twig.default_child = moved_to[twig.default_child]
        else:
            twig.default_child = leaf_of_label[choose_label(tree, node, costs)]
        if n_kept == 1:
            tree.make_leaf(node)
