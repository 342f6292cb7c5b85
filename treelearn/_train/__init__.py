"""Growers, criteria, losses and pruning. Nothing here knows of estimators."""
