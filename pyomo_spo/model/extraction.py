"""Read a Pyomo block into an exact program, without changing it. Maximisation is flipped here."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.common.numeric_types import native_types
from pyomo.core.expr import RangedExpression
from pyomo.core.expr.visitor import replace_expressions

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import listing
from pyomo_spo.lp.program import Affine, Program, Row, Variable
from pyomo_spo.model.carry import carried_entries, read_carry
from pyomo_spo.model.components import Address, Entry, columns_of, entries_in, root_of, walk
from pyomo_spo.model.end_value_block import END_VALUE
from pyomo_spo.model.expansion import nonlinear
from pyomo_spo.model.expressions import check_expression
from pyomo_spo.model.formula import Formula, Number, apply
from pyomo_spo.model.given import GivenParam
from pyomo_spo.model.lower_level import LowerLevel, Total
from pyomo_spo.model.penalties import read_penalties
from pyomo_spo.model.predicted import Predicted
from pyomo_spo.model.proportions import in_proportion
from pyomo_spo.model.reader import Reader, finite_number
from pyomo_spo.model.repeats import repeating_rows
from pyomo_spo.model.roles import UNBOUNDED, Roles
from pyomo_spo.model.rows import active_rows, names_of, rows_outside
from pyomo_spo.model.signed_totals import SignedTotal
from pyomo_spo.model.structure import only_objective
from pyomo_spo.model.totals import Substituted, substitute_totals

# A row of fixed variables may miss its bound by what a solver that produced those values would allow.
_CONSTANT_ROW_TOLERANCE = 1e-6
_ZERO, _SCRATCH = Fraction(0), "_c"

Positions = Mapping[int, int]
"""The position of each variable, by its id."""


def _affine(terms: Mapping[int | None, Fraction], sense: int = 1) -> Affine:
    if sense < 0:
        terms = {j: -value for j, value in terms.items()}
    return Affine(
        tuple(sorted((j, value) for j, value in terms.items() if j is not None and value)), terms.get(None, _ZERO)
    )


def _row(constraint: Any, name: str, position: Positions, reader: Reader, *, is_kept: bool) -> Row | None:
    """None for a row that says nothing, unless it ``is_kept`` for its right-hand side or its penalty."""
    where = f"The constraint {name}"
    ranged = isinstance(constraint.expr, RangedExpression)
    lower, body, upper = constraint.expr.args if ranged else constraint.to_bounded_expression()
    if any(not reader.is_fixed(side, where) for side in (lower, upper)):
        raise InputError(f"{where} is a range with variables in its bounds. Write it as two constraints.")
    repn = reader.expand(body, where)
    for (first, second), value in zip(repn.quadratic_vars, repn.quadratic_coefs, strict=True):
        if value:
            raise nonlinear(where, f"{first.name}*{second.name}")
    pairs = zip(repn.linear_vars, repn.linear_coefs, strict=True)
    terms = _affine({position[id(variable)]: finite_number(value, where) for variable, value in pairs}).terms
    constant = finite_number(repn.constant, where)
    low, high = reader.side(lower, -math.inf, where), reader.side(upper, math.inf, where)
    if constant:
        low, high = (None if side is None else side - constant for side in (low, high))
    if low is None and high is None:
        return None
    if terms or is_kept or isinstance(low, Formula) or isinstance(high, Formula):
        return Row(name, terms, low, high)
    if float(max(low or 0, -(high or 0))) > _CONSTANT_ROW_TOLERANCE * max(1.0, abs(float(constant))):
        raise InputError(
            f"The lower level is infeasible: the constraint {name} has no free variable and does "
            "not hold. Check its Params and the values of its fixed variables."
        )
    return None


def _objective(
    objective: Any, expression: Any, costs: list[Entry], used: set[int], position: Positions, reader: Reader
) -> tuple[tuple[Affine, ...], Affine, dict[int, Number]]:
    """Split the objective into what each cost multiplies, the known terms, and the cost Vars' present coefficients."""
    where = f"The objective {objective.name}"
    # Scratch variables stand in for the cost Params, which need no values, and 0 for fixed cost Vars,
    # which would otherwise fold into the constant.
    scratch = pyo.Var(range(len(costs)), name=_SCRATCH)
    scratch.construct()
    stand_ins, cost_of, named = dict[int, Any](), dict[int, int](), set[int]()
    usage: list[dict[int | None, Fraction]] = [{} for _ in costs]
    for i, (entry, stand_in) in enumerate(zip(costs, scratch.values(), strict=True)):
        if id(entry.data) not in used:
            continue
        is_variable = entry.component.ctype is pyo.Var
        if is_variable and entry.data.fixed:
            usage[i][None] = finite_number(entry.data.value, entry.address.name)
            stand_ins[id(entry.data)] = 0
        elif is_variable:
            usage[i][position[id(entry.data)]] = Fraction(1)
            named.add(id(entry.data))
        else:
            stand_ins[id(entry.data)], cost_of[id(stand_in)] = stand_in, i

    def name_of(variable: Any) -> str:
        return costs[cost_of[id(variable)]].address.name if id(variable) in cost_of else variable.name

    def add(cost: Any, place: int | None, value: Any) -> None:
        terms, number = usage[cost_of[id(cost)]], finite_number(value, where)
        terms[place] = terms[place] + number if place in terms else number

    try:
        repn = reader.expand(replace_expressions(expression, stand_ins) if stand_ins else expression, where)
    except InputError as error:
        # A nonlinear term is spelt with the scratch variables.
        text = re.sub(rf"\b{_SCRATCH}\[(\d+)\]", lambda match: costs[int(match[1])].address.name, str(error))
        raise InputError(text) from None
    known: dict[int | None, Fraction] = {None: finite_number(repn.constant, where)}
    prices: dict[int, Number] = {position[variable]: _ZERO for variable in named}
    for variable, value in zip(repn.linear_vars, repn.linear_coefs, strict=True):
        if id(variable) in cost_of:
            add(variable, None, value)
        elif id(variable) not in named:
            known[position[id(variable)]] = finite_number(value, where)
        elif isinstance(value, Formula) or math.isfinite(value):
            prices[position[id(variable)]] = finite_number(value, where)
    for pair, value in zip(repn.quadratic_vars, repn.quadratic_coefs, strict=True):
        cost, variable = pair if id(pair[0]) in cost_of else pair[::-1]
        if not value:
            continue
        if id(cost) not in cost_of or id(variable) in cost_of:
            raise nonlinear(where, f"{name_of(cost)}*{name_of(variable)}")
        if id(variable) in named:
            raise InputError(
                f"cost= names both {variable.name} and its coefficient {name_of(cost)}. Name only one of them."
            )
        add(cost, position[id(variable)], value)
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


