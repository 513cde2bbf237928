"""The scikit-learn estimator, the candidates among which it chooses, and the scorer."""

# Pickles of the first release look for the scorer's class here.
from pyomo_spo.estimator.regressor import SPORegressor, _RegretScorer, regret_scorer

__all__ = ["SPORegressor", "_RegretScorer", "regret_scorer"]
