"""The case calculus: operations on piecewise functions, and the argmin by symbolic variable elimination."""

from pyomo_spo.casetree.calculus.case_functions import Calculus, NonlinearTest

__all__ = ["Calculus", "NonlinearTest"]