def _variable(variable: Any, name: str, extra: tuple[float, float], reader: Reader) -> Variable:
    if variable.fixed:
        value = finite_number(variable.value, name)
        return Variable(name, value, value, integer=False)
    integer = variable.is_integer()
    if not (integer or variable.is_continuous()):
        raise InputError(
            f"The domain of {name}, {variable.domain}, is neither an interval nor a range of integers. "
            "Model its values with binary variables."
        )
    where = f"the bounds of {name}"
    declared = variable.lower, variable.upper
    for side in (side for side in declared if type(side) not in native_types):
        reader.scan(walk(side), where)
    pairs = [declared] if extra is UNBOUNDED else [declared, extra]
    low = _tightest([reader.side(side, -math.inf, where) for side, _ in pairs], integer, lower=True)
    high = _tightest([reader.side(side, math.inf, where) for _, side in pairs], integer, lower=False)
    if isinstance(low, Fraction) and isinstance(high, Fraction) and low > high:
        raise InputError(f"The lower level is infeasible: no value lies within {where}. Widen them.")
    return Variable(name, low, high, integer)


def _in_declared_order(variables: Mapping[int, Any], block: Any) -> list[Any]:
    declared = {id(variable): variable for variable in entries_in(root_of(block), pyo.Var) if id(variable) in variables}
    return list((declared | dict(variables)).values())


