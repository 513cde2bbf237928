"""Read a Pyomo block into an exact program, without changing it. Maximisation is flipped here."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.expr import RangedExpression
from pyomo.core.expr.visitor import replace_expressions

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import listing
from pyomo_spo.lp.program import Affine, Program, Row, Variable
from pyomo_spo.model.components import Address, Entry, columns_of, entries_in, leaves_of, root_of
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.expansion import nonlinear
from pyomo_spo.model.expressions import check_expression
from pyomo_spo.model.formula import Formula, Number, apply
from pyomo_spo.model.given import GivenParam
from pyomo_spo.model.lower_level import LowerLevel, Total
from pyomo_spo.model.proportions import in_proportion
from pyomo_spo.model.reader import Reader, finite_number
from pyomo_spo.model.repeats import repeating_rows
from pyomo_spo.model.roles import UNBOUNDED, Roles
from pyomo_spo.model.rows import active_rows, rows_outside
from pyomo_spo.model.signed_totals import SignedTotal
from pyomo_spo.model.structure import only_objective
from pyomo_spo.model.totals import substitute_totals
from pyomo_spo.model.two_stage import committed_positions, read_two_stage

# A row of fixed variables may miss its bound by what a solver that produced those values would allow.
_CONSTANT_ROW_TOLERANCE = 1e-6


def _affine(terms: Mapping[int | None, Fraction], sense: int = 1) -> Affine:
    linear = sorted((j, sense * value) for j, value in terms.items() if j is not None and value)
    return Affine(tuple(linear), sense * terms.get(None, Fraction(0)))


def _row(constraint: Any, position: ComponentMap, reader: Reader) -> Row | None:
    where = f"The constraint {constraint.name}"
    ranged = isinstance(constraint.expr, RangedExpression)
    lower, body, upper = constraint.expr.args if ranged else constraint.to_bounded_expression()
    if any(not reader.is_fixed(side, where) for side in (lower, upper)):
        raise InputError(f"{where} is a range with variables in its bounds. Write it as two constraints.")
    repn = reader.expand(body, where)
    for (first, second), value in zip(repn.quadratic_vars, repn.quadratic_coefs, strict=True):
        if value:
            raise nonlinear(where, f"{first.name}*{second.name}")
    pairs = zip(repn.linear_vars, repn.linear_coefs, strict=True)
    terms = _affine({position[variable]: finite_number(value, where) for variable, value in pairs}).terms
    constant = finite_number(repn.constant, where)
    low, high = reader.side(lower, -math.inf, where), reader.side(upper, math.inf, where)
    low, high = (None if side is None else side - constant for side in (low, high))
    if low is None and high is None:
        return None
    if terms or isinstance(low, Formula) or isinstance(high, Formula):
        return Row(constraint.name, terms, low, high)
    if float(max(low or 0, -(high or 0))) > _CONSTANT_ROW_TOLERANCE * max(1.0, abs(float(constant))):
        raise InputError(
            f"The lower level is infeasible: the constraint {constraint.name} has no free variable and does "
            "not hold. Check its Params and the values of its fixed variables."
        )
    return None


def _objective(
    objective: Any, expression: Any, costs: list[Entry], used: ComponentSet, position: ComponentMap, reader: Reader
) -> tuple[tuple[Affine, ...], Affine, dict[int, Number]]:
    """Split the objective into what each cost multiplies, the known terms, and the cost Vars' present coefficients."""
    where = f"The objective {objective.name}"
    # Scratch variables stand in for the cost Params, which need no values, and for fixed cost Vars,
    # which would otherwise fold into the constant.
    stand_ins, cost_of, named = {}, ComponentMap(), ComponentSet()
    usage: list[dict[int | None, Fraction]] = [defaultdict(Fraction) for _ in costs]
    for i, entry in enumerate(costs):
        if entry.data is None or entry.data not in used:
            continue
        is_variable = entry.component.ctype is pyo.Var
        if is_variable and entry.data.fixed:
            usage[i][None] = finite_number(entry.data.value, entry.address.name)
            stand_ins[id(entry.data)] = 0
        elif is_variable:
            usage[i][position[entry.data]] = Fraction(1)
            named.add(entry.data)
        else:
            stand_in = stand_ins[id(entry.data)] = pyo.Var(name=entry.address.name)
            stand_in.construct()
            cost_of[stand_in] = i
    repn = reader.expand(replace_expressions(expression, stand_ins), where)
    known: dict[int | None, Fraction] = {None: finite_number(repn.constant, where)}
    prices: dict[int, Number] = {position[variable]: Fraction(0) for variable in named}
    for variable, value in zip(repn.linear_vars, repn.linear_coefs, strict=True):
        if variable in cost_of:
            usage[cost_of[variable]][None] += finite_number(value, where)
        elif variable not in named:
            known[position[variable]] = finite_number(value, where)
        elif isinstance(value, Formula) or math.isfinite(value):
            prices[position[variable]] = finite_number(value, where)
    for pair, value in zip(repn.quadratic_vars, repn.quadratic_coefs, strict=True):
        cost, variable = pair if pair[0] in cost_of else pair[::-1]
        if not value:
            continue
        if cost not in cost_of or variable in cost_of:
            raise nonlinear(where, f"{cost.name}*{variable.name}")
        if variable in named:
            raise InputError(
                f"cost= names both {variable.name} and its coefficient {cost.name}. Name only one of them."
            )
        usage[cost_of[cost]][position[variable]] += finite_number(value, where)
    sense = int(objective.sense)
    return tuple(_affine(terms, sense) for terms in usage), _affine(known, sense), prices


