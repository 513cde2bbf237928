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
    """A bound on the vertices: the values of the integers, times the choices of active inequalities for the rest."""
    limits = np.array(matrices.bounds).T
    whole = matrices.integer
    unbounded = np.flatnonzero(whole & np.isinf(limits).any(axis=1))
    limits[unbounded] = extents(matrices, (unbounded[:, None] == np.arange(len(limits))).astype(float))
    if np.isinf(limits[whole]).any():
        raise InputError(
            "The vertices cannot be counted, because an integer variable has no limit. Pass vertices=, or bound it "
            "with Problem(variable_bounds=)."
        )
    # Rounding to the nearest keeps every whole value, also where the LP is slightly off.
    settings = math.prod(round(high) - round(low) + 1 for low, high in limits[whole].tolist())
    has_continuous = abs(matrices.rows) @ (~whole).astype(float) > 0
    sides = np.vstack([np.array(matrices.row_bounds).T[has_continuous], limits[~whole]])
    inequalities = int(np.isfinite(sides[sides[:, 0] < sides[:, 1]]).sum())
    return settings * math.comb(inequalities, min(int((~whole).sum()), inequalities // 2))


def vertex_count(lower: LinearDecider) -> tuple[int, str]:
    """An upper bound on the number of vertices, and in words how it was found."""
    route = lower.route
    if isinstance(route, DecisionTable):
        return math.prod(map(len, route.parts)), "vertices counts the enumerated decisions"
    if isinstance(route, DiagramRoute):
        return route.count, "vertices counts the feasible integer points, which include every vertex"
    return _model_count(lower.matrices(0)), "vertices is an upper limit, from the model's bounds and rows"


def breaks_ties_in_order(lower: LinearDecider) -> bool:
    """Whether ties are broken by a fixed order of the decisions, which a MILP solver does not promise."""
    return not (isinstance(lower.route, OracleRoute) and lower.matrices(0).integer.any())


def usage_radius(lower: LinearDecider) -> float:
    """An upper bound, over all decisions, on the norm of the vector that the costs multiply."""
    matrices = lower.matrices(0)
    ends = extents(matrices, matrices.usage) + matrices.usage_constant[:, None]
    return float(np.linalg.norm(abs(ends).max(axis=1)))


def enumerated_decisions(lower: LinearDecider, kind: str) -> DecisionTable:
    """The table of decisions, whichever route the problem takes."""
    try:
        return lower.argmin(0)._table
    except TooLargeError:
        raise TooLargeError(
            f"kind={kind!r} needs every decision enumerated, and this model has too many. Use kind='holdout' or "
            "'natarajan', or raise Problem(max_cases=)."
        ) from None
