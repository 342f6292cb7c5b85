"""Explanations of predictions, written against the fitted model."""
