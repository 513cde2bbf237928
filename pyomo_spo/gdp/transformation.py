"""``TransformationFactory("spo.exact")``. It is registered on import, so it imports the rest only when it is used."""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo
from pyomo.common.config import ConfigDict, ConfigValue

from pyomo_spo.gdp import MARGIN

_OPTIONS = {
    "cost": (None, "The mutable Params to predict, or the Vars whose objective coefficients are predicted."),
    "uncertain": (None, "Other numbers to predict: mutable Params, Constraints' right-hand sides, fixed Vars."),
    "commit": (None, "The Vars that are decided on the forecast."),
    "carry": (None, "Refused, as is counted: samples that depend on each other need spo.fit."),
    "counted": (None, "See carry."),
    "penalty": (None, "The price at which the rows of a Constraint may be missed by a unit, by its name."),
    "features": (None, "(N, p), or (N, d, p) for shared weights; or such a table for each cost component, by name."),
    "observed": (None, "(N, d) observed costs, or values of the uncertain Params."),
    "given": (None, "The values of the Params that change from sample to sample, by the Param's name."),
    "formulation": ("auto", "'auto', 'dominance', 'tree', 'complementarity' or 'implicit'."),
    "strengthen": (True, "Whether a plain solver gets cuts and a trained warm start."),
    "objective": (True, "Whether spo.objective becomes the active objective."),
    "intercept": (True, "True, False, or 'per_cost' for one intercept per cost under shared weights."),
    "intercept_bounds": (None, "(lower, upper) on the intercepts, as in spo.fit."),
    "prediction_bounds": (None, "(lower, upper) on the predicted costs of the samples, as in spo.fit."),
    "margin": (MARGIN, "By how much decisions must be separated, as a share of what the box allows."),
    "box": (
        None,
        "A bound on the size of every weight, in the user's units. By default it comes from the data.",
    ),
    "problem": (None, "An spo.Problem made from the same block, whose argmin is then reused."),
    "targets": (None, "The Block inside the model that holds the lower level."),
}


@pyo.TransformationFactory.register("spo.exact", doc="Rewrite decision-focused training as a single-level GDP.")
class ExactTransformation(pyo.Transformation):
    """Replace a lower level by the block ``spo``, whose optimum is the linear predictor of least regret."""

    CONFIG = ConfigDict("spo.exact")
    for _name, (_default, _description) in _OPTIONS.items():
        CONFIG.declare(_name, ConfigValue(default=_default, description=_description))

    def apply_to(self, model: Any, **kwds: Any) -> None:
        """Transform ``model``, or its Block ``targets``, in place."""
        from pyomo_spo.gdp.matrix_rows import write_out_matrices
        from pyomo_spo.gdp.preparation import attach, prepare

        block, training, frozen = prepare(model, self.CONFIG.value(), kwds)
        write_out_matrices(model)
        attach(block, training, frozen)

    def create_using(self, model: Any, **kwds: Any) -> Any:
        """Return a transformed copy of ``model``."""
        from pyomo_spo.gdp.matrix_rows import clone
        from pyomo_spo.gdp.preparation import attach, prepare

        block, training, frozen = prepare(model, self.CONFIG.value(), kwds)
        copies: dict[Any, Any] = {}
        copy = clone(model, copies)
        attach(copies[id(block)], training, [copies.get(id(param), param) for param in frozen])
        return copy