def _tightest(sides: Sequence[Number | None], integer: bool, *, lower: bool) -> Number | None:
    bounds = [side for side in sides if side is not None]
    if not bounds:
        return None
    if any(isinstance(bound, Formula) for bound in bounds):
        formula = apply("max" if lower else "min", *bounds) if len(bounds) > 1 else bounds[0]
        return apply("whole above" if lower else "whole below", formula) if integer else formula
    bound = max(bounds) if lower else min(bounds)
    return Fraction(math.ceil(bound) if lower else math.floor(bound)) if integer else bound


def _variable(variable: Any, extra: tuple[float, float], reader: Reader) -> Variable:
    name = variable.name
    if variable.fixed:
        value = finite_number(variable.value, name)
        return Variable(name, value, value, integer=False)
    if not (variable.is_integer() or variable.is_continuous()):
        raise InputError(
            f"The domain of {name}, {variable.domain}, is neither an interval nor a range of integers. "
            "Model its values with binary variables."
        )
    where = f"the bounds of {name}"
    for side in (variable.lower, variable.upper):
        reader.scan(side, where)
    pairs = [(variable.lower, variable.upper), extra]
    low = _tightest([reader.side(side, -math.inf, where) for side, _ in pairs], variable.is_integer(), lower=True)
    high = _tightest([reader.side(side, math.inf, where) for _, side in pairs], variable.is_integer(), lower=False)
    if isinstance(low, Fraction) and isinstance(high, Fraction) and low > high:
        raise InputError(f"The lower level is infeasible: no value lies within {where}. Widen them.")
    return Variable(name, low, high, variable.is_integer())


def _in_declared_order(variables: ComponentSet, block: Any) -> list[Any]:
    declared = entries_in(root_of(block), pyo.Var)
    ordered = ComponentSet(variable for variable in declared if variable in variables)
    ordered.update(variables)
    return list(ordered)


def _check_used(objective: Any, costs: list[Entry], used: ComponentSet) -> None:
    in_use = {id(entry.parent_component()) for entry in used}
    unused = {id(e.component): e.component.name for e in costs if id(e.component) not in in_use}
    if unused:
        raise InputError(
            f"The objective {objective.name} never uses {listing(unused.values())}. Name this model's own cost "
            "Param. A Param that was initialised from it is a frozen copy: make that an Expression instead. "
            "A total that stands between them must be defined by one equality, and be in no other row or bound."
        )


def _check_varying(block: Any, keyword: str, entries: list[Entry], reader: Reader) -> None:
    if unused := dict.fromkeys(entry.component.name for entry in entries if entry.component not in reader.varying):
        raise InputError(
            f"{keyword}= names {listing(unused)}, which {block.name} never uses. Name this model's own Param. A Param "
            "or a bound that was set from its value is a frozen copy: use the Param itself there."
        )


