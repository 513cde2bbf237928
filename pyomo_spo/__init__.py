"""Train a linear predictor on the quality of the decisions it leads to.

Importing this package registers the Pyomo transformation ``spo.exact`` and the Pyomo solver ``spo``. Everything else
is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

import pyomo_spo.gdp.solving.plugin
import pyomo_spo.gdp.transformation  # noqa: F401
from pyomo_spo import migration
from pyomo_spo.core.errors import SPOError

if TYPE_CHECKING:
    from pyomo_spo import bounds, library, plot
    from pyomo_spo.bounds.generalization import generalization_bound
    from pyomo_spo.data.long_tables import from_long
    from pyomo_spo.estimators.boosting import SPOBoostingRegressor
    from pyomo_spo.estimators.planner import ScenarioPlanner
    from pyomo_spo.estimators.regressor import SPORegressor
    from pyomo_spo.estimators.scorer import regret_scorer
    from pyomo_spo.evaluation.backtest import backtest
    from pyomo_spo.evaluation.compare import compare
    from pyomo_spo.evaluation.rivals import Plans
    from pyomo_spo.fitting import fit
    from pyomo_spo.gdp.solving.solve import solve
    from pyomo_spo.loading import load
    from pyomo_spo.model.end_value import EndValue
    from pyomo_spo.predictors.predictor import Predictor
    from pyomo_spo.problem import Problem
    from pyomo_spo.training.result import Result, SolveResult

__all__ = [
    "EndValue",
    "Plans",
    "Predictor",
    "Problem",
    "Result",
    "SPOBoostingRegressor",
    "SPOError",
    "SPORegressor",
    "ScenarioPlanner",
    "SolveResult",
    "backtest",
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

_MODULES = {
    "EndValue": "model.end_value",
    "Plans": "evaluation.rivals",
    "Predictor": "predictors.predictor",
    "Problem": "problem",
    "Result": "training.result",
    "SPOBoostingRegressor": "estimators.boosting",
    "ScenarioPlanner": "estimators.planner",
    "SPORegressor": "estimators.regressor",
    "SolveResult": "training.result",
    "backtest": "evaluation.backtest",
    "compare": "evaluation.compare",
    "fit": "fitting",
    "from_long": "data.long_tables",
    "generalization_bound": "bounds.generalization",
    "load": "loading",
    "regret_scorer": "estimators.scorer",
    "solve": "gdp.solving.solve",
}

migration.install()


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name))
    if name in ("bounds", "library", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
