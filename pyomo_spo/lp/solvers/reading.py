"""From a linear Pyomo model to a `Milp`, without changing the model."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.core.base.block import BlockData
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.gdp import Disjunction
from pyomo.repn import generate_standard_repn
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.tolerances import SOLVER_TOLERANCE
from pyomo_spo.lp.solvers.milp import Milp, Rows
from pyomo_spo.lp.solvers.round_off import round_off

# Looking at the budget this rarely costs nothing, and lets a small model be read whatever the limit.
_ROWS_PER_CHECK = 500
_REMEDY_BY_UNSUPPORTED_TYPE = {
    Disjunction: "Relax it first, for example with gdp.bigm.",
    pyo.LogicalConstraint: "Apply core.logical_to_linear first.",
    pyo.SOSConstraint: "Write it with binary variables.",
}


@dataclass(frozen=True, eq=False)
class Indicator:
    """When `binary` is 1, the linear `constraint`, which is inactive in the model, must hold."""

    binary: VarData
    constraint: ConstraintData


@dataclass(frozen=True)
class Units:
    """What the caller knows of a model's units. The rest is inferred from its rows."""

    sizes: Mapping[VarData, float] = field(default_factory=ComponentMap)
    """About how large the values of these variables are."""
    normalised: Container[Any] = ()
    """Constraint components whose variables have size 1, and in which what is far below 1 is meant to count as 0."""


UNKNOWN_UNITS = Units()


@dataclass(frozen=True)
class Reading:
    """A model's arrays, each column's variable and size (or 0), and a message if one component alone is infeasible."""

    milp: Milp
    variables: list[VarData]
    sizes: np.ndarray
    contradiction: str | None


class Row(NamedTuple):
    """``lower <= coefficients · variables <= upper``, in the free variables of a constraint."""

    variables: Sequence[VarData]
    coefficients: Sequence[float]
    lower: float
    upper: float
    normalised: bool

    @property
    def is_impossible(self) -> bool:
        """Whether it has no variable, and does not hold."""
        return not self.variables and (self.lower > 0 or self.upper < 0)


def active_objective(model: BlockData) -> Any:
    """Return the model's objective, which must be the only active one."""
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        names = ", ".join(objective.name for objective in objectives) or "none"
        raise InputError(f"The model needs exactly one active objective, and has {names}.")
    return objectives[0]


def read_model(
    model: BlockData, indicators: Sequence[Indicator], budget: Budget, units: Units = UNKNOWN_UNITS
) -> Reading | None:
    """Read the active components as a minimisation. Return None if the budget runs out first."""
    for component in model.component_data_objects(tuple(_REMEDY_BY_UNSUPPORTED_TYPE), active=True):
        remedy = _REMEDY_BY_UNSUPPORTED_TYPE[component.ctype]
        raise InputError(f"The {component.ctype.__name__} {component.name} is not a linear constraint. {remedy}")
    objective, contradiction = active_objective(model), None
    plain: list[Row] = []
    switched: list[Row] = []
    switches: list[VarData] = []
    for count, (constraint, binary) in enumerate(_constraints(model, indicators), start=1):
        if count % _ROWS_PER_CHECK == 0 and not budget.left:
            return None
        row = read_row(constraint, units)
        if binary is None and row.is_impossible:
            contradiction = f"{constraint.name} has no free variable, and does not hold."
        elif row.is_impossible:
            plain.append(Row([binary], [1.0], -math.inf, 0.0, True))
        elif row.variables and binary is None:
            if row.lower > -math.inf or row.upper < math.inf:
                plain.append(row)
        elif row.variables:
            negated = row._replace(coefficients=[-value for value in row.coefficients], upper=-row.lower)
            sides = [side._replace(lower=-math.inf) for side in (row, negated) if side.upper < math.inf]
            switched += sides
            switches += [binary] * len(sides)

    terms = _terms(objective.expr, objective)
    used = chain(terms.linear_vars, *(row.variables for row in plain + switched), switches)
    variables = list({id(variable): variable for variable in used}.values())
    column_of = {id(variable): column for column, variable in enumerate(variables)}
    lower, upper, integer = _domains(variables)
    for column in np.flatnonzero(lower > upper):
        contradiction = f"No value lies within the bounds of {variables[column].name}."
    cost, sign = np.zeros(len(variables)), int(objective.sense)
    cost[[column_of[id(variable)] for variable in terms.linear_vars]] = terms.linear_coefs
    milp = Milp(
        cost=sign * cost,
        offset=sign * float(terms.constant),
        lower=lower,
        upper=upper,
        integer=integer,
        rows=_stacked(plain, column_of),
        switched=_stacked(switched, column_of),
        switches=np.array([column_of[id(binary)] for binary in switches], dtype=int),
    )
    return Reading(milp, variables, np.array([units.sizes.get(v, 0.0) for v in variables]), contradiction)


