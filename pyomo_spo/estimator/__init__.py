"""The scikit-learn estimator, the candidates among which it chooses, and the scorer."""

from pyomo_spo.estimator.regressor import SPORegressor
from pyomo_spo.estimator.scorer import RegretScorer as _RegretScorer  # Its name in pickles of the first release.
from pyomo_spo.estimator.scorer import regret_scorer

__all__ = ["SPORegressor", "_RegretScorer", "regret_scorer"]
