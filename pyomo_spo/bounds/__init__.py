"""Bounds on the expected regret on unseen data, as plain functions of their constants, and convex sets to try."""

from pyomo_spo.bounds.covering import covering_bound
from pyomo_spo.bounds.holdout import holdout_bound
from pyomo_spo.bounds.inputs import linear_predictor
from pyomo_spo.bounds.margin import (
    distance_to_degeneracy,
    linear_complexity,
    margin_bound,
    margin_lipschitz,
    margin_loss,
    polytope_mu,
    uniform_margin_bound,
)
from pyomo_spo.bounds.natarajan import natarajan_bound
from pyomo_spo.bounds.rademacher import rademacher_bound
from pyomo_spo.bounds.report import BoundReport
from pyomo_spo.bounds.sets import ConvexSet, ball, ellipsoid

__all__ = [
    "BoundReport",
    "ConvexSet",
    "ball",
    "covering_bound",
    "distance_to_degeneracy",
    "ellipsoid",
    "holdout_bound",
    "linear_complexity",
    "linear_predictor",
    "margin_bound",
    "margin_lipschitz",
    "margin_loss",
    "natarajan_bound",
    "polytope_mu",
    "rademacher_bound",
    "uniform_margin_bound",
]
