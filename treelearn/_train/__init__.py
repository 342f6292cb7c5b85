"""The training algorithms. They turn training data into trees, and know nothing of estimators.

Start with the package for the family that you want:

- ``cart`` grows exact binary trees, and ``bagging`` grows forests and cascades of them.
- ``hist`` grows trees on gradients, ``boosting`` runs the rounds, and ``losses`` has the losses.
- ``multiway`` holds ID3, C4.5 and C5.0, and ``rgf`` the regularised greedy forest.
- ``isolation`` grows isolation forests, and ``optimal`` finds the tree with the fewest errors.
- ``features`` derives columns from categories.

The files directly in this package are kernels that several families use:

- ``rows`` keeps each node's rows, with the help of ``list_keys.h``.
- ``queue`` is the priority queue for best-first growth and for pruning.
- ``numerics`` has elementary functions that give the same bits on every machine.
- ``leaf_sums`` and ``quantiles`` compute what is needed to refit the values of leaves.
"""
