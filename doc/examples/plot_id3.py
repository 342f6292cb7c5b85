"""
The textbook's ID3, step by step
================================

Work out a decision tree by hand, and check each number against :class:`~treelearn.ID3Classifier`.

The table says on which of 14 days the weather was good enough to play. It is from J. R. Quinlan,
"Induction of Decision Trees" (1986), and most textbooks repeat it.
"""

import matplotlib.pyplot as plt
import pandas as pd

from treelearn import ID3Classifier, export_rules, plot_tree
from treelearn.measures import entropy, rank_features

days = pd.DataFrame(
    [
        ("sunny", "hot", "high", "weak", "no"),
        ("sunny", "hot", "high", "strong", "no"),
        ("overcast", "hot", "high", "weak", "yes"),
        ("rain", "mild", "high", "weak", "yes"),
        ("rain", "cool", "normal", "weak", "yes"),
        ("rain", "cool", "normal", "strong", "no"),
        ("overcast", "cool", "normal", "strong", "yes"),
        ("sunny", "mild", "high", "weak", "no"),
        ("sunny", "cool", "normal", "weak", "yes"),
        ("rain", "mild", "normal", "weak", "yes"),
        ("sunny", "mild", "normal", "strong", "yes"),
        ("overcast", "mild", "high", "strong", "yes"),
        ("overcast", "hot", "normal", "weak", "yes"),
        ("rain", "mild", "high", "strong", "no"),
    ],
    columns=["outlook", "temperature", "humidity", "wind", "play"],
)
X, y = days.drop(columns="play"), days["play"]

# %%
# How mixed are the labels?
# -------------------------
# The *entropy* is 0 bits if all the labels agree, and 1 bit if two labels are equally common. Nine
# of the 14 days have "yes", so it is -9/14 log2(9/14) - 5/14 log2(5/14).

print(f"{entropy(y):.3f} bits")

# %%
# What does one question gain?
# ----------------------------
# Asking for the outlook divides the days into three branches, each with its own entropy. The
# *information gain* is the entropy before the question, less the mean entropy of the branches. In
# that mean, each branch counts by its number of days.

branches = y.groupby(X["outlook"]).agg(days="size", entropy=entropy)
entropy_after = (branches["days"] * branches["entropy"]).sum() / len(y)
print(branches.round(3))
print(f"gain = {entropy(y):.3f} - {entropy_after:.3f} = {entropy(y) - entropy_after:.3f}")

# %%
# Take the best question, and repeat
# ----------------------------------
# :func:`~treelearn.measures.rank_features` gives the gain of every column. The outlook gains most,
# so it becomes the root. All overcast days have "yes", so that branch is finished. The other two
# each choose again among their own days: humidity settles the sunny ones, and wind the rainy ones.

nodes = {"all days": X, "sunny days": X.query("outlook == 'sunny'")}
nodes["rainy days"] = X.query("outlook == 'rain'")
gains = pd.DataFrame(
    {name: rank_features(rows, y[rows.index]) for name, rows in nodes.items()}, index=X.columns
)
print(gains.round(3))

# %%
# The same tree in one line
# -------------------------
# The estimator takes the same steps, and its picture shows the same entropies and gains.

tree = ID3Classifier().fit(X, y)
plot_tree(tree, rotate=False, show_weights=True, impurity=True, gain=True)
plt.show()

# %%
# Each path from the root to a leaf is a rule. :doc:`/quinlan` goes on to C4.5 and C5.0, which add
# pruning, thresholds on numbers and missing values.

print(export_rules(tree))