def _check_used(objective: Any, costs: list[Entry], used: set[int]) -> None:
    in_use = {id(entry.component) for entry in costs if id(entry.data) in used}
    unused = {id(e.component): e.component.name for e in costs if id(e.component) not in in_use}
    if unused:
        raise InputError(
            f"The objective {objective.name} never uses {listing(unused.values())}. Name this model's own cost "
            "Param. A Param that was initialised from it is a frozen copy: make that an Expression instead. "
            "A total that stands between them must be defined by one equality, and be in no other row or bound."
        )


def _check_varying(block: Any, keyword: str, entries: list[Entry], reader: Reader) -> None:
    if unused := dict.fromkeys(entry.component.name for entry in entries if id(entry.component) not in reader.varying):
        raise InputError(
            f"{keyword}= names {listing(unused)}, which {block.name} never uses. Name this model's own Param. A Param "
            "or a bound that was set from its value is a frozen copy: use the Param itself there."
        )


def _check_counted(counted: Any, cost_vars: list[Entry], penalties: Mapping[str, float]) -> None:
    if counted is not None and cost_vars:
        raise InputError("counted= would keep the present costs of the Vars in cost=. Put them in a mutable Param.")
    if counted is not None and penalties:
        raise InputError("counted= cannot say which slacks of penalty= are realised. Write those into the model.")


def _cautions(block: Any, variables: list[Any], repeating: list[str]) -> Iterator[str]:
    if repeating:
        yield (
            f"The objective's coefficients of the Vars in cost= also stand in {listing(repeating)}. They stay frozen "
            "there, and only the objective's follow the prediction. Deactivate a row that should not hold as it is now."
        )
    if block is not root_of(block) and (outside := rows_outside(block, ComponentSet(variables))):
        yield (
            f"The decisions ignore {listing(outside)}, outside {block.name}, though its variables stand there. "
            "Move what must hold into the block, or pass the whole model."
        )


def _scan(block: Any, objective: Any, costs: list[Entry], reader: Reader) -> tuple[Substituted, list[str], set[int]]:
    """Check and scan every expression. Returns them without totals, the rows' names, and the ids of the used costs."""
    rows, root, sound = active_rows(block), root_of(block), set[int]()
    walked = {id(row): (name, walk(row.expr)) for row, name in zip(rows, names_of(rows), strict=True)}
    for name, nodes in walked.values():
        check_expression(nodes, f"The constraint {name}", root, sound)
    check_expression(nodes := walk(objective.expr), f"The objective {objective.name}", root, sound)
    substituted = Substituted(objective.expr, rows, [], [])
    # Totals lead to costs that the objective lacks, or that stand in rows.
    in_rows = any(id(leaf) in reader.cost_of for _, each in walked.values() for leaf in each.params + each.variables)
    if in_rows:
        substituted = substitute_totals(objective, rows, ComponentSet(e.data for e in costs if e.data is not None))
        nodes = walk(substituted.expression)
    for name, each in (walked[id(row)] for row in substituted.rows):
        reader.scan(each, f"the constraint {name}")
    used = {id(leaf) for leaf in nodes.params + nodes.variables if id(leaf) in reader.cost_of}
    _check_used(objective, costs, used)
    reader.scan(nodes, f"the objective {objective.name}", is_objective=True)
    return substituted, [walked[id(row)][0] for row in substituted.rows], used


