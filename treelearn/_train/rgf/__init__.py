"""The regularized greedy forest (Johnson and Zhang, 2014).

``grower`` makes the best split of the newest trees or of a new root, which the histogram grower's
exact search finds. ``trees`` holds each tree with its penalty, and ``sweeps`` corrects the values.
"""
