"""The regularized greedy forest (Johnson and Zhang, 2014).

Start with `GreedyGrower.grow` in ``grower``. At each step it makes the best split in the newest
trees or starts a new tree, using the exact search of the ``hist`` package. ``trees`` holds each
growing tree with its penalty. ``sweeps`` periodically corrects the values of all leaves.
``presorting`` chooses the quicker of two searches that find the same splits.
"""
