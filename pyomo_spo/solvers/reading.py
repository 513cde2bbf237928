"""From a linear Pyomo model to a `Matrix`, without changing the model."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.gdp import Disjunction
from pyomo.repn import generate_standard_repn
from scipy import sparse

from pyomo_spo.errors import InputError
from pyomo_spo.solvers.matrix import Matrix, Rows

# The solvers' usual feasibility tolerance, for what is decided here instead: rows whose variables are all
# fixed, and fractional bounds on integers.
_ROUND_OFF = 1e-7
# Looking at the clock this rarely costs nothing, and lets a small model be read whatever the limit.
_ROWS_PER_CLOCK_CHECK = 500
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
class Reading:
    """A model as a matrix, with the way back.

    Attributes
    ----------
    matrix : Matrix
    variables : list of VarData
        One per column.
    contradiction : str or None
        Names a component that no values can satisfy.
    """

    matrix: Matrix
    variables: list[VarData]
    contradiction: str | None


def objective_sign(model: BlockData) -> int:
    """Return 1 if the model minimises, and -1 if it maximises."""
    return int(_objective(model).sense)


def read_model(model: BlockData, indicators: Sequence[Indicator], deadline: float) -> Reading | None:
    """Read the active components as a minimisation. Return None if the deadline passes first."""
    for ctype, remedy in _REMEDY_BY_UNSUPPORTED_TYPE.items():
        for component in model.component_data_objects(ctype, active=True):
            raise InputError(f"The {ctype.__name__} {component.name} is not a linear constraint. {remedy}")
    columns = _Columns()
    objective = _objective(model)
    cost_columns, cost_values, offset = columns.linear(objective.expr, objective)

    rows, switched = _RowList(), _RowList()
    switches: list[int] = []
    contradiction = None
    work = [(None, constraint) for constraint in model.component_data_objects(pyo.Constraint, active=True)]
    work += [(indicator.binary, indicator.constraint) for indicator in indicators]
    for count, (binary, constraint) in enumerate(work, start=1):
        if count % _ROWS_PER_CLOCK_CHECK == 0 and time.monotonic() > deadline:
            return None
        where, values, lower, upper = columns.row(constraint)
        if binary is None or (binary.fixed and binary.value > 0.5):
            if where:
                rows.add(where, values, lower, upper)
            elif lower > _ROUND_OFF or upper < -_ROUND_OFF:
                contradiction = f"{constraint.name} has no free variable, and does not hold."
        elif not binary.is_binary():
            raise InputError(f"{binary.name} switches {constraint.name}, so its domain must be Binary.")
        elif not binary.fixed:
            switch = columns.position(binary)
            for side, limit in ((1, upper), (-1, -lower)):
                if where and limit < math.inf:
                    switched.add(where, [side * value for value in values], -math.inf, limit)
                    switches.append(switch)
                elif limit < -_ROUND_OFF:
                    rows.add([switch], [1.0], -math.inf, 0.0)

    variables = columns.variables
    sign = int(objective.sense)
    cost = np.zeros(len(variables))
    cost[cost_columns] = cost_values
    lowest, highest, integer = _domains(variables)
    for column in np.flatnonzero(lowest > highest):
        contradiction = f"No value lies within the bounds of {variables[column].name}."
    matrix = Matrix(
        cost=sign * cost,
        offset=sign * offset,
        lower=lowest,
        upper=highest,
        integer=integer,
        rows=rows.finish(len(variables)),
        switched=switched.finish(len(variables)),
        switches=np.array(switches, dtype=int),
    )
    return Reading(matrix, variables, contradiction)


def _objective(model: BlockData) -> Any:
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        names = ", ".join(objective.name for objective in objectives) or "none"
        raise InputError(f"The model needs exactly one active objective, and has {names}.")
    return objectives[0]


def _domains(variables: list[VarData]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return lower bounds, upper bounds and integrality, each of shape (columns,)."""
    integer = np.array([variable.is_integer() for variable in variables], dtype=bool)
    for column in np.flatnonzero(~integer):
        if not variables[column].is_continuous():
            raise InputError(f"The domain of {variables[column].name} has gaps. Use Reals or Integers.")
    bounds = np.array([variable.bounds for variable in variables], dtype=float).reshape(-1, 2)
    lower, upper = np.where(np.isnan(bounds), [-math.inf, math.inf], bounds).T
    return (
        np.where(integer, np.ceil(lower - _ROUND_OFF), lower),
        np.where(integer, np.floor(upper + _ROUND_OFF), upper),
        integer,
    )


class _Columns:
    """Numbers the free variables in the order in which they are met."""

    def __init__(self) -> None:
        self.variables: list[VarData] = []
        self._positions: dict[int, int] = {}

    def position(self, variable: VarData) -> int:
        position = self._positions.setdefault(id(variable), len(self.variables))
        if position == len(self.variables):
            self.variables.append(variable)
        return position

    def linear(self, expression: Any, owner: Any) -> tuple[list[int], Sequence[float], float]:
        """Return the columns, coefficients and constant of an expression."""
        terms = generate_standard_repn(expression, quadratic=False)
        if terms.nonlinear_expr is not None:
            raise InputError(f"{owner.name} is not linear. Rewrite it with linear terms.")
        if not math.isfinite(sum(terms.linear_coefs, terms.constant)):
            raise InputError(f"{owner.name} holds NaN or infinity. Give it finite numbers.")
        where = [self.position(variable) for variable in terms.linear_vars]
        return where, terms.linear_coefs, float(terms.constant)

    def row(self, constraint: ConstraintData) -> tuple[list[int], Sequence[float], float, float]:
        """Return the columns, coefficients, lower side and upper side of a constraint."""
        lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
        where, values, constant = self.linear(body, constraint)
        return (
            where,
            values,
            -math.inf if lower is None else lower - constant,
            math.inf if upper is None else upper - constant,
        )


class _RowList:
    """Collects rows in compressed sparse form."""

    def __init__(self) -> None:
        self._columns: list[int] = []
        self._values: list[float] = []
        self._ends = [0]
        self._sides: list[tuple[float, float]] = []

    def add(self, columns: list[int], values: Sequence[float], lower: float, upper: float) -> None:
        if lower > -math.inf or upper < math.inf:
            self._columns += columns
            self._values += values
            self._ends.append(len(self._values))
            self._sides.append((lower, upper))

    def finish(self, columns: int) -> Rows:
        coefficients = sparse.csr_array(
            (self._values, self._columns, self._ends), shape=(len(self._sides), columns), dtype=float
        )
        lower, upper = np.array(self._sides, dtype=float).reshape(-1, 2).T.copy()
        return Rows(coefficients, lower, upper)
