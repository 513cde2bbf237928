"""What is said and done where a forecast leaves no plan, or a plan leaves no recourse."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, Table, listing
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.recourse.templates import Templates
from pyomo_spo.deciders.solvability import check_bounds, check_plans_bounded, least_violation
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.units import Units
from pyomo_spo.model.given import check_defined, sample_name
from pyomo_spo.model.lower_level import LowerLevel

SLACK = "add a penalised slack there: a Var for the shortfall, with a price in the objective"
# So many sets of coefficients are checked to be bounded. For another that is not, the solver names the sample.
_CHECKED = 8


class Unsolvable(InputError):
    """A sample has no plan, or no recourse. Its regret is then not defined."""


def _blamed(matrices: Matrices) -> str:
    """The rows that cannot all hold."""
    names = dict.fromkeys(matrices.row_names[i] for i in np.flatnonzero(least_violation(matrices)[1]))
    return listing(names)


def check_given(level: LowerLevel, given: Table) -> None:
    """Refuse the first sample whose ``given`` values leave a number undefined, cross bounds, or leave no optimum."""
    assert level.two_stage is not None
    model, template = level.two_stage, Templates.of(level.two_stage).plan
    numbers = template.numbers(np.pad(given.values, [(0, 0), (0, len(model.uncertain))]))
    check_defined(level.given, template, numbers, given.index)
    suspects = np.zeros(len(numbers), dtype=bool)
    for part in batches(len(numbers), sum(template.outline.rows.shape)):
        for name in ("bounds", "row_bounds"):
            for sides in template.varying(numbers[part], name).values():
                suspects[part] |= (sides[:, 0] > sides[:, 1]).any(axis=1)
    # Whether a program is bounded depends on its coefficients alone.
    coefficients = numbers[:, template.formulas_in("rows", "known")]
    suspects[np.unique(np.c_[coefficients, np.zeros(len(numbers))], axis=0, return_index=True)[1][:_CHECKED]] = True
    for sample in np.flatnonzero(suspects).tolist():
        matrices = template.matrices(numbers[sample])
        try:
            check_bounds(model.joint, matrices)
            check_plans_bounded(model.joint, matrices)
        except InputError as error:
            raise InputError(
                f"The given values of {sample_name(sample, given.index)} cannot be used. {error}"
            ) from None


def no_optimum(matrices: Matrices, sample: str) -> Unsolvable:
    """For the program at the observed values of ``sample``."""
    return Unsolvable(
        f"The observed values of {sample} leave the model infeasible, even with perfect information: no decision "
        f"satisfies {_blamed(matrices)}. Correct those values, or {SLACK}."
    )


def no_plan(matrices: Matrices, sample: str) -> Unsolvable:
    """For the program at the forecast of ``sample``."""
    return Unsolvable(
        f"The forecast of {sample} leaves no plan: no decision satisfies {_blamed(matrices)}. Declare the Param's "
        f"domain, such as within=NonNegativeReals, so that forecasts are moved into it; or {SLACK}."
    )


def no_recourse(matrices: Matrices, sample: str, *, tied: bool) -> Unsolvable:
    """For the recourse of ``sample``, whose plan may be one of several that are ``tied``."""
    plan = "One of the tied plans" if tied else "The plan"
    return Unsolvable(
        f"{plan} of {sample} has no feasible recourse: with the committed Vars fixed, no decision satisfies "
        f"{_blamed(matrices)} at the observed values. The remedy is to {SLACK}."
    )


def feasibility_cut(matrices: Matrices, uncertain: Array, scale: Array) -> tuple[Array, float] | None:
    """``normal · forecast ≤ side`` for all forecasts that leave a plan, but not for the one fixed in ``matrices``.

    The normal comes from the nearest such forecast, in units of ``scale`` (d,). None if only integrality is at fault.
    """
    units, forecast = Units.of(matrices), matrices.bounds[0][uncertain]
    scaled, (count, width), size = units.scale(matrices), matrices.rows.shape, len(uncertain)
    lower, upper = np.array(scaled.bounds)
    lower[uncertain], upper[uncertain] = -np.inf, np.inf
    picks = sparse.csr_array((units.variables[uncertain] / scale, (np.arange(size), uncertain)), shape=(size, width))
    moves = sparse.hstack([sparse.eye(size), -sparse.eye(size)])
    model = LinearModel(
        sparse.bmat([[scaled.rows, None], [picks, moves]]),
        (np.r_[scaled.row_bounds[0], forecast / scale], np.r_[scaled.row_bounds[1], forecast / scale]),
        (np.r_[lower, np.zeros(2 * size)], np.r_[upper, np.full(2 * size, np.inf)]),
        np.r_[np.zeros(width), np.ones(2 * size)],
        primal_feasibility_tolerance=1e-10,
    )
    if model.solve() != "optimal" or model.objective <= 0:
        return None
    normal = model.duals[count:] / scale
    return normal, float(normal @ forecast - model.objective)
