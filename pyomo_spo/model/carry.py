"""``carry=`` and ``counted=``: what one sample leaves to the next, and the part of its objective that is realised."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr.expr_common import ExpressionType

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.lp.program import Affine, Program
from pyomo_spo.model.components import Entry, named_entries, walk
from pyomo_spo.model.reader import Reader, finite_number

_FORM = "Pass carry=[(m.initial, m.level[23])]: pairs of a mutable Param and what it takes after each sample."


@dataclass(frozen=True, eq=False)
class Carry:
    """The k *states* are the entries of the last ``params`` among the given Params."""

    params: int
    first: Array
    """(k,) their values in the model, at which a run begins."""
    forms: Program
    """Linear forms in the variables: ``usage`` has the next value of each state, and ``known`` the realised cost."""
    is_partial: bool
    """Whether that is only a part of the objective."""


def carried_entries(carry: Any) -> list[list[tuple[Entry, Any]]]:
    """For each carried Param, its entries with the expression that each takes."""
    is_one_pair = isinstance(carry, tuple) and len(carry) == 2 and hasattr(carry[0], "ctype")
    pairs = [carry] if is_one_pair else [] if carry is None else carry
    if not isinstance(pairs, Sequence) or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InputError(f"carry is not a list of pairs. {_FORM}")
    params: dict[int, dict[Any, tuple[Entry, Any]]] = {}
    for param, source in pairs:
        entries = named_entries(param, "carry")
        is_indexed = getattr(source, "is_indexed", bool)()
        if is_indexed != param.is_indexed() or (is_indexed and set(source.index_set()) != set(param.index_set())):
            raise InputError(
                f"carry pairs {param.name} with {source}, whose index differs. Pair their entries one by one."
            )
        for entry in entries:
            if entry.key in (known := params.setdefault(id(entry.component), {})):
                raise InputError(f"carry names {entry.address.name} twice. Keep one pair.")
            if entry.data is None or entry.data(exception=False) is None:
                raise InputError(
                    f"The carried {entry.address.name} has no value. Give it the state at which a run begins."
                )
            known[entry.key] = entry, source[entry.address.index] if is_indexed else source
    return [list(entries.values()) for entries in params.values()]


def _linear_form(expression: Any, where: str, position: Mapping[int, int], reader: Reader, sense: int = 1) -> Affine:
    if not getattr(expression, "is_potentially_variable", bool)() and not reader.is_given_in(expression):
        raise InputError(
            f"{where} is {expression!r}, which has no Var. Pass a Var or a linear expression of the model."
        )
    if getattr(expression, "is_indexed", bool)() or expression.is_expression_type(ExpressionType.RELATIONAL):
        raise InputError(f"{where} is not one linear expression. Pass a single Expression, such as a sum.")
    reader.scan(walk(expression), where)
    terms = reader.expand(expression, where)
    if strangers := [variable.name for variable in terms.linear_vars if id(variable) not in position]:
        raise InputError(f"{where} holds {listing(strangers)}, which the model never uses. Use this model's own Vars.")
    if any(terms.quadratic_coefs):
        raise InputError(f"{where} is not linear. Define it by a Var and linear rows.")
    pairs = zip(terms.linear_vars, terms.linear_coefs, strict=True)
    found = sorted((position[id(variable)], sense * finite_number(a, where)) for variable, a in pairs if a)
    return Affine(tuple(found), sense * finite_number(terms.constant, where))


def read_carry(
    carried: list[list[tuple[Entry, Any]]],
    counted: Any,
    whole: Affine,
    sense: int,
    position: Mapping[int, int],
    reader: Reader,
) -> Carry:
    """Without ``counted``, the ``whole`` objective is realised. ``position`` has that of each variable, by its id."""
    pairs = [pair for param in carried for pair in param]
    states = [_linear_form(source, f"What {entry.address.name} takes", position, reader) for entry, source in pairs]
    realised = whole if counted is None else _linear_form(counted, "counted", position, reader, sense)
    forms = Program((), (), tuple(entry.address.name for entry, _ in pairs), tuple(states), realised)
    return Carry(
        len(carried), np.array([float(pyo.value(entry.data)) for entry, _ in pairs]), forms, counted is not None
    )
