"""The lower level, which is the user's LP or MILP: reading it from Pyomo, solving it, and measuring regret.

Its objective is held as the minimisation of ``c · usage(x) + known(x)``, for d costs ``c`` that are predicted. The
*image* of a decision x is ``(usage(x), known(x))``. Shapes use N for the number of samples.
"""

from pyomo_spo.problem.argmin import Argmin
from pyomo_spo.problem.problem import Problem, check_problem

__all__ = ["Argmin", "Problem", "check_problem"]
