"""The scikit-learn estimator, the candidates among which it chooses, and the scorer."""