def read_row(constraint: ConstraintData, units: Units = UNKNOWN_UNITS) -> Row:
    """Read a linear constraint. A side of which only round-off is left, once the constants are moved there, is 0."""
    lower, body, upper = constraint.to_bounded_expression()
    terms, normalised = _terms(body, constraint), constraint.parent_component() in units.normalised
    sides = []
    for side, missing in ((lower, -math.inf), (upper, math.inf)):
        rest = missing if side is None else pyo.value(side) - terms.constant
        if rest != missing and not math.isfinite(rest):
            raise InputError(f"{constraint.name} holds NaN or infinity. Give it finite numbers.")
        if rest == missing or (normalised and terms.linear_vars):
            noise = 0.0
        else:
            noise = (
                SOLVER_TOLERANCE if normalised else round_off([body, side], units.sizes, judged=not terms.linear_vars)
            )
        sides.append(0.0 if abs(rest) <= noise else rest)
    return Row(terms.linear_vars, terms.linear_coefs, sides[0], sides[1], normalised)


def _constraints(model: BlockData, indicators: Sequence[Indicator]) -> list[tuple[Any, Any]]:
    """Return each constraint that may have to hold, with the free binary that switches it, or None."""
    constraints = [(row, None) for row in model.component_data_objects(pyo.Constraint, active=True)]
    for indicator in indicators:
        row, binary = indicator.constraint, indicator.binary
        if binary.fixed and binary.value > 0.5:
            constraints.append((row, None))
        elif not binary.is_binary():
            raise InputError(f"{binary.name} switches {row.name}, so its domain must be Binary.")
        elif not binary.fixed:
            constraints.append((row, binary))
    return constraints


def _terms(expression: Any, owner: Any) -> Any:
    """Return the expression as terms in its free variables and a constant."""
    terms = generate_standard_repn(expression, quadratic=False)
    if terms.nonlinear_expr is not None:
        raise InputError(f"{owner.name} is not linear. Rewrite it with linear terms.")
    if not math.isfinite(sum(terms.linear_coefs, terms.constant)):
        raise InputError(f"{owner.name} holds NaN or infinity. Give it finite numbers.")
    if any(variable.parent_component() is None for variable in terms.linear_vars):
        raise InputError(f"{owner.name} uses a variable that was deleted. Write it again with the model's variables.")
    return terms


def _stacked(rows: list[Row], column_of: dict[int, int]) -> Rows:
    values = np.fromiter(chain.from_iterable(row.coefficients for row in rows), dtype=float)
    columns = np.fromiter((column_of[id(variable)] for row in rows for variable in row.variables), dtype=np.int32)
    starts = np.cumsum([0, *(len(row.variables) for row in rows)], dtype=np.int32)
    lower, upper, normalised = np.array([row[2:] for row in rows], dtype=float).reshape(-1, 3).T.copy()
    coefficients = sparse.csr_array((values, columns, starts), shape=(len(rows), len(column_of)))
    return Rows(coefficients, lower, upper, normalised.astype(bool))


def _domains(variables: list[VarData]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return lower bounds, upper bounds and integrality, each of shape (columns,)."""
    integer = np.array([variable.is_integer() for variable in variables], dtype=bool)
    for column in np.flatnonzero(~integer):
        if not variables[column].is_continuous():
            raise InputError(f"The domain of {variables[column].name} has gaps. Use Reals or Integers.")
    bounds = np.array([variable.bounds for variable in variables], dtype=float).reshape(-1, 2)
    lower, upper = np.where(np.isnan(bounds), [-math.inf, math.inf], bounds).T
    return (
        np.where(integer, np.ceil(lower - SOLVER_TOLERANCE), lower),
        np.where(integer, np.floor(upper + SOLVER_TOLERANCE), upper),
        integer,
    )
