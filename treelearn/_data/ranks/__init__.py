"""Replace values by their ranks, since a split search needs only their order.

Start at `ranks.rank_table`, which returns the `Ranks` that the tree growers read; `ranking` is its
kernel. `sorting` sorts (rank, row) keys, here and in the split searches. `edges` finds the bin of a
value among sorted bin edges.
"""
