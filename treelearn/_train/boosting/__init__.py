"""Gradient boosting, from an estimator's parameters to a fitted model.

A fit passes through these modules in order. Start at ``loop``, which is the algorithm itself.

1. ``config`` holds the validated parameters, some of which may be "auto".
2. ``planning`` resolves those into a `Plan`. It takes tree parameters from ``presets``, builds
   growers with ``growers``, and has ``tuning`` choose the ``members`` that are averaged. Each
   candidate gets a quick fit from ``probing``, whose folds ``cross_validation`` boosts.
   ``derivation`` asks for derived columns, and ``choices`` records the outcome.
3. ``loop`` runs the rounds of a plan. Each round draws rows with ``row_sampling`` and grows trees.
4. ``callbacks`` watch the rounds: they validate, stop early, show progress and catch divergence.
   ``training`` attaches them to the loop, and puts the trees together as a model.
5. ``calibration`` corrects predicted quantiles by out-of-fold predictions.

``fold_stopping`` stops an untuned model on the folds of ``cv``, and ``ranking_choice`` chooses a
ranker's loss. ``vector_leaves`` grows one tree for all classes at once. ``adaboost`` is a different
algorithm, and has its own loops.
"""