def _cautions(block: Any, variables: ComponentSet, repeating: list[str]) -> Iterator[str]:
    if repeating:
        yield (
            f"The objective's coefficients of the Vars in cost= also stand in {listing(repeating)}. They stay frozen "
            "there, and only the objective's follow the prediction. Deactivate a row that should not hold as it is now."
        )
    if outside := rows_outside(block, variables):
        yield (
            f"The decisions ignore {listing(outside)}, outside {block.name}, though its variables stand there. "
            "Move what must hold into the block, or pass the whole model."
        )


def extract(block: Any, roles: Roles) -> LowerLevel:
    """Read ``block``, whose objective is affine in the costs, or whose right-hand sides in the uncertain entries."""
    objective = only_objective(block)
    costs, forecasts = roles.predicted()
    params = roles.given_by_param(costs, forecasts)
    known_entries = [entry for entries in params for entry in entries]
    reader = Reader(costs, known_entries + forecasts)
    active = active_rows(block)
    for constraint in active:
        check_expression(constraint.expr, f"The constraint {constraint.name}", block)
    check_expression(objective.expr, f"The objective {objective.name}", block)
    substituted = substitute_totals(objective, active, ComponentSet(reader.cost_of))
    for constraint in substituted.rows:
        reader.scan(constraint.expr, f"the constraint {constraint.name}")
    used = ComponentSet(leaf for leaf in leaves_of(substituted.expression) if leaf in reader.cost_of)
    _check_used(objective, costs, used)
    reader.scan(substituted.expression, f"the objective {objective.name}", is_objective=True)
    signed = substituted.signed()
    for total, expression in signed:
        reader.scan(expression, f"the total {total.name}", is_objective=True)
    variables = _in_declared_order(reader.variables, block)
    extra_bounds = roles.extra_bounds(block)
    declared = tuple(_variable(variable, extra_bounds.get(variable, UNBOUNDED), reader) for variable in variables)
    position = ComponentMap((variable, j) for j, variable in enumerate(variables))
    usage, known, prices = _objective(objective, substituted.expression, costs, used, position, reader)
    # Where Vars are named as the cost, a total keeps their present coefficients, as every row does.
    cost_params = ComponentSet(entry for entry in reader.cost_of if entry.ctype is pyo.Param)
    signed_forms = {
        total.name: _objective(objective, int(objective.sense) * expression, costs, cost_params, position, reader)[:2]
        for total, expression in signed
    }
    rows = [(source, row) for source in substituted.rows if (row := _row(source, position, reader)) is not None]
    _check_varying(block, "given", known_entries, reader)
    _check_varying(block, "uncertain", forecasts, reader)
    names = tuple(entry.address.name for entry in costs)
    program = in_proportion(Program(declared, tuple(row for _, row in rows), names, usage, known))
    unused = frozenset(i for i, entry in enumerate(costs) if entry.data is None or entry.data not in used)
    two_stage, predicted = None, costs or forecasts
    if forecasts:
        uncertain_names = [entry.address.name for entry in forecasts]
        committed = committed_positions(roles.commit, position)
        two_stage = read_two_stage(program, len(known_entries), uncertain_names, committed, Domains.of(forecasts))
    return LowerLevel(
        symbolic=program,
        sense=int(objective.sense),
        costs=replace(columns_of(predicted), optional=unused if two_stage is None else two_stage.unused),
        cost_addresses=tuple(entry.address for entry in predicted),
        variable_addresses=tuple(map(Address.of_entry, variables)),
        objective_address=Address.of_entry(objective),
        frozen=tuple(param.name for param in reader.frozen),
        other_roles={"variable_bounds": {variable.name: extra for variable, extra in extra_bounds.items()}},
        given=tuple(map(GivenParam.of, params)),
        totals=tuple(Total(Address.of_entry(total), Address.of_entry(row)) for total, row in substituted.totals),
        cautions=tuple(_cautions(block, reader.variables, repeating_rows(objective, prices, variables, rows))),
        two_stage=two_stage,
        signed_totals=tuple(SignedTotal.of(name, program, *forms) for name, forms in signed_forms.items()),
    )
