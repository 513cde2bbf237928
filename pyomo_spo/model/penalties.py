"""``penalty=``: rows that may be missed at a price, as if the user had given each a slack."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.matching import read_table
from pyomo_spo.data.tables import numbers_of
from pyomo_spo.lp.program import Program, Variable
from pyomo_spo.model.components import columns_of, find_component, is_inside, named_entries

SLACK_OF = "the slack of "
_FORM = "Pass penalty={'need': 11}, keyed by the name of a Constraint or of an entry, with the price of a unit."


def read_penalties(block: Any, penalty: Any) -> dict[str, float]:
    """The price of each active row of ``block`` that ``penalty`` names, by the row's name."""
    if not isinstance(penalty, Mapping | None):
        raise InputError(f"penalty is a {type(penalty).__name__}. {_FORM}")
    prices: dict[str, float] = {}
    for key, price in (penalty or {}).items():
        found, what = find_component(block, key) if isinstance(key, str) else key, f"penalty[{str(key)!r}]"
        if getattr(found, "ctype", None) is not pyo.Constraint or not is_inside(found, block):
            raise InputError(f"penalty names {key}, which is no Constraint of {block.name}. {_FORM}")
        if not (entries := named_entries(found, "penalty")):
            raise InputError(f"penalty names {key}, which has no active row. Activate it, or leave it out.")
        if isinstance(price, Real):
            values = np.full((1, len(entries)), numbers_of(price, what))
        else:
            values = read_table(price, columns_of(entries), what).values
        if len(values) != 1 or (values <= 0).any():
            raise InputError(f"{what} must be one positive price, or one for each entry. {_FORM}")
        for entry, value in zip(entries, values[0].tolist(), strict=True):
            if prices.setdefault(entry.address.name, value) != value:
                raise InputError(f"penalty gives {entry.address.name} two prices. Name it once.")
    return prices


def with_slacks(program: Program, prices: Mapping[int, Fraction]) -> Program:
    """``program`` with further variables: a slack on each side of the rows at the positions in ``prices``."""
    variables, rows, costs = list(program.variables), list(program.rows), list(program.known.terms)
    for position, price in prices.items():
        row = rows[position]
        for side, sign in ((row.lower, 1), (row.upper, -1)):
            if side is not None:
                row = replace(row, terms=(*row.terms, (len(variables), Fraction(sign))))
                costs.append((len(variables), price))
                variables.append(Variable(SLACK_OF + row.name, Fraction(0), None, False))
        rows[position] = row
    known = replace(program.known, terms=tuple(costs))
    return replace(program, variables=tuple(variables), rows=tuple(rows), known=known)
