"""The tolerances for rounding, feasibility, integrality and ties. A relative one is a share of the terms involved."""

import sys
from fractions import Fraction

# Rounding

ROUNDING = 8 * sys.float_info.epsilon
"""The relative error in a sum of products of floats. Smaller differences are not real."""
LEFT_OVER = 1e-14
"""A number below this share of its neighbours is what rounding has left of a zero."""
SOLVER_NOISE = 1e-13
"""The usual relative error of a vertex or an edge that the simplex method has computed."""
CANCELLATION = 1e-12
"""A sum of computed values that is below this share of its terms is their round-off."""
DATA_ROUNDING = Fraction(1, 10**9)
"""The relative violation that is put down to rounded data: far above a float's error, and below a solver's."""
PRINTED_ROUNDING = 1e-7
"""The relative error of a value that was printed with eight digits."""

# Ties

TIE = 1e-12
"""Decisions tie if they differ by at most this share of Σ |cost × change in usage|. A forecast's terms may cancel."""
LEAST_TIE = 1e-14
"""The share that applies instead where ``TIE`` would pass ``SOLVER_TOLERANCE``, as under a large common price."""

# Feasibility and integrality of the package's decisions

ORACLE_TOLERANCE = 1e-9
"""How far the oracle may miss a scaled row, a whole number or optimality. It is near the least that HiGHS accepts."""
DECISION_RELATIVE_ERROR = 1e-11
"""When a decision is checked in the user's units, each continuous value may be off by this share of itself."""
DECISION_ABSOLUTE_ERROR = 2 * ORACLE_TOLERANCE
"""It may also be off by this much in its scaled unit, since the oracle allows half of that."""

# Feasibility, integrality and optimality in other solvers

SOLVER_TOLERANCE = 1e-7
"""The usual default for feasibility and optimality. It also applies to what is decided without calling a solver."""
INTEGRALITY_TOLERANCE = 1e-6
"""What MILP solvers are set to. M times this weakens a big-M row, and must stay far below a decision's margin."""
FOREIGN_PLAN_TOLERANCE = 1e-5
"""A plan that the user passes in may miss by ten times what MILP solvers allow by default."""
ANSWER_TOLERANCE = 2e-5
"""A MILP solver's answer may miss by twice the loosest tolerance, which is GLPK's for integrality and cannot be set."""
START_TOLERANCE = 1e-9
"""A warm start must meet the tightest tolerance, so that it never beats a solver's optimum by violating a row."""
BOUND_TOLERANCE = 1e-5
"""A solver's bound may pass the objective of a solution by this share, which is its round-off."""
ABSOLUTE_GAP = 1e-10
"""Only the relative gap should end a search. This keeps an optimum of zero provable."""
DROPPED_COEFFICIENT = 1e-9
"""HiGHS, SCIP and Xpress drop coefficients up to this size."""
INFINITE = 1e20
"""Solvers read a number of this size as infinite."""
