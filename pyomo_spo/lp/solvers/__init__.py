"""Solvers by name, with one meaning for the time limit, the gap, the start and the outcome.

A model is read once into a `Milp` and scaled; an adapter hands that to its solver; and the answer is checked
against those arrays before any value reaches the model.
"""

from pyomo_spo.lp.solvers.finding import find_solver
from pyomo_spo.lp.solvers.outcome import Outcome
from pyomo_spo.lp.solvers.reading import Indicator, Units
from pyomo_spo.lp.solvers.solver import Solver

__all__ = ["Indicator", "Outcome", "Solver", "Units", "find_solver"]
