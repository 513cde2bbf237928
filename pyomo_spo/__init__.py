"""Train a linear predictor on the quality of the decisions it leads to.

Importing this package registers the Pyomo transformation ``spo.exact`` and the Pyomo solver ``spo``.
"""

import pyomo_spo.gdp.solving.plugin
import pyomo_spo.gdp.transformation
import pyomo_spo.old_names  # noqa: F401
from pyomo_spo import bounds, library, plot
from pyomo_spo.bounds.generalization import generalization_bound
from pyomo_spo.data.long_tables import from_long
from pyomo_spo.errors import SPOError
from pyomo_spo.estimator import SPORegressor, regret_scorer
from pyomo_spo.evaluation.compare import compare
from pyomo_spo.fit import fit
from pyomo_spo.gdp.solving.solve import solve
from pyomo_spo.loading import load
from pyomo_spo.problem import Problem
from pyomo_spo.training.result import Result, SolveResult
from pyomo_spo.weights.predictor import Predictor

__all__ = [
    "Predictor",
    "Problem",
    "Result",
    "SPOError",
    "SPORegressor",
    "SolveResult",
    "bounds",
    "compare",
    "fit",
    "from_long",
    "generalization_bound",
    "library",
    "load",
    "plot",
    "regret_scorer",
    "solve",
]
