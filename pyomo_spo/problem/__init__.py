"""The lower level: a Pyomo block read into arrays, its decisions, and their regret."""

from pyomo_spo.problem.argmin import Argmin
from pyomo_spo.problem.problem import Problem, check_problem

__all__ = ["Argmin", "Problem", "check_problem"]
