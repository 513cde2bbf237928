"""The two-stage programs of a model that carries a state.

In them the k states count as predicted entries, before the model's own, so each is a variable that is fixed. Further
variables hold the next states. The numbers of an end value are given entries, before the model's own.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import listing
from pyomo_spo.lp.program import Affine, Program, Row, Variable
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.formula import Formula
from pyomo_spo.model.lower_level import LowerLevel
from pyomo_spo.model.template import Template, substitute
from pyomo_spo.model.two_stage import TwoStage, read_two_stage

_ZERO, _ONE = Fraction(0), Fraction(1)


def _shifted(formula: Formula, by: int) -> Formula:
    if formula.operation == "given":
        return Formula("given", (formula.arguments[0] + by,))
    return Formula(
        formula.operation, tuple(_shifted(a, by) if isinstance(a, Formula) else a for a in formula.arguments)
    )


class LoopPrograms:
    """Those of ``level``. ``next_states`` are the positions of those variables."""

    def __init__(self, level: LowerLevel) -> None:
        assert level.carry is not None
        assert level.two_stage is not None
        self.level, self.carry, self._model = level, level.carry, level.two_stage
        self.states, self.width = self.carry.forms.costs, len(level.symbolic.variables)
        self.next_states = self.width + np.arange(len(self.states))
        self.with_end_value = cache(self._with_end_value)
        if (
            bent := np.flatnonzero(
                self.realised.in_formulas[: len(self.states)] | self.with_end_value(0).in_formulas[: len(self.states)]
            )
        ).size:
            raise InputError(
                f"The carried {listing(self.states[k] for k in bent)} multiplies a Var or a predicted number, or "
                "enters the model other than affinely. A run would then be no linear program. Let it enter "
                "right-hand sides and bounds only, through a Var of its own if need be."
            )

    @cached_property
    def _with_next_states(self) -> Program:
        program = self.level.symbolic
        variables = [Variable(f"the next {name}", None, None, False) for name in self.states]
        rows = [
            Row(variable.name, (*form.terms, (j, -_ONE)), -form.constant, -form.constant)
            for variable, form, j in zip(variables, self.carry.forms.usage, self.next_states.tolist(), strict=True)
        ]
        return replace(program, variables=(*program.variables, *variables), rows=(*program.rows, *rows))

    def _two_stage(self, program: Program, end_entries: int) -> TwoStage:
        model, count = self._model, len(self.states)
        free, own = Domains.unrestricted(count), model.domains
        members = {count + i: values for i, values in own.members.items()}
        domains = Domains(np.hstack([free.bounds, own.bounds]), np.r_[free.steps, own.steps], members)
        given, names = end_entries + model.given - count, (*self.states, *self.level.costs.names)
        read = read_two_stage(program, given, names, model.committed, domains, model.penalties)
        # Among tied decisions, the largest states follow the largest committed variables.
        usage = (*read.joint.usage, *(Affine(((j, _ONE),)) for j in self.next_states.tolist()))
        return replace(read, joint=replace(read.joint, costs=(*read.joint.costs, *self.states), usage=usage))

    @cached_property
    def realised(self) -> TwoStage:
        """With the realised cost as its objective."""
        return self._two_stage(replace(self._with_next_states, known=self.carry.forms.known), 0)

    @cached_property
    def prices(self) -> Template:
        """The realised cost of the model's own variables, for the given values, the states and the observed ones."""
        return Template.of(Program(self.level.program.variables, (), (), (), self.carry.forms.known))

    def _with_end_value(self, size: int) -> TwoStage:
        """With the whole objective, and an end value that has ``size`` numbers for each state, or none."""
        entries, segments = size * len(self.states), (size - 3) // 2
        program = substitute(self._with_next_states, lambda formula: _shifted(formula, entries))  # type: ignore[arg-type,return-value]
        variables, rows, costs = list(program.variables), list(program.rows), list(program.known.terms)
        for k, name in enumerate(self.states if size else ()):
            first, *rest = numbers = [Formula("given", (k * size + i,)) for i in range(size)]
            terms, title = [(self.width + k, _ONE)], f"the end value of {name}"
            for j, price in enumerate(numbers[1 + segments :]):
                terms.append((len(variables), _ONE if j == segments else -_ONE))
                costs.append((len(variables), price))  # type: ignore[arg-type]
                variables.append(Variable(title, _ZERO, rest[j] if j < segments else None, False))  # type: ignore[arg-type]
            rows.append(Row(title, tuple(terms), first, first))  # type: ignore[arg-type]
        known = replace(program.known, terms=tuple(costs))
        return self._two_stage(Program(tuple(variables), tuple(rows), (), (), known), entries)
