"""The sign bounds of totals that were substituted out.

Such a bound is a row that changes with the costs, so the program cannot hold it. An optimum of the program that meets
it is optimal for the user's model too. One that breaks it is refused.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.lp.program import Affine, Program, Variable
from pyomo_spo.model.formula import Formula
from pyomo_spo.model.template import Template

# A total may miss its bound by this share of its terms, as a solver's decision may.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SignedTotal:
    """The Var ``name``. The objective of ``template`` is its value, times the sign that it must have."""

    name: str
    template: Template

    @classmethod
    def of(cls, name: str, program: Program, usage: tuple[Affine, ...], known: Affine) -> SignedTotal:
        """From the signed total's ``usage`` and ``known`` terms in the variables of ``program``."""

        def constant_bounds(variable: Variable) -> Variable:
            lower, upper = (None if isinstance(end, Formula) else end for end in (variable.lower, variable.upper))
            return replace(variable, lower=lower, upper=upper)

        variables = tuple(map(constant_bounds, program.variables))
        return cls(name, Template.of(Program(variables, (), program.costs, usage, known)))

    def may_break(self, costs: Array) -> Array:
        """(N,) flags on the ``costs`` (N, d) under which the variables' bounds do not already imply the sign."""
        if self.template.formulas:
            return np.ones(len(costs), dtype=bool)
        form = self.template.outline
        rates = costs @ form.usage + form.known
        worst = np.where(rates > 0, form.bounds[0], np.where(rates < 0, form.bounds[1], 0.0))
        return np.asarray((rates * worst).sum(axis=1) + costs @ form.usage_constant + form.known_constant < 0)

    def breaks(self, decisions: Array, costs: Array, given: Array) -> Array:
        """(N,) flags on the ``decisions`` whose total has the wrong sign, under ``costs`` and ``given`` values."""
        terms = self.template.images(decisions, self.template.numbers(given)) * np.c_[costs, np.ones(len(costs))]
        return np.asarray(terms.sum(axis=1) < -_TOLERANCE * abs(terms).sum(axis=1))
