"""What is said and done where a forecast leaves no plan, or a plan leaves no recourse."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, Table, listing
from pyomo_spo.deciders.batches import batches
from pyomo_spo.deciders.recourse.templates import Templates
from pyomo_spo.deciders.solvability import check_bounds, check_plans_bounded, is_feasible, least_violation
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.units import Units
from pyomo_spo.model.given import check_defined, sample_name
from pyomo_spo.model.lower_level import LowerLevel

SLACK = "add a penalised slack there, in the model or with penalty={name: price}"
# So many sets of coefficients are checked to be bounded. For another that is not, the solver names the sample.
_CHECKED = 8
# A forecast is moved by these multiples of what the slopes say that it takes, and then by bisection, until it serves.
_MULTIPLES, _BISECTIONS = np.r_[1 + 1e-9, np.geomspace(1.1, 30, 14)], 2
# Past so many entries, the slopes are taken for groups of them.
_MOST_GROUPS = 200


class Unsolvable(InputError):
    """A sample has no plan, or no recourse. Its regret is then not defined."""


def blamed(matrices: Matrices) -> str:
    """The rows that cannot all hold."""
    names = dict.fromkeys(matrices.row_names[i] for i in np.flatnonzero(least_violation(matrices)[1]))
    return listing(names)


def _other_fault(matrices: Matrices) -> str:
    """Why a program has no optimum, unless it is infeasible."""
    numbers = [*matrices.rows.data, *matrices.known, matrices.known_constant]
    lower, upper = np.hstack([matrices.bounds, matrices.row_bounds])
    if not np.isfinite(numbers).all() or not ((lower < np.inf) & (upper > -np.inf)).all():
        return "an expression of the model undefined, such as a quotient or a logarithm"
    return "the model unbounded" if is_feasible(matrices) else ""


def check_given(level: LowerLevel, given: Table) -> None:
    """Refuse the first sample whose ``given`` values leave a number undefined, cross bounds, or leave no optimum."""
    assert level.two_stage is not None
    model, template = level.two_stage, Templates.of(level.two_stage).plan
    numbers = template.numbers(np.pad(given.values, [(0, 0), (0, len(model.in_rows))]))
    numbers[:, [k for formula, k in template.formulas.items() if max(formula.entries()) >= model.given]] = 0.0
    check_defined(level.given, template, numbers, given.index)
    if model.in_formulas.any():
        # All else depends on the forecast, and is found out when a plan is made.
        return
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
    if fault := _other_fault(matrices):
        return Unsolvable(f"The observed values of {sample} leave {fault}. Correct those values, or bound the Vars.")
    return Unsolvable(
        f"The observed values of {sample} leave the model infeasible, even with perfect information: no decision "
        f"satisfies {blamed(matrices)}. Correct those values, or {SLACK}."
    )


def no_plan(matrices: Matrices, sample: str) -> Unsolvable:
    """For the program at the forecast of ``sample``."""
    if fault := _other_fault(matrices):
        return Unsolvable(
            f"The forecast of {sample} leaves no plan, since it leaves {fault}. Declare the Param's domain, so that "
            "forecasts are moved into it; or bound the Vars, in the model or with variable_bounds=."
        )
    return Unsolvable(
        f"The forecast of {sample} leaves no plan: no decision satisfies {blamed(matrices)}. The remedy is to {SLACK}. "
        "A predicted Param can also be given a domain, such as within=NonNegativeReals, into which forecasts are moved."
    )


def no_recourse(matrices: Matrices, sample: str, *, tied: bool) -> Unsolvable:
    """For the recourse of ``sample``, whose plan may be one of several that are ``tied``."""
    plan = "One of the tied plans" if tied else "The plan"
    return Unsolvable(
        f"{plan} of {sample} has no feasible recourse: with the committed Vars fixed, no decision satisfies "
        f"{blamed(matrices)} at the observed values. The remedy is to {SLACK}."
    )


def nearest_feasible(matrices: Matrices, fixed: Array, scale: Array) -> tuple[Array, float] | None:
    """``normal · values ≤ side`` for all feasible values of some fixed variables, but not for those in ``matrices``.

    The normal comes from the nearest feasible values, in units of ``scale``. None if only integrality is at fault.
    """
    units, values = Units.of(matrices), matrices.bounds[0][fixed]
    scaled, (count, width), size = units.scale(matrices), matrices.rows.shape, len(fixed)
    lower, upper = np.array(scaled.bounds)
    lower[fixed], upper[fixed] = -np.inf, np.inf
    picks = sparse.csr_array((units.variables[fixed] / scale, (np.arange(size), fixed)), shape=(size, width))
    moves = sparse.hstack([sparse.eye(size), -sparse.eye(size)])
    model = LinearModel(
        sparse.bmat([[scaled.rows, None], [picks, moves]]),
        (np.r_[scaled.row_bounds[0], values / scale], np.r_[scaled.row_bounds[1], values / scale]),
        (np.r_[lower, np.zeros(2 * size)], np.r_[upper, np.full(2 * size, np.inf)]),
        np.r_[np.zeros(width), np.ones(2 * size)],
        primal_feasibility_tolerance=1e-10,
    )
    if model.solve() != "optimal" or model.objective <= 0:
        return None
    normal = model.duals[count:] / scale
    return normal, float(normal @ values - model.objective)


def cut_on_forecasts(
    excess: Callable[[Array], Array], forecast: Array, observed: Array, scale: Array
) -> tuple[Array, float] | None:
    """A cut that ends where the ``excess`` of ``forecast`` (d,) reaches 0, along the slopes of that.

    The slopes come from putting observed values in place of predicted ones, and so see past flat stretches and jumps.
    """
    steps = np.where(observed == forecast, scale, observed - forecast)
    groups = np.arange(len(steps)) % _MOST_GROUPS
    members = groups == np.arange(groups.max() + 1)[:, None]
    here, *there = excess(np.vstack([forecast, forecast + members * steps]))
    normal = np.nan_to_num(np.array(there) - here)[groups] / members.sum(axis=1)[groups] / steps
    if not (here > 0 and normal.any()):
        return None
    way, tried, short = -here * normal * scale**2 / ((normal * scale) ** 2).sum(), _MULTIPLES, 0.0
    for _ in range(1 + _BISECTIONS):
        if not (serves := excess(forecast + tried[:, None] * way) <= 0).any():
            return None
        enough, short = tried[serves.argmax()], max([short, *tried[: serves.argmax()]])
        tried = np.linspace(short, enough, len(_MULTIPLES))[1:]
    return normal, float(normal @ (forecast + enough * way))
