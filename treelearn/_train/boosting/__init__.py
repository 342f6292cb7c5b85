"""Gradient boosting, from an estimator's parameters to a fitted model.

A fit passes through these modules in order. Start at ``loop``, which is the algorithm itself.

1. ``config`` holds the validated parameters, some of which may be "auto".
2. ``planning`` resolves those into a `Plan`. It takes tree parameters from ``presets``, builds
   growers with ``growers``, and has ``tuning`` cross-validate the number of rounds.
3. ``loop`` runs the rounds of a plan. Each round draws rows with ``row_sampling`` and grows trees.
4. ``callbacks`` watch the rounds: they validate, stop early, show progress and catch divergence.
   ``training`` attaches them to the loop, and puts the trees together as a model.

``vector_leaves`` grows one tree for all classes at once. ``adaboost`` is a different algorithm,
and has its own loops.
"""
