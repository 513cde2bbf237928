"""Turn the expressions of a model into exact numbers, and keep track of the Vars and Params that they use."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, SupportsFloat

import pyomo.environ as pyo
from pyomo.common.numeric_types import native_numeric_types, native_types
from pyomo.core.expr.visitor import evaluate_expression
from pyomo.repn import generate_standard_repn

from pyomo_spo.core.errors import InputError
from pyomo_spo.model.components import Entry, Nodes, leaves_of, stored_entry
from pyomo_spo.model.expansion import expand, nonlinear
from pyomo_spo.model.formula import Formula, Number
from pyomo_spo.model.rational import rational


def _evaluated(evaluate: Callable[[Any], Any], expression: Any, where: str) -> Any:
    try:
        return evaluate(expression)
    except InputError:
        raise
    except Exception as error:  # An ExternalFunction may raise anything.
        raise InputError(
            f"{where} cannot be evaluated: {type(error).__name__}: {error}. Check the values of its Params, and any "
            "ExternalFunction that it calls."
        ) from error


def finite_number(value: Any, where: str) -> Number:
    """``value`` as a Fraction, unless it is a Formula."""
    if isinstance(value, Formula):
        return value
    if isinstance(value, complex) or not math.isfinite(value):
        raise InputError(f"{where} holds the number {value}. Give it a finite value.")
    return rational(value)


def _has_value(param: Any) -> bool:
    """Whether a Param's entry has a value. Calling an empty scalar Param would store it in the user's model."""
    component = param.parent_component()
    is_empty_scalar = not component.is_indexed() and stored_entry(component, None) is None
    if is_empty_scalar and component.default() is pyo.Param.NoValue:
        return False
    return param(exception=False) is not None


class Reader:
    """Walks the expressions, and gathers the variables and Params that they use.

    The entries in ``given`` become formulas, which read the position that is their key.
    """

    def __init__(self, costs: list[Entry], given: Mapping[int, Entry]) -> None:
        # All are keyed by id, which is several times quicker than Pyomo's maps.
        self.cost_of = {id(entry.data): i for i, entry in enumerate(costs) if entry.data is not None}
        self.given_of = {id(entry.data): i for i, entry in given.items() if entry.data is not None}
        self.variables: dict[int, Any] = {}
        self.frozen: dict[int, Any] = {}
        self.varying: set[int] = set()

    def scan(self, nodes: Nodes, where: str, *, is_objective: bool = False) -> None:
        """Record the variables and Params among an expression's ``nodes``, and refuse those that it may not use."""
        for param in nodes.params:
            if getattr(param, "ctype", None) is not pyo.Param:
                continue
            if id(param) in self.cost_of:
                if not is_objective:
                    raise InputError(
                        f"The cost {param.name} appears in {where}, so the feasible decisions would depend on "
                        "the prediction. Costs may appear only in the objective, or in a total that is defined by "
                        "one equality and is in no other row or bound: give this use a Param of its own."
                    )
            elif id(param) in self.given_of:
                self.varying.add(id(param.parent_component()))
            elif not _has_value(param):
                raise InputError(
                    f"The Param {param.name} in {where} has no value. Set it, or list it as predicted or in given=."
                )
            elif not isinstance(param(), SupportsFloat):
                raise InputError(f"The Param {param.name} in {where} holds {param()!r}. Give it a real number.")
            else:
                self.frozen[id(param.parent_component())] = param.parent_component()
        for variable in nodes.variables:
            if id(variable) in self.given_of:
                self.varying.add(id(variable.parent_component()))
                continue
            if variable.fixed and variable.value is None:
                raise InputError(f"{variable.name} is fixed but has no value. Give it one, or unfix it.")
            self.variables[id(variable)] = variable

    def is_given_in(self, expression: Any) -> bool:
        """Whether ``expression`` uses a given Param."""
        return bool(self.given_of) and any(id(leaf) in self.given_of for leaf in leaves_of(expression))

    def expand(self, expression: Any, where: str) -> Any:
        """The constant, linear and quadratic terms of ``expression``."""
        if self.is_given_in(expression):
            return _evaluated(partial(expand, given=self.given_of, where=where), expression, where)
        repn = _evaluated(partial(generate_standard_repn, quadratic=True), expression, where)
        if repn.nonlinear_expr is not None:
            raise nonlinear(where, repn.nonlinear_expr)
        return repn

    def is_fixed(self, bound: Any, where: str) -> bool:
        """Whether a row's ``bound`` has no free variable."""
        if type(bound) in native_types:
            return True
        if not self.is_given_in(bound):
            return bool(pyo.is_fixed(bound))
        terms = self.expand(bound, where)
        return not (terms.linear_vars or terms.quadratic_vars)

    def side(self, bound: Any, open_end: float, where: str) -> Number | None:
        """The value of a ``bound``, or None where it is open."""
        if bound is None:
            return None
        if type(bound) in native_numeric_types:
            value = bound
        elif self.is_given_in(bound):
            value = _evaluated(partial(expand, given=self.given_of, where=where), bound, where).constant
        else:
            value = _evaluated(evaluate_expression, bound, where)
        return None if value == open_end else finite_number(value, where)
