"""From a linear Pyomo model to a `Matrix`, without changing the model."""

import contextlib
import math
import operator
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.errors import PyomoException
from pyomo.core.base.block import BlockData
from pyomo.core.base.constraint import ConstraintData, IndexedConstraint
from pyomo.core.base.var import VarData
from pyomo.gdp import Disjunction
from pyomo.repn import generate_standard_repn
from pyomo.repn.plugins.standard_form import BoundType, LinearStandardFormCompiler, StandardFormFormat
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
    """A model's matrix, the variable of each column, and a message if one component alone is infeasible."""

    matrix: Matrix
    variables: list[VarData]
    contradiction: str | None


def active_objective(model: BlockData) -> Any:
    """Return the model's objective, which must be the only active one."""
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        names = ", ".join(objective.name for objective in objectives) or "none"
        raise InputError(f"The model needs exactly one active objective, and has {names}.")
    return objectives[0]


def read_model(model: BlockData, indicators: Sequence[Indicator], deadline: float) -> Reading:
    """Read the active components as a minimisation. Raise TimeoutError if the deadline passes first."""
    for component in model.component_data_objects(tuple(_REMEDY_BY_UNSUPPORTED_TYPE), active=True):
        remedy = _REMEDY_BY_UNSUPPORTED_TYPE[component.ctype]
        raise InputError(f"The {component.ctype.__name__} {component.name} is not a linear constraint. {remedy}")
    objective = active_objective(model)
    constraints = [(row, None) for row in model.component_data_objects(pyo.Constraint, active=True)]
    for indicator in indicators:
        row, binary = indicator.constraint, indicator.binary
        if binary.fixed and binary.value > 0.5:
            constraints.append((row, None))
        elif not binary.is_binary():
            raise InputError(f"{binary.name} switches {row.name}, so its domain must be Binary.")
        elif not binary.fixed:
            constraints.append((row, binary))
    # The compiler refuses some products with a fixed variable, and constant rows that miss by round-off.
    # Simplifying first is slow, but admits both, and names the component if the model is really at fault.
    with contextlib.suppress(PyomoException, KeyError, TypeError, FloatingPointError):
        return _compile(objective, constraints, deadline, simplify=False)
    return _compile(objective, constraints, deadline, simplify=True)


class _LazyConstraints(IndexedConstraint):
    """Hands the compiler the constraints of an iterator, without taking them from their model."""

    rows: Iterator[ConstraintData]

    def values(self, sort: Any = None) -> Iterator[ConstraintData]:
        return self.rows


def _compile(objective: Any, constraints: list[tuple[Any, Any]], deadline: float, *, simplify: bool) -> Reading:
    """Run Pyomo's compiler on pairs of a constraint and the binary that switches it, or None."""
    flat = pyo.ConcreteModel()
    flat.cost = pyo.Objective(expr=_simplified(objective.expr, objective) if simplify else objective.expr)
    flat.cost.sense = objective.sense
    # The compiler drops the columns that nothing uses, so a second objective uses the binaries.
    flat.switches = pyo.Objective(expr=sum(binary for _, binary in constraints if binary is not None))
    flat.dummy = pyo.Var()  # A term in this hides from the compiler that a row is constant.
    origins = {}

    def rows() -> Iterator[ConstraintData]:
        for count, (constraint, binary) in enumerate(constraints, start=1):
            if count % _ROWS_PER_CLOCK_CHECK == 0 and time.monotonic() > deadline:
                raise TimeoutError
            if simplify:
                lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
                body = _simplified(body, constraint) + flat.dummy
                row = ConstraintData((-math.inf if lower is None else lower, body, upper))
            else:
                row = constraint if constraint.active and binary is None else ConstraintData(constraint.expr)
            origins[row] = constraint, binary
            yield row

    flat.constraints = _LazyConstraints(pyo.Any)
    flat.constraints.rows = rows()
    form = LinearStandardFormCompiler().write(flat, format=StandardFormFormat.MIXED_STANDARD_FORM)
    if not all(np.isfinite(numbers).all() for numbers in (form.A.data, form.rhs, form.c.data, form.c_offset)):
        raise FloatingPointError
    return _reading(form, [origins[row.constraint] for row in form.rows], flat.dummy)


def _simplified(expression: Any, owner: Any) -> Any:
    """Return the expression as a sum of terms in its free variables and a constant."""
    terms = generate_standard_repn(expression, quadratic=False)
    if terms.nonlinear_expr is not None:
        raise InputError(f"{owner.name} is not linear. Rewrite it with linear terms.")
    if not math.isfinite(sum(terms.linear_coefs, terms.constant)):
        raise InputError(f"{owner.name} holds NaN or infinity. Give it finite numbers.")
    if any(variable.parent_component() is None for variable in terms.linear_vars):
        raise InputError(f"{owner.name} uses a variable that was deleted. Write it again with the model's variables.")
    return pyo.quicksum(map(operator.mul, terms.linear_coefs, terms.linear_vars), terms.constant)


def _reading(form: Any, origins: list[tuple[Any, Any]], dummy: VarData) -> Reading:
    """Sort the compiler's rows, given the constraint and binary of each, into plain, switched and constant ones."""
    kept = [column for column, variable in enumerate(form.columns) if variable is not dummy]
    variables, coefficients = [form.columns[column] for column in kept], sparse.csr_array(form.A[:, kept])
    lowest, highest, integer = _domains(variables)
    column_of = {id(variable): column for column, variable in enumerate(variables)}
    switches = np.array([-1 if binary is None else column_of[id(binary)] for _, binary in origins], dtype=int)
    sides = np.array([row.bound_type for row in form.rows])
    lower = np.where(sides == BoundType.UPPER, -math.inf, form.rhs)
    upper = np.where(sides == BoundType.LOWER, math.inf, form.rhs)
    plain, constant = switches < 0, np.diff(coefficients.indptr) == 0
    violated = constant & ((lower > _ROUND_OFF) | (upper < -_ROUND_OFF))
    highest[switches[violated & ~plain]] = 0

    contradiction = None
    for row in np.flatnonzero(violated & plain):
        contradiction = f"{origins[row][0].name} has no free variable, and does not hold."
    for column in np.flatnonzero(lowest > highest):
        contradiction = f"No value lies within the bounds of {variables[column].name}."
    above, below = (np.flatnonzero(~plain & ~constant & np.isfinite(side)) for side in (upper, lower))
    limits = np.r_[upper[above], -lower[below]]
    switched = sparse.csr_array(sparse.vstack([coefficients[above], -coefficients[below]]))
    matrix = Matrix(
        cost=form.c.toarray()[0, kept],
        offset=float(form.c_offset[0]),
        lower=lowest,
        upper=highest,
        integer=integer,
        rows=Rows(coefficients, lower, upper).select(plain & ~constant),
        switched=Rows(switched, np.full_like(limits, -math.inf), limits),
        switches=switches[np.r_[above, below]],
    )
    return Reading(matrix, variables, contradiction)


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
