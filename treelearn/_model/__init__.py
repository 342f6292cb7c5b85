"""The fitted thing, and prediction. Knows nothing of training."""
