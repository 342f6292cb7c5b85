"""Fitted models, and prediction with them. Nothing here depends on training.

Start at `forest`, whose `Forest` holds any number of trees as flat arrays, and then read `model`,
whose `Model` adds the schema, the link and the way in which the trees combine. The other kinds of
model are in `rules` (C5.0 rule sets), `cascade` (deep forests), `scans` (the multi-grained scanner)
and `features` (derived columns and the encoder). `predict` has the kernels that traverse trees.
Exports and explanations reach an estimator's model through `fitted`.

Every model has `to_state` and `from_state`, whose keys ``doc/format.rst`` specifies.
"""