def extract(block: Any, roles: Roles) -> LowerLevel:
    """Read ``block``. Its objective is affine in the costs; or with a recourse, what is predicted is in formulas."""
    objective = only_objective(block)
    if objective.parent_block().component(END_VALUE) is not None:
        raise InputError("The model holds an end value, which would count. Call set_end_value(model, None) first.")
    named_costs, forecasts = roles.predicted()
    carried, penalties = carried_entries(roles.carry), read_penalties(block, roles.penalty)
    params = roles.given_by_param(named_costs, forecasts, [entry for param in carried for entry, _ in param])
    known_entries, predicted = [entry for entries in params for entry in entries], named_costs + forecasts
    staged = Predicted(named_costs, forecasts, len(known_entries)) if roles.has_recourse else None
    costs = named_costs if staged is None else staged.cost_vars
    reader = Reader(costs, dict(enumerate(known_entries)) | ({} if staged is None else staged.leaves))
    substituted, row_names, used = _scan(block, objective, costs, reader)
    signed = substituted.signed()
    for total, expression in signed:
        reader.scan(walk(expression), f"the total {total.name}", is_objective=True)

    variables, extra_bounds = _in_declared_order(reader.variables, block), roles.extra_bounds(block)
    addresses, position = Address.of_entries(variables), {id(variable): j for j, variable in enumerate(variables)}
    declared = tuple(
        _variable(variable, address.name, extra_bounds.get(variable, UNBOUNDED) if extra_bounds else UNBOUNDED, reader)
        for variable, address in zip(variables, addresses, strict=True)
    )
    usage, known, prices = _objective(objective, substituted.expression, costs, used, position, reader)
    kept = {*penalties, *(entry.address.name for entry in forecasts)}
    rows = [
        (source, row)
        for source, name in zip(substituted.rows, row_names, strict=True)
        if (row := _row(source, name, position, reader, is_kept=name in kept)) is not None
    ]
    for entries in params[len(params) - len(carried) :]:
        _check_varying(block, "carry", entries, reader)
    program = Program(declared, tuple(row for _, row in rows), tuple(e.address.name for e in costs), usage, known)
    if staged is not None:
        _check_varying(block, "cost", [entry for entry in named_costs if entry.address.ctype is pyo.Param], reader)
        _check_varying(block, "uncertain", [e for e in forecasts if e.address.ctype is not pyo.Constraint], reader)
        for total, _ in signed:
            raise InputError(
                f"cost= names Vars whose costs stand in the total {total.name}, which has a sign bound. With commit=, "
                "put those costs in a mutable Param and name that, or declare the total within=Reals."
            )
    # Where Vars are named as the cost, a total keeps their present coefficients, as every row does.
    cost_params = {id(entry.data) for entry in costs if entry.data is not None and entry.component.ctype is pyo.Param}
    signed_forms = {
        total.name: _objective(objective, int(objective.sense) * expression, costs, cost_params, position, reader)[:2]
        for total, expression in signed
    }

    two_stage, carry, present = None, None, dict[int, float]()
    if staged is None:
        program, unused = in_proportion(program), frozenset(i for i, e in enumerate(costs) if id(e.data) not in used)
    else:
        priced = ComponentSet(e.data for e in named_costs if e.data is not None and e.address.ctype is pyo.Param)
        totals = substitute_totals(objective, substituted.rows, priced).totals if roles.commit is None else []
        committed = roles.committed(position, {id(total) for total, _ in totals})
        program, two_stage, present = staged.read(program, committed, penalties)
        unused = two_stage.unused
    if roles.runs_in_order:
        _check_counted(roles.counted, costs, penalties)
        carry = read_carry(carried, roles.counted, program.known, int(objective.sense), position, reader)
        forms = (number for form in carry.forms.usage for number in (form.constant, *(a for _, a in form.terms)))
        unused -= {k - len(known_entries) for f in forms if isinstance(f, Formula) for k in f.entries()}
    _check_varying(block, "given", known_entries, reader)
    return LowerLevel(
        symbolic=program,
        sense=int(objective.sense),
        costs=replace(columns_of(predicted), optional=unused),
        cost_addresses=tuple(entry.address for entry in predicted),
        variable_addresses=tuple(addresses),
        objective_address=Address.of_entry(objective),
        frozen=tuple(param.name for param in reader.frozen.values()),
        other_roles={
            "variable_bounds": {variable.name: extra for variable, extra in extra_bounds.items()},
            "penalty": penalties or None,
        },
        given=tuple(map(GivenParam.of, params)),
        totals=tuple(Total(Address.of_entry(total), Address.of_entry(row)) for total, row in substituted.totals),
        cautions=tuple(_cautions(block, variables, repeating_rows(objective, prices, variables, rows))),
        two_stage=two_stage,
        signed_totals=tuple(SignedTotal.of(name, program, *forms) for name, forms in signed_forms.items()),
        named_costs=len(named_costs),
        present=present,
        carry=carry,
    )
