"""What the bounds need to know of a model's feasible set."""

from __future__ import annotations

import math

import numpy as np

from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.deciders.diagram.route import DiagramRoute
from pyomo_spo.deciders.linear import LinearDecider
from pyomo_spo.deciders.oracle.route import OracleRoute
from pyomo_spo.deciders.table import DecisionTable
from pyomo_spo.lp.extents import extents
from pyomo_spo.lp.matrices import Matrices


def _model_count(matrices: Matrices) -> int:
    """The settings of the integers, times the ways to choose the inequalities that fix the other variables."""
    limits = np.array(matrices.bounds).T
    whole, loose = matrices.integer, matrices.integer & np.isinf(limits).any(axis=1)
    limits[loose] = extents(matrices, 1.0 * (np.flatnonzero(loose)[:, None] == np.arange(len(limits))))
    if np.isinf(limits[whole]).any():
        raise InputError(
            "The vertices cannot be counted, because an integer variable has no limit. Pass vertices=, or bound it "
            "with Problem(variable_bounds=)."
        )
    # Rounding to the nearest keeps every whole value, also where the LP is slightly off.
    settings = math.prod(round(high) - round(low) + 1 for low, high in limits[whole].tolist())
    touching = abs(matrices.rows) @ (1.0 * ~whole) > 0
    sides = np.vstack([np.array(matrices.row_bounds).T[touching], limits[~whole]])
    inequalities = int(np.isfinite(sides[sides[:, 0] < sides[:, 1]]).sum())
    return settings * math.comb(inequalities, min(int((~whole).sum()), inequalities // 2))


def vertex_count(lower: LinearDecider) -> tuple[int, str]:
    """At least the number of vertices, and in words how it was found."""
    route = lower.route
    if isinstance(route, DecisionTable):
        return math.prod(map(len, route.parts)), "vertices counts the listed decisions"
    if isinstance(route, DiagramRoute):
        return route.count, "vertices counts the feasible integer points, which include every vertex"
    return _model_count(lower.matrices(0)), "vertices is an upper limit, from the model's bounds and rows"


def breaks_ties_in_order(lower: LinearDecider) -> bool:
    """Whether the set of tied decisions alone settles which is taken. A MILP solver's choice is its own."""
    return not (isinstance(lower.route, OracleRoute) and lower.matrices(0).integer.any())


def usage_radius(lower: LinearDecider) -> float:
    """At least the norm of what the costs multiply, for every decision."""
    matrices = lower.matrices(0)
    ends = extents(matrices, matrices.usage) + matrices.usage_constant[:, None]
    return float(np.linalg.norm(abs(ends).max(axis=1)))


def listed(lower: LinearDecider, kind: str) -> DecisionTable:
    """The table of decisions, whichever route the problem takes."""
    try:
        return lower.argmin(0)._table
    except TooLargeError:
        raise TooLargeError(
            f"kind={kind!r} needs every decision listed, and this model has too many. Use kind='holdout' or "
            "'natarajan', or raise Problem(max_cases=)."
        ) from None
