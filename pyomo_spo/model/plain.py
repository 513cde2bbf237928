"""A lower level as plain data, for pickles. What can be derived is left out, and derived again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.data.pickles import picklable, plain_columns, read_columns
from pyomo_spo.lp.program import Affine, Program, Row, Terms, Variable
from pyomo_spo.model.carry import Carry
from pyomo_spo.model.components import Address
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.formula import Formula, Number
from pyomo_spo.model.given import GivenParam
from pyomo_spo.model.lower_level import LowerLevel, Total
from pyomo_spo.model.signed_totals import SignedTotal
from pyomo_spo.model.template import Template
from pyomo_spo.model.two_stage import read_two_stage

_ALREADY_PLAIN = "sense", "frozen", "other_roles", "named_costs", "present"
"""The fields that go as they are. One that an older pickle lacks gets its default."""


def _plain_number(number: Number) -> Any:
    """A formula becomes the pair of its operation and its arguments."""
    if hasattr(number, "operation"):
        return number.operation, tuple(map(_plain_number, number.arguments))
    return number


def _read_number(plain: Any) -> Number:
    return Formula(plain[0], tuple(map(_read_number, plain[1]))) if isinstance(plain, tuple) else plain


def _plain_program(program: Program) -> dict[str, Any]:
    def terms(pairs: Terms) -> list[tuple[int, Any]]:
        return [(j, _plain_number(a)) for j, a in pairs]

    def sides(item: Row | Variable) -> tuple[Any, Any]:
        return _plain_number(item.lower), _plain_number(item.upper)

    return {
        "variables": [(variable.name, sides(variable), variable.integer) for variable in program.variables],
        "rows": [(row.name, terms(row.terms), sides(row)) for row in program.rows],
        "costs": program.costs,
        "objective": [(terms(form.terms), _plain_number(form.constant)) for form in (*program.usage, program.known)],
    }


def _read_program(plain: Mapping[str, Any]) -> Program:
    def terms(pairs: Any) -> Terms:
        return tuple((j, _read_number(a)) for j, a in pairs)

    variables = [
        Variable(name, _read_number(lower), _read_number(upper), integer)
        for name, (lower, upper), integer in plain["variables"]
    ]
    rows = [Row(name, terms(pairs), *map(_read_number, sides)) for name, pairs, sides in plain["rows"]]
    *usage, known = (Affine(terms(pairs), _read_number(constant)) for pairs, constant in plain["objective"])
    return Program(tuple(variables), tuple(rows), plain["costs"], tuple(usage), known)


def _plain_address(address: Address) -> tuple[Any, ...]:
    return tuple((name, picklable(index)) for name, index in address.path), address.name, address.ctype.__name__


def _read_addresses(plain: Any) -> tuple[Address, ...]:
    return tuple(Address(path, name, getattr(pyo, ctype)) for path, name, ctype in plain)


def plain_level(level: LowerLevel) -> dict[str, Any]:
    """``level`` as numbers, text, labels and arrays."""
    recourse = None
    if (model := level.two_stage) is not None:
        recourse = (
            model.committed.tolist(),
            (model.domains.bounds, model.domains.steps, model.domains.members),
            dict(model.penalties),
        )
    return {
        **{name: getattr(level, name) for name in _ALREADY_PLAIN},
        "program": _plain_program(level.symbolic),
        "costs": plain_columns(level.costs),
        "cost_addresses": list(map(_plain_address, level.cost_addresses)),
        "variable_addresses": list(map(_plain_address, level.variable_addresses)),
        "objective_address": _plain_address(level.objective_address),
        "given": [(p.name, plain_columns(p.columns), list(map(_plain_address, p.addresses))) for p in level.given],
        "totals": [(_plain_address(total.variable), _plain_address(total.row)) for total in level.totals],
        "signed_totals": [(total.name, _plain_program(total.template.symbolic)) for total in level.signed_totals],
        "recourse": recourse,
        "carry": None if level.carry is None else {**vars(level.carry), "forms": _plain_program(level.carry.forms)},
    }


def read_level(plain: Mapping[str, Any]) -> LowerLevel:
    """The inverse of ``plain_level``."""
    program, costs, two_stage = _read_program(plain["program"]), read_columns(plain["costs"]), None
    given = tuple(GivenParam(name, read_columns(columns), _read_addresses(at)) for name, columns, at in plain["given"])
    if plain["recourse"] is not None:
        (committed, domains, penalties), entries = plain["recourse"], sum(len(param.columns) for param in given)
        two_stage = read_two_stage(program, entries, costs.names, np.array(committed), Domains(*domains), penalties)
    return LowerLevel(
        **{name: plain[name] for name in _ALREADY_PLAIN if name in plain},
        symbolic=program,
        costs=costs,
        cost_addresses=_read_addresses(plain["cost_addresses"]),
        variable_addresses=_read_addresses(plain["variable_addresses"]),
        objective_address=_read_addresses([plain["objective_address"]])[0],
        given=given,
        totals=tuple(Total(*_read_addresses(total)) for total in plain["totals"]),
        two_stage=two_stage,
        carry=plain["carry"] and Carry(**{**plain["carry"], "forms": _read_program(plain["carry"]["forms"])}),
        signed_totals=tuple(SignedTotal(name, Template.of(_read_program(p))) for name, p in plain["signed_totals"]),
    )
