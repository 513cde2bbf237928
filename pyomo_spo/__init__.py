"""Train a linear predictor on the quality of the decisions it leads to."""
